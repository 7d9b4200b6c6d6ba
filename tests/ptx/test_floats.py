"""Floating-point arithmetic in each format, with each rounding, `.ftz`, `.sat` and `.relu`."""

import math
from fractions import Fraction
from functools import cache, partial
from itertools import product

import pytest
from forms import Form, check, suffix
from values import (
    ANYTHING,
    BF16,
    F16,
    F32,
    F64,
    Allowed,
    Domain,
    Float,
    either,
    exact_product,
    exact_quotient,
    exact_root,
    exact_sum,
    is_special,
    packed,
    pairs_of,
)

ROUNDINGS = ("rn", "rz", "rm", "rp")
# Each takes the rounding, which decides the sign of a zero sum, and then the operands.
EXACT = {
    "add": lambda mode, a, b: exact_sum(a, b, mode),
    "sub": lambda mode, a, b: exact_sum(a, -b, mode),
    "mul": lambda _, a, b: exact_product(a, b),
    "fma": lambda mode, a, b, c: exact_sum(exact_product(a, b), c, mode),
    "div": lambda _, a, b: exact_quotient(a, b),
    "rcp": lambda _, a: exact_quotient(1.0, a),
    "sqrt": lambda _, a: exact_root(a),
}
EXACT["mad"] = EXACT["fma"]


def with_pairs(name, type, count, oracle, domain=None, **options):
    """The form, and for a type of 16 bits also its form on pairs."""
    operands, domain = ", ".join("abc"[:count]), domain or type.domain
    yield Form(f"{name}.{type} d, {operands}", type.bits, [domain] * count, oracle, **options)
    if type.bits == 16:

        def on_pairs(*bits):
            return packed(oracle(*(one & 0xFFFF for one in bits)), oracle(*(one >> 16 for one in bits)))

        options.pop("relate", None)
        yield Form(f"{name}.{type}x2 d, {operands}", 32, [pairs_of(domain)] * count, on_pairs, **options)


@cache
def hard_cases(name, type):
    """Sums that cancel or nearly tie, and products and quotients at the ends of the range."""

    def relate(random, a, b, c=None):
        x, y = type.value(a), type.value(b)
        if is_special(x) or is_special(y):
            return (a, b) if c is None else (a, b, c)
        nudged = lambda exact: (type.round(exact) + random.randint(-1, 1)) % 2**type.bits  # noqa: E731
        if c is None and name in ("add", "sub"):
            return a, nudged(random.choice((x, -x, math.ldexp(1, math.frexp(x)[1] - type.fraction_bits - 2))))
        if c is None:
            end = Fraction(type.value(random.choice((1, type.least_normal, type.infinity - 1))))
            return a, nudged(end / Fraction(x) if name == "mul" else Fraction(x) / end)
        # The product is a tie, or close to one, and the addend is far too small to do more than break it.
        if random.getrandbits(1):
            return a | 1, type.round(1.5), random.choice((1, type.sign | 1, type.least_normal))
        return a, b, nudged(-exact_product(x, y))

    return None if name in ("rcp", "sqrt") else relate


@cache
def exact_result(name, type, rounds_down, ftz, bits):
    return EXACT[name]("rm" if rounds_down else "rn", *(type.value(one, ftz) for one in bits))


def rounded(name, type, mode, ftz="", clamp=""):
    def oracle(*bits):
        return type.result(exact_result(name, type, mode == "rm", ftz, bits), mode or "rn", ftz, clamp)

    count = EXACT[name].__code__.co_argcount - 1
    return with_pairs(name + suffix(mode, ftz, clamp), type, count, oracle, relate=hard_cases(name, type))


def modes_of(name):
    return ("", *ROUNDINGS) if name in ("add", "sub", "mul") else ROUNDINGS


def single():
    for name in EXACT:
        clamps = ("",) if name in ("div", "rcp", "sqrt") else ("", "sat")
        for modifiers in product(modes_of(name), ("", "ftz"), clamps):
            yield from rounded(name, F32, *modifiers)


