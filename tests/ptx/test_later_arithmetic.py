"""The arithmetic and the conversions that sm_89 and sm_90 add."""

import math
import operator
from functools import partial
from itertools import product

import pytest
from forms import Form, check, suffix
from test_conversions import (
    ROUNDINGS,
    convert,
    from_integer,
    narrow,
    near_integers,
    near_limits,
    near_ties,
    to_integer,
)
from test_floats import extreme, near, power_of_two, rounded, with_pairs
from values import (
    BF16,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    TF32,
    Allowed,
    Domain,
    accepts,
    integers,
    ints,
    is_special,
    packed,
    pairs_of,
)

pytestmark = pytest.mark.each_architecture


def to_float8(target, source, relu, a):
    x, most = source.value(a), {E4M3: 448, E5M2: 57344}[target]
    return target.result(x if math.isnan(x) else max(-most, min(most, x)), clamp=relu)


def two_bytes(low, high):
    return Allowed("two of float8", lambda bits: accepts(low, bits & 255) and accepts(high, bits >> 8))


def beside_ties(source, target):
    """Values at and beside those halfway between two of float8's, and some that are too large."""
    values = [target.value(code) for code in range(128) if math.isfinite(target.value(code))] + [512, 65504]
    ties = [source.round((x + y) / 2) + step for x, y in zip(values, values[1:]) for step in (-1, 0, 1)]

    def draw(random):
        return (
            random.choice(ties) | random.choice((0, source.sign))
            if random.random() < 0.8
            else source.draw(random)
        )

    return Domain(source.bits, source.domain.edges, draw, source.domain.prefix)


def float8():
    for type, relu in product((E4M3, E5M2), ("", "relu")):
        text = f"cvt.rn.satfinite{suffix(relu, type)}x2"
        single, half = (partial(to_float8, type, source, relu) for source in (F32, F16))
        yield Form(
            f"{text}.f32 d, a, b",
            16,
            [beside_ties(F32, type)] * 2,
            lambda a, b, f=single: two_bytes(f(b), f(a)),
        )
        yield Form(
            f"{text}.f16x2 d, a",
            16,
            [pairs_of(beside_ties(F16, type))],
            lambda a, f=half: two_bytes(f(a & 0xFFFF), f(a >> 16)),
        )
        every = Domain(
            16, tuple(code | (code * 7 + 3) % 256 << 8 for code in range(256)), integers(16).draw, None
        )
        widen = partial(convert, F16, type, "", "", relu)
        yield Form(
            f"cvt.rn{suffix(relu)}.f16x2.{type}x2 d, a",
            32,
            [every],
            lambda a, f=widen: packed(f(a & 255), f(a >> 8)),
        )


def signed_extreme(pick, type, ftz, nan, a, b):
    size = extreme(pick, type, ftz, nan, a & ~type.sign, b & ~type.sign)
    return size if isinstance(size, Allowed) or type.is_nan(size) else size | (a ^ b) & type.sign


def extremes_of_magnitudes():
    for pick, type, ftz, nan in product((min, max), (F16, BF16, F32), ("", "ftz"), ("", "NaN")):
        if not (ftz and type is BF16):
            name = pick.__name__ + suffix(ftz, nan, "xorsign", "abs")
            yield from with_pairs(name, type, 2, partial(signed_extreme, pick, type, ftz, nan))


def approximate(function, ftz, bound, a):
    x = BF16.value(a, ftz)
    return BF16.result(function(x)) if is_special(x) else near(BF16, function(x), ftz, **bound)


def bfloat16():
    for name, mode in product(("add", "sub", "mul"), ("", "rn")):
        yield from rounded(name, BF16, mode)
    yield from with_pairs(
        "ex2.approx.ftz", BF16, 1, partial(approximate, power_of_two, True, {"relative": 2**-7})
    )
    yield from with_pairs("tanh.approx", BF16, 1, partial(approximate, math.tanh, False, {"absolute": 2**-8}))
    for name, holds in {"lt": operator.lt, "eq": operator.eq, "geu": lambda x, y: not x < y}.items():

        def test(a, b, holds=holds):
            return int(holds(BF16.value(a & 0xFFFF), BF16.value(b & 0xFFFF)))

        def both(a, b, test=test):
            return test(a, b), test(a >> 16, b >> 16)

        pairs = [pairs_of(BF16.domain)] * 2
        yield Form(f"setp.{name}.bf16 d, a, b", 1, [BF16.domain] * 2, test)
        yield Form(f"setp.{name}.bf16x2 d|f, a, b", (1, 1), pairs, both)
        yield Form(
            f"set.{name}.bf16x2.bf16x2 d, a, b", 32, pairs, lambda a, b, f=both: packed(*f(a, b)) * BF16.one
        )


def to_tf32(mode, relu, finite, a):
    result = narrow(TF32, mode, relu, finite, a)
    return Allowed("the nearest TF32", lambda bits: bits % 2**13 == 0 and accepts(result, bits >> 13))


def conversions():
    for mode, relu, finite in product(("rn", "rz"), ("", "relu"), ("", "satfinite")):
        text = f"cvt{suffix(mode, finite, relu)}.tf32.f32 d, a"
        yield Form(text, 32, [near_ties(F32, TF32)], partial(to_tf32, mode, relu, finite))
    for mode in ROUNDINGS:
        for target, source in ((BF16, F16), (F16, BF16), (BF16, F32), (BF16, F64)):
            oracle = partial(convert, target, source, mode, "", "")
            domain = F16.domain if source is F16 else near_ties(source, target)
            yield Form(f"cvt.{mode}.{target}.{source} d, a", 16, [domain], oracle)
        yield Form(
            f"cvt.{mode}i.bf16.bf16 d, a",
            16,
            [near_integers(BF16)],
            partial(convert, BF16, BF16, mode + "i", "", ""),
        )
        for type in ints("u16 s32 u64"):
            yield Form(
                f"cvt.{mode}.bf16.{type} d, a",
                16,
                [near_limits(type.bits)],
                partial(from_integer, BF16, type, mode, ""),
            )
            yield Form(
                f"cvt.{mode}i.{type}.bf16 d, a",
                type.bits,
                [near_integers(BF16)],
                partial(to_integer, type, BF16, mode, ""),
            )
    yield Form("cvt.f64.bf16 d, a", 64, [BF16.domain], partial(convert, F64, BF16, "", "", ""))


def integer_rule(rule, type, relu, a, b):
    result = rule(type.value(a), type.value(b))
    return (max(result, 0) if relu else result) % 2**type.bits


def pairs_of_integers():
    for type, rule in product(ints("u16 s16 s32"), (operator.add, min, max)):
        for relu in ("", "relu")[: 1 + (type.is_signed and rule is not operator.add)]:
            oracle = partial(integer_rule, rule, type, relu)
            yield [*with_pairs(rule.__name__ + suffix(relu), type, 2, oracle)][-1]


@pytest.mark.parametrize(
    ("first", "family", "rows"),
    [
        (89, float8, 512),
        (89, extremes_of_magnitudes, 96),
        (90, bfloat16, 128),
        (90, conversions, 96),
        (90, pairs_of_integers, 64),
    ],
)
def test_forms(gpu, depth, first, family, rows):
    check(gpu, family(), rows * depth, first)
