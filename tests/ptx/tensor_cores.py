"""The arithmetic of tensor cores in Python's integers, and matrices that try it.

The model is Khattak and Mikaitis's, in "Accurate Models of NVIDIA Tensor Cores". Every value is its bits.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from values import BF16, E4M3, E5M2, F16, F32, F64, TF32, Float, Int, exact_product, exact_sum

TYPES = {str(type): type for type in (F16, BF16, TF32, E4M3, E5M2, F32, F64)}
TYPES |= {name: Int(name) for name in ("s8", "u8", "s4", "u4", "b1", "s32")}
FLOAT8 = (E4M3, E5M2)
#: Moderate values have zeros, and the subnormal numbers of narrow types, but stay on the engine's fast path.
STYLES = ("usual", "extreme", "moderate")
SHORT_SUM = Float("a float32 with 13 fraction bits", 8, 13)


def width(type):
    """TF32 is the upper 19 bits of a word, whatever the others are."""
    return 32 if type is TF32 else type.bits


@cache
def term(type, bits):
    """The value, and the exponent that its code has."""
    bits >>= width(type) - type.bits
    return type.value(bits), max((bits & ~type.sign) >> type.fraction_bits, 1) - type.bias


def step(a, b, c, sum_type, kept_bits, zero_exponent):
    """`a` and `b` hold terms. A double holds the product of any two."""
    terms = [(x * y, p + q) for (x, p), (y, q) in zip(a, b, strict=True)] + [term(sum_type, c)]
    if not math.isfinite(special := sum(value for value, _ in terms)):
        return sum_type.canonical_nan if math.isnan(special) else sum_type.round(special)
    unit = max(exponent if value else zero_exponent for value, exponent in terms) - kept_bits
    total = math.ldexp(sum(int(math.ldexp(value, -unit)) for value, _ in terms), unit)
    if sum_type is F16 or abs(total) >= 2**128:
        bits = sum_type.round(total)
    else:
        bits = SHORT_SUM.round(total, "rz") << 10 if kept_bits == 13 else F32.round(total, "rz")
    return 0 if bits == sum_type.sign else bits


def add(type, x, y, mode="rn"):
    return type.result(exact_sum(x, y, mode), mode)


@dataclass(frozen=True)
class Product:
    """D = A * B + C as one instruction computes it. `option` is a rounding, "satfinite", "and" or "xor"."""

    opcode: str
    architecture: int
    a: Float | Int
    b: Float | Int
    c: Float | Int
    d: Float | Int
    option: str = ""

    def dot(self, row, column, c):
        if isinstance(self.a, Int):
            pairs = zip(map(self.a.value, row), map(self.b.value, column), strict=True)
            total = self.c.value(c) + sum(x ^ y if self.option == "xor" else x * y for x, y in pairs)
            return (self.d.clamp(total) if self.option == "satfinite" else total) % 2**32
        if self.a is F64:
            return self.chain(row, column, c)
        if self.a is F16 and len(row) == 4:
            return self.without_tensor_cores(row, column, c)
        if self.a in FLOAT8 and self.architecture == 90 and self.opcode == "mma":
            return self.widened(row, column, c)
        if self.c is not self.d:
            wide = c if self.c is F32 else F32.canonical_nan if F16.is_nan(c) else F32.round(F16.value(c))
            total = Product(self.opcode, self.architecture, F16, F16, F32, F32).dot(row, column, wide)
            return total if self.d is F32 else F16.result(F32.value(total))
        is_hopper = self.architecture == 90
        count = (256 if is_hopper and (self.opcode, self.a) != ("wmma", TF32) else 128) // width(self.a)
        kept_bits = 13 if self.a in FLOAT8 else 24 + is_hopper
        zero_exponent = (-20 if self.d is F16 else -132) - is_hopper
        a, b = [term(self.a, x) for x in row], [term(self.b, y) for y in column]
        for k in range(0, len(a), count):
            c = step(a[k : k + count], b[k : k + count], c, self.d, kept_bits, zero_exponent)
        return c

    def chain(self, row, column, c):
        mode = self.option or "rn"
        for x, y in zip(row, column, strict=True):
            c = add(F64, exact_product(F64.value(x), F64.value(y)), F64.value(c), mode)
            if c is F64.nan:
                break
        return c

    def without_tensor_cores(self, row, column, c):
        total = 0.0
        products = [F16.value(x) * F16.value(y) for x, y in zip(row, column, strict=True)]
        for addend in (*products, self.c.value(c)):
            if (bits := add(F32, total, addend)) is F32.nan:
                return self.d.nan
            total = F32.value(bits)
        return self.d.round(total)

    def widened(self, row, column, c):
        total = 0
        for pair in ((0, 1), (2, 3)):
            halves = (
                [widened_code(type, x) for k, x in enumerate(line) if k % 4 in pair]
                for type, line in ((self.a, row), (self.b, column))
            )
            total = Product("mma", 90, F16, F16, self.d, self.d).dot(*halves, total)
        return add(self.d, self.d.value(total), self.d.value(c))

    def multiply(self, rows, columns, sums):
        return [
            [self.dot(row, column, c) for column, c in zip(columns, line, strict=True)]
            for row, line in zip(rows, sums, strict=True)
        ]

    def draw(self, random, m, n, k, style):
        """The rows of A, the columns of B, and the rows of C."""
        sums = [[draw_sum(random, self.c, style) for _ in range(n)] for _ in range(m)]
        rows = [draw_line(random, self.a, k, style) for _ in range(m)]
        return rows, [draw_line(random, self.b, k, style) for _ in range(n)], sums


@cache
def widened_code(type, bits):
    return F16.canonical_nan if type.is_nan(bits) else F16.round(type.value(bits))


def around(random, type, field, spread):
    field = min(max(field + random.randint(-spread, spread), 0), 2 * type.bias)
    return (
        random.choice((0, type.sign)) | field << type.fraction_bits | random.getrandbits(type.fraction_bits)
    )


def draw_sum(random, type, style):
    if isinstance(type, Int):
        return type.domain.draw(random) if random.getrandbits(1) else (2**31 + random.randint(-99, 99))
    if style == "usual":
        return around(random, type, type.bias, 8)
    if style == "moderate":
        return random.choice(
            (0, type.sign, type.one + type.least_normal - 1, around(random, type, type.bias, 99))
        )
    return random.choice((0, 0, type.sign, around(random, type, 0, 2), random.choice(type.domain.edges)))


def draw_line(random, type, length, style):
    """A line has one kind of value, so that its sums overflow, underflow or are not finite."""
    if isinstance(type, Int):
        return [random.getrandbits(type.bits) for _ in range(length)]
    kinds = ("least", "small", "large", "full", "sparse", "edge")
    kind = random.choice({"usual": ("",), "moderate": kinds[:-1], "extreme": kinds}[style])
    reach = min(type.bias, 45) if style == "moderate" else type.bias
    field = type.bias + {"least": -reach, "small": -reach * 9 // 16, "large": reach // 2}.get(kind, 0)
    line = [around(random, type, field, 4) for _ in range(length)]
    if kind == "full":
        line = [type.round(2 - Fraction(1, 2**type.fraction_bits))] * length
    if kind == "sparse":
        line = [random.choice((0, type.sign, 0, int(reach == type.bias), x)) for x in line]
    for _ in range(2 * (kind == "edge")):
        line[random.randrange(length)] = random.choice(type.domain.edges)
    spare = width(type) - type.bits
    return [x << spare | random.getrandbits(spare) for x in line]