def double():
    for name in EXACT:
        for mode in modes_of(name):
            yield from rounded(name, F64, mode)


def halves():
    for name, mode, ftz, clamp in product(("add", "sub", "mul"), ("", "rn"), ("", "ftz"), ("", "sat")):
        yield from rounded(name, F16, mode, ftz, clamp)
    for ftz, clamp in product(("", "ftz"), ("", "sat", "relu")):
        yield from rounded("fma", F16, "rn", ftz, clamp)
    for clamp in ("", "relu"):
        yield from rounded("fma", BF16, "rn", "", clamp)


def flushings(type):
    return ("", "ftz") if type in (F32, F16) else ("",)


def change_sign(name, type, ftz, a):
    if type.is_nan(a):
        return a if (name, type) == ("abs", F64) else type.nan
    a = type.flushed(a) if ftz else a
    return a ^ type.sign if name == "neg" else a & ~type.sign


def extreme(pick, type, ftz, keeps_nan, a, b):
    numbers = [type.flushed(one) if ftz else one for one in (a, b) if not type.is_nan(one)]
    if keeps_nan and len(numbers) < 2:
        return type.canonical_nan
    return pick(numbers, key=lambda one: (type.value(one), not one & type.sign), default=type.nan)


PROPERTIES = {
    "finite": lambda type, a: math.isfinite(type.value(a)),
    "infinite": lambda type, a: math.isinf(type.value(a)),
    "number": lambda type, a: not type.is_nan(a),
    "notanumber": lambda type, a: type.is_nan(a),
    "normal": lambda type, a: math.isfinite(type.value(a)) and not type.is_subnormal(a),
    "subnormal": lambda type, a: type.is_subnormal(a),
}


def signs_and_extremes():
    for type in (F16, BF16, F32, F64):
        for name, ftz in product(("abs", "neg"), flushings(type)):
            yield from with_pairs(name + suffix(ftz), type, 1, partial(change_sign, name, type, ftz))
        for pick, ftz, nan in product((min, max), flushings(type), ("",) if type is F64 else ("", "NaN")):
            yield from with_pairs(
                pick.__name__ + suffix(ftz, nan), type, 2, partial(extreme, pick, type, ftz, nan)
            )
    for type in (F32, F64):
        yield from with_pairs("copysign", type, 2, lambda a, b, sign=type.sign: a & sign | b & ~sign)
        for name, holds in PROPERTIES.items():
            yield Form(f"testp.{name}.{type} d, a", 1, [type.domain], partial(holds, type))


def near(type, exact, ftz, *, ulps=0, relative=0.0, absolute=0.0):
    """Within `ulps` of the correctly rounded result, or within an error of the exact one."""
    nearest = type.round(exact)
    # No relative bound can hold among the subnormal numbers, so there it is that of the least normal one.
    error = absolute + (relative and relative * max(abs(exact), type.value(type.least_normal)))

    def is_close(bits):
        steps = abs(bits - nearest) if (bits ^ nearest) < type.sign else math.inf
        return not type.is_nan(bits) and (steps <= ulps or error and abs(type.value(bits) - exact) <= error)

    def holds(bits):
        if ftz and bits & ~type.sign == 0:
            return (
                any(is_close(bits | size) for size in (0, type.least_normal - 1))
                or type.flushed(nearest) == bits
            )
        return is_close(bits) and not (ftz and type.is_subnormal(bits))

    return Allowed(f"near {nearest:#x}", holds, type.flushed(nearest) if ftz else nearest)


def inverse_root(x):
    return exact_quotient(1.0, exact_root(x))


def power_of_two(x):
    return 2.0 ** max(-1000, min(1000, x)) if math.isfinite(x) else 2.0**x


def logarithm(x):
    return math.nan if x < 0 else -math.inf if x == 0 else math.log2(x)


def wave(function, x):
    return function(x) if math.isfinite(x) else math.nan


def wave_bound(x):
    return {"absolute": 2**-20.5 if abs(x) <= 2 * math.pi else 2**-14.7} if abs(x) <= 100 * math.pi else None


