"""The video instructions. Each operation meets each choice of types, and the selectors take turns."""

import operator
from functools import partial
from itertools import cycle, product

import pytest
from forms import Form, check, suffix
from values import ANYTHING, Domain, Int, among

BYTES = (0, 1, 0x7F, 0x80, 0xFF)
WORD = Domain(
    32,
    (0, 0xFFFFFFFF, 0x80007FFF, 0x7F80FF01),
    lambda random: int.from_bytes(
        bytes(random.choice((*BYTES, *random.randbytes(5))) for _ in "abcd"), "little"
    ),
)
ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "absdiff": lambda a, b: abs(a - b),
    "min": min,
    "max": max,
}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
PARTS = ("", "b0", "b1", "b2", "b3", "h0", "h1")
WIDTHS = {"": 32, "b": 8, "h": 16}


def video(text, oracle, sources=(WORD, WORD, WORD)):
    return Form(text, 32, sources, oracle, takes_constants=False)


def average(a, b):
    return (a + b + (a + b >= 0)) >> 1


def in_parallel(rule, width, signs, ending, mask, first, second, a, b, c):
    """`mask`, `first` and `second` are the selectors' digits, with the highest element's first."""
    result, left, right = (Int(f"{sign}{width}") for sign in signs)
    both, total = b << 32 | a, c
    for index, (i, j) in enumerate(zip(reversed(first), reversed(second))):
        if str(index) in mask:
            value = rule(left.value(both >> int(i) * width), right.value(both >> int(j) * width))
            value = result.clamp(value) if ending == "sat" else value
            field = (2**width - 1) << index * width
            total = total + value if ending == "add" else total & ~field | value << index * width & field
    return total


def simd():
    """vset's unselected elements come from c, as in the ISA's pseudocode. Its prose says b."""
    for count, letter, default, others in (
        (2, "h", ("10", "10", "32"), [("0", "01", "23"), ("1", "33", "10"), ("10", "20", "13")]),
        (
            4,
            "b",
            ("3210", "3210", "7654"),
            [("0", "0123", "4567"), ("31", "7250", "1166"), ("320", "4444", "3210")],
        ),
    ):
        turns = cycle([None, *others, None])
        operations = [
            (f"v{name}{count}{suffix(*(s + '32' for s in signs), ending)}", rule, signs, ending)
            for name, rule in (ARITHMETIC | {"avrg": average}).items()
            for signs, ending in product(("uuu", "sss", "usu", "sus"), ("", "sat", "add"))
        ] + [
            (f"vset{count}{suffix(*(s + '32' for s in signs), name, ending)}", rule, "u" + signs, ending)
            for name, rule in COMPARISONS.items()
            for signs, ending in product(("uu", "ss", "us"), ("", "add"))
        ]
        for text, rule, signs, ending in operations:
            chosen = next(turns)
            d, a, b = (f".{letter}{digits}" for digits in chosen) if chosen else ("", "", "")
            oracle = partial(in_parallel, rule, 32 // count, signs, ending, *(chosen or default))
            yield video(f"{text} d{d}, a{a}, b{b}, c", oracle)


def part_of(sign, part, bits):
    width = WIDTHS[part[:1]]
    return Int(f"{sign}{width}").value(bits >> width * int(part[1:] or 0))


def on_parts(rule, signs, sat, ending, first, second, a, b, c=0):
    """`ending` is a second operation, or the part of c to replace, or empty."""
    value = rule(part_of(signs[1], first, a), part_of(signs[2], second, b))
    width = WIDTHS[ending[:1]] if ending in PARTS else 32
    # The ISA keeps 34 bits of the first result and 33 for the second operation, and is silent on overflow.
    if (sat and not -(2**33) <= value < 2**33) or (
        not sat and ending in ("min", "max") and abs(value) >= 2**32
    ):
        return ANYTHING
    value = Int(f"{signs[0]}{width}").clamp(value) if sat else value
    if ending in ARITHMETIC:
        return ARITHMETIC[ending](value, part_of(signs[0], "", c))
    shift = width * int(ending[1:] or 0)
    field = (2**width - 1) << shift
    return c & ~field | value << shift & field


def shifted(rule, mode, a, b):
    return rule(a, min(b, 32) if mode == "clamp" else b % 32)


def scalar():
    operations = [
        (f"v{name}{suffix(*(s + '32' for s in signs), sat)}", rule, signs, sat)
        for name, rule in ARITHMETIC.items()
        for signs, sat in product(map("".join, product("us", repeat=3)), ("", "sat"))
    ]
    for (name, rule), signs, sat, mode in product(
        (("vshl", operator.lshift), ("vshr", operator.rshift)),
        ("uuu", "ssu", "usu"),
        ("", "sat"),
        ("clamp", "wrap"),
    ):
        operations += [
            (name + suffix(*(s + "32" for s in signs), sat, mode), partial(shifted, rule, mode), signs, sat)
        ]
    for (name, rule), signs in product(COMPARISONS.items(), ("uu", "ss", "us")):
        operations += [(f"vset{suffix(*(s + '32' for s in signs), name)}", rule, "u" + signs, "")]
    endings = cycle(("", "add", "b0", "min", "h1", "", "max", "b3", "h0", "b1", "b2"))
    for (text, rule, signs, sat), ending, first, second in zip(
        operations, endings, cycle(PARTS), cycle(PARTS[::-1] + ("",) * 2)
    ):
        amount = among([0, 1, 7, 31, 32, 33, 0x01020304, -1]) if "vsh" in text else WORD
        result = f" d{suffix(ending)}" if ending in PARTS else f".{ending} d"
        text += f"{result}, a{suffix(first)}, b{suffix(second)}{', c' * bool(ending)}"
        oracle = partial(on_parts, rule, signs, sat, ending, first, second)
        yield video(text, oracle, (WORD, amount, WORD)[: 2 + bool(ending)])


def multiply_add(signs, variant, sat, scale, first, second, a, b, c):
    is_signed = "s" in signs or variant in ("-a", "-b", "-c")
    result = Int("s32" if is_signed else "u32")
    total = (
        part_of(signs[0], first, a) * part_of(signs[1], second, b) * (-1 if variant in ("-a", "-b") else 1)
    )
    total += result.value(c) * (-1 if variant == "-c" else 1) + (variant == "po")
    total >>= int(scale[3:] or 0)
    return (result.clamp(total) if abs(total) < 2**63 else ANYTHING) if sat else total


def vmad():
    turns = zip(cycle(("", "shr7", "shr15")), cycle(PARTS), cycle(PARTS[::-1] + ("",)))
    for signs, variant, sat in product(("uu", "ss", "us"), ("", "po", "-a", "-b", "-c"), ("", "sat")):
        scale, first, second = next(turns)
        is_signed = "s" in signs or variant.startswith("-")
        modifiers = suffix(
            "s32" if is_signed else "u32", *(s + "32" for s in signs), "po" * (variant == "po"), sat, scale
        )
        a, b, c = ("-" * (variant == "-" + name) + name for name in "abc")
        oracle = partial(multiply_add, signs, variant, sat, scale, first, second)
        yield video(f"vmad{modifiers} d, {a}{suffix(first)}, {b}{suffix(second)}, {c}", oracle)


@pytest.mark.parametrize("family", [simd, scalar, vmad])
def test_forms(gpu, depth, family):
    check(gpu, family(), 64 * depth)
