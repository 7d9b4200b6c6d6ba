"""cvt between each two types, and cvt.pack."""

import math
from functools import cache, partial
from itertools import product

import pytest
from forms import Form, check, suffix
from values import BF16, F16, F32, F64, TF32, Allowed, Domain, Int, integers, ints, packed, round_quotient

INTEGERS = ints("u8 s8 u16 s16 u32 s32 u64 s64")
FLOATS = (F16, F32, F64)
ROUNDINGS = ("rn", "rz", "rm", "rp")


def flushings(*types):
    return ("", "ftz") if F32 in types else ("",)


@cache
def near_limits(bits):
    """Integers at the limits of each type, and at the ties of each format."""
    edges = {
        sign * 2**power + step for sign, power, step in product((1, -1), (7, 8, 15, 16, 31, 32), (-1, 0))
    }
    edges |= {0, 1, -1, 2 ** (bits - 1), 2 ** (bits - 1) - 1, 65504, 65519, 65520, -65520}

    def draw(random):
        precision = random.choice((11, 24, 53))
        if precision >= bits or random.random() < 0.3:
            return integers(bits).draw(random)
        tie = (random.getrandbits(precision) * 2 + 1 | 1 << precision) << random.randrange(bits - precision)
        return random.choice((1, -1)) * (tie + random.randint(-1, 1)) % 2**bits

    return Domain(bits, tuple(sorted({edge % 2**bits for edge in edges})), draw)


@cache
def near_integers(type):
    limits = [type.round(sign * 2**power) for sign in (1, -1) for power in (7, 8, 15, 16, 31, 32, 63, 64)]
    ties = [
        type.round(x) for x in (0.5, -0.5, 1.5, -1.5, 2.5, 127.5, 255.5, -128.5, 2**type.fraction_bits - 0.5)
    ]
    edges = {*type.domain.edges, *ties, *limits, *(limit - 1 for limit in limits)}
    return Domain(type.bits, tuple(sorted(edges)), type.draw, type.domain.prefix)


@cache
def near_ties(source, target):
    """Values at and beside those that lie halfway between two of the target's."""

    def tie(low):
        high = target.value(low + 1)
        if math.isinf(high):
            high = 2 * target.value(low) - target.value(low - 1)
        return source.round(target.value(low) / 2 + high / 2)

    def draw(random):
        low = target.draw(random)
        if source.fraction_bits <= target.fraction_bits or low & ~target.sign >= target.infinity:
            return source.draw(random)
        return random.choice((source.draw(random), tie(low) + random.randint(-1, 1)))

    edges = list(source.domain.edges)
    if source.fraction_bits > target.fraction_bits:
        lows = (0, target.least_normal - 1, target.infinity - 1, target.sign | target.infinity - 1)
        edges += [tie(low) + step for low in lows for step in (-1, 0, 1)]
    return Domain(source.bits, tuple(edges), draw, source.domain.prefix)


def resize(target, source, saturates, a):
    return target.clamp(source.value(a)) if saturates else target.value(source.value(a))


def between_integers():
    """A register may be wider than its type. A source is then cut, and a result extended by its own sign."""
    for target, source in product(INTEGERS, repeat=2):
        can_overflow = source.least < target.least or source.most > target.most
        for sat in ("", "sat")[: 1 + can_overflow]:
            text, oracle = f"cvt{suffix(sat, target, source)} d, a", partial(resize, target, source, sat)
            yield Form(text, target.bits, [near_limits(source.bits)], oracle)
            wider = 64 if 64 in (target.bits, source.bits) or target.is_signed == source.is_signed else 32
            yield Form(text, wider, [near_limits(wider)], oracle, takes_constants=False)


def from_integer(target, source, mode, sat, a):
    return target.result(source.value(a), mode, clamp=sat)


def to_floats():
    for target, source in product(FLOATS, INTEGERS):
        variants = [(mode, "", "") for mode in ROUNDINGS] + [("rn", flushings(target)[-1], "sat")]
        for mode, ftz, sat in variants:
            text = f"cvt{suffix(mode, ftz, sat, target, source)} d, a"
            domain = near_limits(max(source.bits, 16 if mode == "rz" else 8))
            yield Form(text, target.bits, [domain], partial(from_integer, target, source, mode, sat))


