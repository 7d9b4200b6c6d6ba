"""set, setp, selp, slct and mov. Each comparison meets each type, and the Boolean operators take turns."""

import operator
from functools import partial
from itertools import cycle, product

import pytest
from forms import Form, check, suffix
from values import F16, F32, F64, PRED, Domain, Float, Int, integers, ints, packed, pairs_of

ORDERED = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
UNSIGNED = {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
BOOLEAN = {"": lambda truth, _: truth, "and": operator.and_, "or": operator.or_, "xor": operator.xor}
COMBINATIONS = [("", ""), *product(("and", "or", "xor"), ("", "!"))]
TYPES = [*ints("b16 b32 b64 u16 u32 u64 s16 s32 s64"), F32, F64]


def comparisons_of(type):
    if isinstance(type, Float):
        names = [*ORDERED, *(name + "u" for name in ORDERED), "num", "nan"]
        return product(names, ("",) if type is F64 else ("", "ftz"))
    return product({"b": ["eq", "ne"], "s": ORDERED, "u": ORDERED | UNSIGNED}[type.name[0]], [""])


def compare(name, type, ftz, a, b):
    if isinstance(type, Int):
        return (ORDERED | UNSIGNED)[name](type.value(a), type.value(b))
    if type.is_nan(a) or type.is_nan(b):
        return name == "nan" or name.endswith("u")
    return name == "num" or name != "nan" and ORDERED[name[:2]](type.value(a, ftz), type.value(b, ftz))


def few(type):
    """Few edges, so that most of their pairs are tried."""
    if isinstance(type, Int):
        edges = (
            0,
            1,
            2**type.bits - 1,
            2 ** (type.bits - 1),
            2 ** (type.bits - 1) - 1,
            2 ** (type.bits // 2),
        )
    else:
        edges = (0, type.sign, 1, type.sign | 1, type.one, type.sign | type.infinity, type.canonical_nan)
    return Domain(type.bits, edges, type.domain.draw, type.domain.prefix)


DOMAINS = {type: few(type) for type in (*TYPES, F16)}


def comparison(opcode, name, type, ftz, combination, types, results, finish, is_pair=False):
    """`finish` takes the function that combines a truth with c, and the truth for each element."""
    boolean, negation = combination
    domain = pairs_of(DOMAINS[type]) if is_pair else DOMAINS[type]

    def oracle(a, b, c=0):
        operands = [(a & 0xFFFF, b & 0xFFFF), (a >> 16, b >> 16)] if is_pair else [(a, b)]
        truths = [compare(name, type, ftz, *pair) for pair in operands]
        return finish(lambda truth: BOOLEAN[boolean](truth, c ^ bool(negation)), *truths)

    text = f"{opcode}{suffix(name, boolean, ftz, *types)} {'d|f' if results == (1, 1) else 'd'}, a, b"
    if boolean:
        return Form(f"{text}, {negation}c", results, (domain, domain, PRED), oracle)
    return Form(text, results, (domain, domain), oracle)


def setp():
    turns, two = cycle(COMBINATIONS), cycle((False, True))
    for type in (*TYPES, F16):
        for name, ftz in comparisons_of(type):
            make = partial(comparison, "setp", name, type, ftz)
            yield make(("", ""), [type], 1, lambda _, truth: truth)
            if type is F16:
                yield make(next(turns), [type], 1, lambda then, truth: then(truth))
                yield make(next(turns), ["f16x2"], (1, 1), lambda then, *two: tuple(map(then, two)), True)
            elif next(two):
                yield make(next(turns), [type], (1, 1), lambda then, truth: (then(truth), then(not truth)))
            else:
                yield make(next(turns), [type], 1, lambda then, truth: then(truth))
    words = (integers(32), integers(32))
    # ptxas 13.0 crashes on this form under a guard, and a text of two instructions gets none.
    yield Form("setp.lt.u32 _|d, a, b; mov.pred d, d", 1, words, operator.ge)
    yield Form("setp.lt.u32 d|_, a, b", 1, words, operator.lt)


def set_():
    trues = {"u32": -1, "s32": -1, "u16": -1, "s16": -1, "f32": F32.one, "f16": F16.one}
    turns = cycle(COMBINATIONS)
    for type in (*TYPES, F16):
        results = cycle(("u16", "s16", "u32", "s32", "f16") if type is F16 else ("u32", "s32", "f32"))
        for name, ftz in comparisons_of(type):
            for to in (next(results), "f16")[: 1 if type is F16 or name in UNSIGNED else 2]:
                finish = lambda then, truth, to=to: trues[to] * then(truth)  # noqa: E731
                yield comparison("set", name, type, ftz, next(turns), (to, type), int(to[1:]), finish)
    for (name, ftz), to in zip(comparisons_of(F16), cycle(("f16x2", "u32", "s32"))):
        true = F16.one if to == "f16x2" else 0xFFFF
        finish = lambda then, *two, true=true: packed(*(true * then(truth) for truth in two))  # noqa: E731
        yield comparison("set", name, F16, ftz, next(turns), (to, "f16x2"), 32, finish, True)


def selections():
    sign = Int("s32")
    for type in TYPES:
        two = (type.domain, type.domain)
        yield Form(f"selp.{type} d, a, b, c", type.bits, (*two, PRED), lambda a, b, c: a if c else b)
        yield Form(
            f"slct.{type}.s32 d, a, b, c", type.bits, (*two, sign.domain), partial(by_sign, sign.value)
        )
        for ftz in ("", "ftz"):
            oracle = partial(by_sign, partial(F32.value, ftz=ftz))
            yield Form(f"slct{suffix(ftz)}.{type}.f32 d, a, b, c", type.bits, (*two, F32.domain), oracle)


def by_sign(value, a, b, c):
    return a if value(c) >= 0 else b


def moves():
    for type in TYPES:
        yield Form(f"mov.{type} d, a", type.bits, [type.domain], lambda a: a)
    yield Form("mov.pred d, a", 1, [PRED], lambda a: a)
    for constant in (0, 1, -1):
        yield Form(f"mov.pred d, {constant}", 1, [PRED], lambda _, constant=constant: constant != 0)
    for whole, part in ((16, 8), (32, 8), (32, 16), (64, 16), (64, 32)):
        count = whole // part
        yield Form(
            f"mov.b{whole} d, {{{', '.join('abce'[:count])}}}",
            whole,
            [integers(part)] * count,
            lambda *parts, part=part: sum(one << index * part for index, one in enumerate(parts)),
            takes_constants=part > 8,
        )
        yield Form(
            f"mov.b{whole} {{{', '.join('dfgh'[:count])}}}, a",
            (part,) * count,
            [integers(whole)],
            lambda a, shifts=range(0, whole, part): tuple(a >> shift for shift in shifts),
            takes_constants=False,
        )
    yield Form("mov.b64 {_, d}, a", 32, [integers(64)], lambda a: a >> 32, takes_constants=False)
    yield Form("mov.b32 {d, _}, a", 16, [integers(32)], lambda a: a, takes_constants=False)


@pytest.mark.parametrize("family", [setp, set_, selections, moves])
def test_forms(gpu, depth, family):
    check(gpu, family(), 128 * depth)
