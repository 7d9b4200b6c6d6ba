"""Integers and binary floating-point formats in exact arithmetic, and the operands that the tests try."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache


@dataclass(frozen=True, eq=False)
class Allowed:
    """A result that the ISA leaves partly open. For an approximate one, `nearest` is correctly rounded."""

    description: str
    holds: Callable
    nearest: int | None = None


ANYTHING = Allowed("anything", lambda _: True)


def accepts(expected, bits):
    return expected.holds(bits) if isinstance(expected, Allowed) else expected == bits


def show(expected):
    return expected.description if isinstance(expected, Allowed) else hex(expected)


def either(*choices):
    if all(choice == choices[0] for choice in choices):
        return choices[0]
    return Allowed(" or ".join(map(show, choices)), lambda bits: any(accepts(c, bits) for c in choices))


def packed(low, high):
    """Two results of 16 bits in one of 32."""
    if isinstance(low, int) and isinstance(high, int):
        return low | high << 16
    nearest = [part.nearest if isinstance(part, Allowed) else part for part in (low, high)]
    return Allowed(
        f"({show(high)}, {show(low)})",
        lambda bits: accepts(low, bits & 0xFFFF) and accepts(high, bits >> 16),
        None if None in nearest else packed(*nearest),
    )


@dataclass(frozen=True, eq=False)
class Domain:
    """The values of an operand, as bits. A predicate has 1 bit. `prefix` begins a constant of the type."""

    bits: int
    edges: tuple
    draw: Callable
    prefix: str | None = "0x"

    def literal(self, value):
        return f"{self.prefix}{value:0{self.bits // 4}X}"


PRED = Domain(1, (0, 1), lambda random: random.getrandbits(1), prefix=None)


def among(values, bits=32):
    values = tuple(value % 2**bits for value in values)
    return Domain(bits, values, lambda random: random.choice(values))


@cache
def integers(bits):
    top = 2**bits
    edges = (0, 1, 2, 3, top - 1, top - 2, top // 2, top // 2 - 1, top // 2 + 1, 2 ** (bits // 2), top // 3)

    def draw(random):
        value = random.getrandbits(random.choice((bits, bits, random.randint(1, bits))))
        return random.choice((value, -value)) % top

    return Domain(bits, edges, draw)


class Int:
    """A type such as "s32", "u8" or "b64"."""

    def __init__(self, name):
        self.name, self.bits, self.is_signed = name, int(name[1:]), name[0] == "s"
        self.least = -(2 ** (self.bits - 1)) if self.is_signed else 0
        self.most = self.least + 2**self.bits - 1
        self.domain = integers(self.bits)

    def __str__(self):
        return self.name

    def value(self, bits):
        """The number that the low bits stand for."""
        return (bits - self.least) % 2**self.bits + self.least

    def clamp(self, value):
        return max(self.least, min(self.most, value))


def ints(names):
    return [Int(name) for name in names.split()]


def round_quotient(numerator, denominator, mode):
    """The integer that numerator / denominator rounds to. The denominator is positive."""
    floor, rest = divmod(numerator, denominator)
    if rest == 0:
        return floor
    if mode in ("rn", "rna") and 2 * rest != denominator:
        return floor + (2 * rest > denominator)
    return floor + {"rn": floor % 2, "rna": floor >= 0, "rz": floor < 0, "rm": 0, "rp": 1}[mode]


class Float:
    """A format of IEEE 754's kind. Python's float holds each of its values exactly."""

    def __init__(self, name, exponent_bits, fraction_bits, prefix=None):
        self.name, self.fraction_bits = name, fraction_bits
        self.bits = 1 + exponent_bits + fraction_bits
        self.bias = 2 ** (exponent_bits - 1) - 1
        self.sign = 1 << (self.bits - 1)
        self.least_normal = 1 << fraction_bits
        self.infinity = self.sign - self.least_normal
        self.one = self.bias << fraction_bits
        self.canonical_nan = self.sign - 1
        self.nan = Allowed("a NaN", self.is_nan)
        unit, one = self.least_normal, self.one
        signed = (0, 1, unit - 1, unit, one, self.infinity - 1, self.infinity)
        others = (one - 1, one + 1, one - unit, self.infinity + unit // 2, self.sign + self.infinity + 1)
        edges = (*signed, *(self.sign | edge for edge in signed), *others)
        self.domain = Domain(self.bits, edges, self.draw, prefix)
        self.value = cache(self.value)

    def __str__(self):
        return self.name

    def draw(self, random):
        """Most values are near 1, so that sums round. Short fractions make ties."""
        fraction = random.getrandbits(self.fraction_bits)
        if random.random() < 0.4:
            fraction &= -1 << random.randrange(self.fraction_bits)
        near = self.bias + random.randint(-3, 3)
        wider = self.bias + random.randint(-self.fraction_bits - 2, self.fraction_bits + 2)
        exponent = random.choice((near, near, wider, random.randint(0, 2), random.randint(0, 2 * self.bias)))
        return random.choice((0, self.sign)) | exponent << self.fraction_bits | fraction

    def is_nan(self, bits):
        return bits & ~self.sign > self.infinity

    def is_subnormal(self, bits):
        return 0 < bits & ~self.sign < self.least_normal

    def flushed(self, bits):
        return bits & self.sign if self.is_subnormal(bits) else bits

    def value(self, bits, ftz=False):
        bits = self.flushed(bits) if ftz else bits
        exponent, fraction = divmod(bits & ~self.sign, self.least_normal)
        if exponent == 2 * self.bias + 1:
            size = math.nan if fraction else math.inf
        else:
            significand = fraction + (self.least_normal if exponent else 0)
            size = math.ldexp(significand, max(exponent, 1) - self.bias - self.fraction_bits)
        return -size if bits & self.sign else size

    def round(self, exact, mode="rn"):
        """The bits of an int, float or Fraction that is no NaN. Only a float can be a negative zero."""
        if isinstance(exact, float) and (exact == 0 or math.isinf(exact)):
            return (self.infinity if exact else 0) | (self.sign if math.copysign(1, exact) < 0 else 0)
        numerator, denominator = exact.as_integer_ratio()
        if numerator == 0:
            return 0
        size = abs(numerator)
        exponent = size.bit_length() - denominator.bit_length()
        exponent -= size << max(-exponent, 0) < denominator << max(exponent, 0)
        exponent = max(exponent, 1 - self.bias)
        shift = self.fraction_bits - exponent
        units = abs(round_quotient(numerator << max(shift, 0), denominator << max(-shift, 0), mode))
        bits = ((exponent + self.bias - 1) << self.fraction_bits) + units
        if bits >= self.infinity:
            bits = self.infinity - (mode in ("rz", "rp" if numerator < 0 else "rm"))
        return bits | (self.sign if numerator < 0 else 0)

    def result(self, exact, mode="rn", ftz=False, clamp=""):
        """What an instruction may write for an exact result. `clamp` is "", "sat" or "relu"."""
        if exact != exact:
            return {"": self.nan, "sat": 0, "relu": self.canonical_nan}[clamp]
        bits = self.round(exact, mode)
        choices = [self.flushed(bits) if ftz else bits]
        # The ISA does not say whether a result counts as subnormal before or after it is rounded.
        if ftz and bits & ~self.sign == self.least_normal and abs(exact) < self.value(self.least_normal):
            choices.append(bits & self.sign)
        if clamp:
            # Nor does it say whether -0.0 lies below the lower limit.
            kept = [choice for choice in choices if choice == self.sign]
            most = self.one if clamp == "sat" else self.infinity
            choices = kept + [0 if choice & self.sign else min(choice, most) for choice in choices]
        return either(*choices)


F16, BF16 = Float("f16", 5, 10), Float("bf16", 8, 7)
F32, F64 = Float("f32", 8, 23, "0f"), Float("f64", 11, 52, "0d")
TF32 = Float("tf32", 8, 10)


class FiniteFloat(Float):
    """Its largest exponent holds numbers too, except for one NaN of each sign. It must not overflow."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.infinity = self.canonical_nan

    def is_nan(self, bits):
        return bits & ~self.sign == self.canonical_nan

    def value(self, bits, ftz=False):
        if self.is_nan(bits):
            return math.nan
        is_top = bits & ~self.sign >= self.sign - self.least_normal
        return 2 * super().value(bits - self.least_normal) if is_top else super().value(bits, ftz)