def to_integer(target, source, mode, ftz, a):
    x = source.value(a, ftz)
    if math.isnan(x):
        return target.value(1 << target.bits - 1) if source is F64 or target.bits == 64 else 0
    return target.clamp(x if math.isinf(x) else round_quotient(*x.as_integer_ratio(), mode))


def to_integers():
    for target, source, mode in product(INTEGERS, FLOATS, ROUNDINGS):
        for ftz in flushings(source):
            text = f"cvt{suffix(mode + 'i', ftz, 'sat' * (mode == 'rm'), target, source)} d, a"
            register = max(target.bits, 32) if mode == "rz" else target.bits
            yield Form(
                text, register, [near_integers(source)], partial(to_integer, target, source, mode, ftz)
            )


def convert(target, source, mode, ftz, clamp, a):
    x = source.value(a, ftz and source is F32)
    if mode.endswith("i") and math.isfinite(x):
        x = math.copysign(round_quotient(*x.as_integer_ratio(), mode[:2]), x)
    return target.result(x, mode[:2] or "rn", ftz and target is F32, clamp)


def between_floats():
    for target, source in product(FLOATS, repeat=2):
        modes = ROUNDINGS if target.bits < source.bits else ("",)
        if target is source:
            modes = ("", *(mode + "i" for mode in ROUNDINGS))
        domain = near_integers(source) if target is source else near_ties(source, target)
        for modifiers in product(modes, flushings(target, source), ("", "sat")):
            oracle = partial(convert, target, source, *modifiers)
            yield Form(f"cvt{suffix(*modifiers, target, source)} d, a", target.bits, [domain], oracle)
    yield Form("cvt.f32.bf16 d, a", 32, [BF16.domain], partial(convert, F32, BF16, "", "", ""))


def narrow(target, mode, relu, finite, a):
    x = F32.value(a)
    if finite and not math.isnan(x):
        most = target.value(target.infinity - 1)
        x = max(-most, min(most, x))
    return target.result(x, mode, clamp=relu)


def to_tf32(finite, a):
    """The ISA leaves the layout open. CUDA's `__float_to_tf32` uses the result as a float."""
    result = narrow(TF32, "rna", "", finite, a)
    return F32.nan if isinstance(result, Allowed) else result << 13


def narrowings():
    for target, *modifiers in product((F16, BF16), ("rn", "rz"), ("", "relu"), ("", "satfinite")):
        domain, oracle = near_ties(F32, target), partial(narrow, target, *modifiers)
        text = f"cvt{suffix(*modifiers, target)}"
        yield Form(f"{text}.f32 d, a", 16, [domain], oracle)
        yield Form(f"{text}x2.f32 d, a, b", 32, [domain] * 2, lambda a, b, f=oracle: packed(f(b), f(a)))
    for finite in ("", "satfinite"):
        yield Form(
            f"cvt.rna{suffix(finite)}.tf32.f32 d, a", 32, [near_ties(F32, TF32)], partial(to_tf32, finite)
        )


def pack(target, a, b, c=0):
    high, low = (target.clamp(Int("s32").value(one)) % 2**target.bits for one in (a, b))
    return (c << target.bits | high) << target.bits | low


def packs():
    words = [integers(32)] * 2
    for target in ints("u16 s16"):
        yield Form(f"cvt.pack.sat.{target}.s32 d, a, b", 32, [near_limits(32)] * 2, partial(pack, target))
    for target in ints("u8 s8 u4 s4 u2 s2"):
        yield Form(f"cvt.pack.sat.{target}.s32.b32 d, a, b, c", 32, [*words, words[0]], partial(pack, target))


@pytest.mark.parametrize(
    "family", [between_integers, to_floats, to_integers, between_floats, narrowings, packs]
)
def test_forms(gpu, depth, family):
    check(gpu, family(), 96 * depth)
