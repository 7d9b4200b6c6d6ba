"""Integer arithmetic, extended precision, logic and bit fields."""

import operator
from functools import partial
from itertools import product

import pytest
from forms import Form, check, suffix
from values import ANYTHING, PRED, Domain, Int, among, integers, ints

S32, WORD = Int("s32"), integers(32)
NUMBERS = ints("u16 s16 u32 s32 u64 s64")
SHIFT = among([0, 1, 5, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 257, 2**31, -1])
POSITION = among([0, 1, 7, 13, 24, 31, 32, 33, 50, 63, 64, 200, 255])


def typed(text, type, count, rule, results=None):
    """A form whose `count` sources all have the type, and whose rule takes their values."""
    return Form(
        f"{text}.{type} d, {', '.join('abc'[:count])}",
        results or type.bits,
        [type.domain] * count,
        lambda *bits: rule(*map(type.value, bits)),
    )


def quotient(a, b):
    return ANYTHING if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def remainder(a, b):
    """The ISA leaves the sign to the machine. nvcc compiles C's `%` to it, so it goes with the quotient."""
    return ANYTHING if b == 0 else a - quotient(a, b) * b


def arithmetic():
    for type in NUMBERS:
        for name, rule in {"add": operator.add, "sub": operator.sub, "min": min, "max": max}.items():
            yield typed(name, type, 2, rule)
        yield typed("div", type, 2, quotient)
        yield typed("rem", type, 2, remainder)
        yield typed("sad", type, 3, lambda a, b, c: c + abs(a - b))
        if type.is_signed:
            yield typed("abs", type, 1, abs)
            yield typed("neg", type, 1, operator.neg)
    yield typed("add.sat", S32, 2, lambda a, b: S32.clamp(a + b))
    yield typed("sub.sat", S32, 2, lambda a, b: S32.clamp(a - b))


def products():
    for type, half in product(NUMBERS, ("lo", "hi")):
        shift = type.bits if half == "hi" else 0
        yield typed(f"mul.{half}", type, 2, lambda a, b, shift=shift: a * b >> shift)
        yield typed(f"mad.{half}", type, 3, lambda a, b, c, shift=shift: (a * b >> shift) + c)
    yield typed("mad.hi.sat", S32, 3, lambda a, b, c: S32.clamp((a * b >> 32) + c))
    for type in NUMBERS[:4]:
        wide = 2 * type.bits
        yield typed("mul.wide", type, 2, operator.mul, wide)
        sources = (type.domain, type.domain, integers(wide))
        yield Form(
            f"mad.wide.{type} d, a, b, c", wide, sources, lambda a, b, c, t=type: t.value(a) * t.value(b) + c
        )
    for type, (half, shift) in product(ints("u32 s32"), (("lo", 0), ("hi", 16))):
        times = partial(product24, Int(f"{type.name[0]}24"), shift)
        yield typed(f"mul24.{half}", type, 2, times)
        yield typed(f"mad24.{half}", type, 3, lambda a, b, c, times=times: times(a, b) + c)
    yield typed("mad24.hi.sat", S32, 3, lambda a, b, c: S32.clamp(product24(Int("s24"), 16, a, b) + c))
    for first, second in product("us", repeat=2):
        for name, width, skipped in (("dp4a", 8, 0), ("dp2a.lo", 16, 0), ("dp2a.hi", 16, 16)):
            rule = partial(dot, Int(f"{first}{width}"), Int(f"{second}8"), skipped)
            yield Form(f"{name}.{first}32.{second}32 d, a, b, c", 32, [WORD] * 3, rule)


def product24(type, shift, a, b):
    """CUDA's `__mul24` is this instruction, and ignores the high 8 bits."""
    return type.value(a) * type.value(b) >> shift


