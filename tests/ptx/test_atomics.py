"""atom and red, on a word of each thread's own and on one that all threads share."""

import operator
from array import array
from functools import partial
from itertools import cycle, product

import pytest
from forms import Form, check, suffix
from programs import run
from values import F16, F32, F64, Int, exact_sum, ints, packed, pairs_of

ORDERS = [
    "",
    *(f"{order}.{scope}" for order in ("relaxed", "release") for scope in ("cta", "gpu", "sys")),
    "gpu",
]


def add_floats(type, ftz, old, b):
    return type.result(exact_sum(type.value(old, ftz), type.value(b, ftz), "rn"), ftz=ftz)


def add_pairs(old, b):
    return packed(
        add_floats(F16, False, old & 0xFFFF, b & 0xFFFF), add_floats(F16, False, old >> 16, b >> 16)
    )


def operations(space):
    """The name, the operands' domain, and the new value for the old one and the operands."""
    for type in ints("b32 b64"):
        for name in ("and", "or", "xor"):
            yield f"{name}.{type}", type.domain, getattr(operator, f"__{name}__")
        yield f"exch.{type}", type.domain, lambda _, b: b
    for type in ints("b16 b32 b64"):
        yield f"cas.{type}", type.domain, lambda old, b, c: c if old == b else old
    for type in ints("u32 s32 u64"):
        yield f"add.{type}", type.domain, operator.add
    for type, pick in product(ints("u32 s32 u64 s64"), (min, max)):
        yield f"{pick.__name__}.{type}", type.domain, partial(pick, key=type.value)
    yield "inc.u32", Int("u32").domain, lambda old, b: 0 if old >= b else old + 1
    yield "dec.u32", Int("u32").domain, lambda old, b: b if old == 0 or old > b else old - 1
    yield "add.f32", F32.domain, partial(add_floats, F32, space == "global")
    yield "add.f64", F64.domain, partial(add_floats, F64, False)
    yield "add.noftz.f16", F16.domain, partial(add_floats, F16, False)
    yield "add.noftz.f16x2", pairs_of(F16.domain), add_pairs


def atomics(space, is_generic):
    orders = cycle(ORDERS)
    for number, (name, domain, rule) in enumerate(operations(space)):
        where, bits = suffix(space * (not is_generic)), domain.bits
        address = "mov.u64 p, %scratch;"
        if space == "shared":
            address = ".shared .b64 words[32]; mov.u64 p, words; mad.wide.u32 p, %lane, 8, p;"
        before = (
            f"{{ .reg .b64 p; {address} {f'cvta.{space}.u64 p, p;' * is_generic} st{where}.b{bits} [p], a;"
        )
        after = f"ld{where}.b{bits} d, [p]; }} mov.b{bits} d, d"
        operands = "b, c" if name.startswith("cas") else "b"
        sources = [domain] * (2 + operands.count(","))
        order = next(orders).replace("release", ("acquire", "acq_rel", "release")[number % 3])
        text = f"{before} atom{suffix(order)}{where}.{name} f, [p], {operands}; {after}"
        yield Form(text, (bits, bits), sources, lambda old, *rest, rule=rule: (rule(old, *rest), old))
        if not name.startswith(("cas", "exch")):
            yield Form(
                f"{before} red{suffix(next(orders))}{where}.{name} [p], b; {after}", bits, sources, rule
            )


@pytest.mark.parametrize("is_generic", [False, True])
@pytest.mark.parametrize("space", ["global", "shared"])
def test_forms(gpu, depth, space, is_generic):
    check(gpu, atomics(space, is_generic), 64 * depth)


def test_threads_that_share_a_word_take_turns(gpu):
    body = """atom.add.u32 %r0, [%in], 1; SHOW %r0;
    add.u32 %r1, %t, 1; atom.global.exch.b32 %r0, [%in+4], %r1; SHOW %r0;
    atom.global.cas.b32 %r0, [%in+8], 0, %r1; SHOW %r0;
    atom.global.inc.u32 _, [%in+12], 6; red.global.max.u32 [%in+16], %t;
    red.global.add.f32 [%in+20], 0f3F800000;
    createpolicy.fractional.L2::evict_last.b64 %d0, 1.0;
    red.global.add.L2::cache_hint.u32 [%in+24], 2, %d0;"""
    words, threads = array("I", [0] * 7), 3 * 80
    tickets, previous, seen = run(gpu, body, inputs=words, grid=(3, 1, 1), block=(80, 1, 1))
    assert sorted(tickets) == list(range(threads))
    assert sorted([*previous, words[1]]) == list(range(threads + 1))
    assert seen == [0 if thread + 1 == words[2] else words[2] for thread in range(threads)]
    assert [words[0], *words[3:]] == [threads, threads % 7, threads - 1, F32.round(threads), 2 * threads]


def test_a_lock_is_passed_on_within_a_warp(gpu):
    body = """wait: atom.acquire.gpu.global.cas.b32 %r0, [%in], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra wait;
    ld.global.u32 %r1, [%in+4]; SHOW %r1; add.u32 %r1, %r1, 1; st.global.u32 [%in+4], %r1;
    st.release.gpu.global.u32 [%in], 0;"""
    (turns,) = run(gpu, body, inputs=array("I", [0, 0]), block=(40, 1, 1))
    assert sorted(turns) == list(range(40))