E4M3, E5M2 = FiniteFloat("e4m3", 4, 3), Float("e5m2", 5, 2)


@cache
def pairs_of(domain):
    edges = domain.edges
    both = tuple(low | edges[(7 * index + 3) % len(edges)] << 16 for index, low in enumerate(edges))
    return Domain(32, both, lambda random: domain.draw(random) | domain.draw(random) << 16, prefix=None)


# Each of these gives a Fraction, or a float for a zero, an infinity or a NaN, by IEEE 754's rules.


def is_special(x):
    return isinstance(x, float) and (x == 0 or not math.isfinite(x))


def unit(x):
    """A special value itself, or else 1 with the sign of x."""
    return x if is_special(x) else 1.0 if x > 0 else -1.0


def exact_sum(x, y, mode):
    if any(is_special(term) and term != 0 for term in (x, y)):
        return unit(x) + unit(y)
    if total := Fraction(x) + Fraction(y):
        return total
    signs = [math.copysign(1, unit(term)) for term in (x, y)]
    return math.copysign(0, min(signs) if mode == "rm" else max(signs))


def exact_product(x, y):
    return unit(x) * unit(y) if is_special(x) or is_special(y) else Fraction(x) * Fraction(y)


def exact_quotient(x, y):
    if y == 0:
        return unit(x) * math.copysign(math.inf, y)
    return unit(x) / unit(y) if is_special(x) or is_special(y) else Fraction(x) / Fraction(y)


def exact_root(x):
    """An irrational root is replaced by a rational number that rounds in the same way in each format."""
    if x < 0:
        return math.nan
    if is_special(x):
        return x
    numerator, denominator = x.as_integer_ratio()
    square = numerator * denominator << 200
    root = math.isqrt(square)
    return Fraction(2 * root + (root * root != square), denominator << 101)