def dot(left, right, skipped, a, b, c):
    terms = range(32 // left.bits)
    return c + sum(left.value(a >> i * left.bits) * right.value(b >> skipped + 8 * i) for i in terms)


def carried(type, name, takes, gives, *bits):
    """The result and the flag afterwards. The last source's low bit is the flag before."""
    *bits, flag = bits
    if name.startswith("mad"):
        whole = type.value(bits[0]) * type.value(bits[1])
        bits = [(whole >> type.bits if name.endswith("hi") else whole) % 2**type.bits, bits[2]]
    total = bits[0] + (-1 if name == "sub" else 1) * (bits[1] + flag * takes)
    return total, (not 0 <= total < 2**type.bits) if gives else flag


def carries():
    """A borrow is set and read by subtractions only, since the ISA does not relate it to a carry."""
    for type, name, (takes, gives) in product(
        NUMBERS[2:], ("add", "sub", "mad.lo", "mad.hi"), ((0, 1), (1, 0), (1, 1))
    ):
        opcode, *half = name.split(".")
        sources = "a, b, c" if half else "a, b"
        flag = "e" if half else "c"
        before, after = f"add.cc.u32 f, {flag}, -1", "addc.u32 f, 0, 0"
        if name == "sub":
            before, after = f"sub.cc.u32 f, 0, {flag}", "subc.u32 f, 0, 0; neg.s32 f, f"
        text = f"{before}; {opcode}{'c' * takes}{suffix(*half, 'cc' * gives, type)} d, {sources}; {after}"
        domains = [type.domain] * (2 + len(half)) + [among([0, 1])]
        yield Form(text, (type.bits, 32), domains, partial(carried, type, name, takes, gives))


def look_up(table, a, b, c):
    rows = [row for row in range(8) if table >> row & 1]
    return (
        sum((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in rows) % 2**32
    )


def logic():
    for name, rule in {"and": operator.and_, "or": operator.or_, "xor": operator.xor}.items():
        yield Form(f"{name}.pred d, a, b", 1, (PRED, PRED), rule)
        for type in ints("b16 b32 b64"):
            yield typed(name, type, 2, rule)
    yield Form("not.pred d, a", 1, [PRED], operator.invert)
    for type in ints("b16 b32 b64"):
        yield typed("not", type, 1, operator.invert)
        yield typed("cnot", type, 1, operator.not_)
    for table in (0, 255, 1, 2, 4, 8, 16, 32, 64, 128, 0x1A, 0x96, 0xE8, 0xCA):
        yield Form(f"lop3.b32 d, a, b, c, {table}", 32, [WORD] * 3, partial(look_up, table))
    for name, rule in {"and": operator.and_, "or": operator.or_}.items():

        def both(a, b, c, e, rule=rule):
            return look_up(0x80, a, b, c), rule(look_up(0x80, a, b, c) != 0, e)

        sources = (WORD, WORD, WORD, PRED)
        yield Form(f"lop3.{name}.b32 d|f, a, b, c, 0x80, e", (32, 1), sources, both)
        yield Form(f"lop3.{name}.b32 _|d, a, b, c, 0x80, e", 1, sources, lambda *bits, f=both: f(*bits)[1])


def funnel(direction, mode, a, b, c):
    amount = min(c, 32) if mode == "clamp" else c % 32
    return (b << 32 | a) << amount >> 32 if direction == "l" else (b << 32 | a) >> amount


def shifts():
    for type in ints("b16 b32 b64"):
        yield Form(f"shl.{type} d, a, b", type.bits, (type.domain, SHIFT), lambda a, b: a << min(b, 64))
    for type in ints("b16 b32 b64") + NUMBERS:
        yield Form(
            f"shr.{type} d, a, b", type.bits, (type.domain, SHIFT), lambda a, b, t=type: t.value(a) >> b
        )
    for way in product("lr", ("clamp", "wrap")):
        yield Form(f"shf{suffix(*way)}.b32 d, a, b, c", 32, (WORD, WORD, SHIFT), partial(funnel, *way))


def find_top(type, as_shift, a):
    length = (~a if a < 0 else a).bit_length()
    return -1 if length == 0 else type.bits - length if as_shift else length - 1


def find_nth(mask, base, offset):
    offset = S32.value(offset)
    path = range(base, 32) if offset > 0 else range(base, -1, -1) if offset < 0 else [base]
    found = [position for position in path if mask >> position & 1][max(abs(offset) - 1, 0) :]
    return found[0] if found else -1


def extract(type, a, position, length):
    return Int(f"{type.name[0]}{length}").value(type.value(a) >> position) if length else 0


def insert(a, b, position, length):
    field = (2**length - 1) << position
    return b & ~field | a << position & field


def limited(mode, amount):
    return min(amount, 32) if mode == "clamp" else amount % 32


def bit_fields():
    for type in ints("b32 b64"):
        n = type.bits
        yield typed("popc", type, 1, int.bit_count, 32)
        yield typed("clz", type, 1, lambda a, n=n: n - a.bit_length(), 32)
        yield typed("brev", type, 1, lambda a, n=n: int(f"{a:0{n}b}"[::-1], 2))
        yield Form(f"bfi.{type} d, a, b, c, e", n, (type.domain, type.domain, POSITION, POSITION), insert)
    for type in NUMBERS[2:]:
        yield typed("bfind", type, 1, partial(find_top, type, False), 32)
        yield typed("bfind.shiftamt", type, 1, partial(find_top, type, True), 32)
        yield Form(
            f"bfe.{type} d, a, b, c", type.bits, (type.domain, POSITION, POSITION), partial(extract, type)
        )
    offsets = among([0, 1, -1, 2, -2, 5, -5, 16, 32, -32, 33])
    yield Form("fns.b32 d, a, b, c", 32, (WORD, among([0, 1, 9, 16, 30, 31]), offsets), find_nth)
    for mode in ("clamp", "wrap"):
        cut = partial(limited, mode)
        yield Form(f"bmsk.{mode}.b32 d, a, b", 32, (SHIFT, SHIFT), lambda a, b, f=cut: 2 ** f(b) - 1 << f(a))
        for type in ints("u32 s32"):
            rule = lambda a, b, f=cut, t=type: extract(t, a, 0, f(b))  # noqa: E731
            yield Form(f"szext.{mode}.{type} d, a, b", 32, (WORD, SHIFT), rule)


# For each value of c's low two bits, the selector of the general form that picks the same bytes.
PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def permute(mode, a, b, c):
    source = (b << 32 | a).to_bytes(8, "little")
    selector = PERMUTATIONS[mode][c % 4] if mode else c
    picks = [selector >> 4 * i & 15 for i in range(4)]
    return int.from_bytes(bytes(source[p] if p < 8 else 255 * (source[p - 8] >> 7) for p in picks), "little")


def permutations():
    varied = Domain(32, (0x83027F01, 0x07FE0584), lambda random: random.getrandbits(32))
    for mode in ("", *PERMUTATIONS):
        yield Form(f"prmt.b32{suffix(mode)} d, a, b, c", 32, (varied, varied, WORD), partial(permute, mode))


@pytest.mark.parametrize("family", [arithmetic, products, carries, logic, shifts, bit_fields, permutations])
def test_forms(gpu, depth, family):
    check(gpu, family(), 256 * depth)