# The function, and its bound at an operand. The ISA tabulates the results at zeros, infinities and NaNs.
APPROXIMATE = {
    ("rcp", F32): (partial(exact_quotient, 1.0), lambda _: {"ulps": 1}),
    ("sqrt", F32): (exact_root, lambda _: {"relative": 2**-23}),
    ("rsqrt", F32): (inverse_root, lambda _: {"relative": 2**-22.9}),
    ("sin", F32): (partial(wave, math.sin), wave_bound),
    ("cos", F32): (partial(wave, math.cos), wave_bound),
    ("lg2", F32): (logarithm, lambda x: {"absolute" if 0.5 < x < 2 else "relative": 2**-22}),
    ("ex2", F32): (power_of_two, lambda _: {"ulps": 2}),
    ("tanh", F32): (math.tanh, lambda x: {"relative": 2**-11} if abs(x) >= 2**-126 else {}),
    ("ex2", F16): (power_of_two, lambda _: {"relative": 2**-9.9}),
    ("tanh", F16): (math.tanh, lambda _: {"absolute": 2**-10.987}),
    # The ISA gives no bound. CUDA's rsqrt() is this instruction, and is documented to be within 1 ulp.
    ("rsqrt", F64): (inverse_root, lambda _: {"ulps": 1}),
}


def approximate(name, type, ftz, a):
    function, bound = APPROXIMATE[name, type]
    x = type.value(a, ftz)
    exact = function(x)
    if is_special(x) or exact != exact:
        return type.result(exact)
    return ANYTHING if bound(x) is None else near(type, exact, ftz, **bound(x))


def divide(kind, ftz, a, b):
    x, y = F32.value(a, ftz), F32.value(b, ftz)
    if kind == "approx" and 2**126 < abs(y) < math.inf:
        return F32.result(exact_product(x, math.copysign(0, y)))
    if kind == "approx" and 0 < abs(y) < 2**-126:
        return ANYTHING
    exact = exact_quotient(x, y)
    return F32.result(exact) if is_special(exact) else near(F32, exact, ftz, ulps=2)


HIGH_WORD = Float("the high word of f64", 11, 20)


def gross(function, a):
    """The ISA gives no bound, so this asks for 18 of the 20 bits that there is room for."""
    x = HIGH_WORD.value(a >> 32, True)
    exact = function(x)
    if F64.is_nan(a):
        return either(0x7FFFFFFF << 32, gross(function, a >> 32 << 32)) if math.isinf(x) else 0x7FFFFFFF << 32
    if is_special(exact):
        return F64.result(exact)
    high = near(HIGH_WORD, exact, True, ulps=4)
    return Allowed(
        high.description, lambda bits: bits % 2**32 == 0 and high.holds(bits >> 32), high.nearest << 32
    )


def approximations():
    for name, type in APPROXIMATE:
        more = [
            type.round(x) for x in (2, 2 * math.pi, 314, 15.999, -14.5, -24.5, -126.5, -149.5, 127.999, 128)
        ]
        domain = Domain(type.bits, (*type.domain.edges, *more), type.draw, type.domain.prefix)
        for ftz in ("", "ftz") if type is F32 and name != "tanh" else ("",):
            oracle = partial(approximate, name, type, ftz)
            yield from with_pairs(name + suffix("approx", ftz), type, 1, oracle, domain, is_approximate=True)
    for kind, ftz in product(("approx", "full"), ("", "ftz")):
        options = {"is_approximate": True, "relate": hard_cases("div", F32)}
        yield from with_pairs("div" + suffix(kind, ftz), F32, 2, partial(divide, kind, ftz), **options)
    for name, function in {"rcp": partial(exact_quotient, 1.0), "rsqrt": inverse_root}.items():
        yield from with_pairs(f"{name}.approx.ftz", F64, 1, partial(gross, function), is_approximate=True)


@pytest.mark.parametrize("family", [single, double, halves, signs_and_extremes, approximations])
def test_forms(gpu, depth, family):
    check(gpu, family(), 256 * depth)
