"""The arithmetic and the conversions that sm_89 and sm_90 add."""

import math
import operator
from array import array
from functools import partial
from itertools import product
from random import Random

import pytest
from forms import Form, check, suffix
from fragments import assert_elements, run_registers, to_elements, to_words
from test_atomics import add_floats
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


def to_tf32(mode, relu, a):
    result = narrow(TF32, mode, relu, "", a)
    return Allowed("the nearest TF32", lambda bits: bits % 2**13 == 0 and accepts(result, bits >> 13))


def conversions():
    for mode, relu in product(("rn", "rz"), ("", "relu")):
        text = f"cvt{suffix(mode, relu)}.tf32.f32 d, a"
        yield Form(text, 32, [near_ties(F32, TF32)], partial(to_tf32, mode, relu))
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


def vector_atomics():
    """The operation, the type, whether it is a pair, and the count of elements."""
    yield from (("add", F32, False, count) for count in (2, 4))
    yield from product(("add",), (BF16,), (False, True), (1,))
    for type, (operation, is_pair, count) in product(
        (F16, BF16), (("add", False, 8), ("min", False, 2), ("max", True, 4), ("add", True, 2))
    ):
        yield operation, type, is_pair, count


@pytest.mark.parametrize(("operation", "type", "is_pair", "count"), list(vector_atomics()), ids=str)
def test_atomics_on_vectors(gpu, operation, type, is_pair, count):
    """Each thread has 16 bytes for atom, and the next 16 for red."""
    gpu.require(90)
    random, total = Random(operation), count * (1 + is_pair)
    olds, operands = ([[type.draw(random) for _ in range(128 // type.bits)] for _ in range(32)] for _ in "ab")
    memory = array("H" if type.bits == 16 else "I", (x for own in olds for x in own * 2))
    is_short = type.bits == 16 and not is_pair
    inputs = [own[:total] if is_short else to_words(own[:total], type) for own in operands]
    modifiers = (
        suffix(operation, "noftz" * (type is not F32), f"v{count}" * (count > 1), type) + "x2" * is_pair
    )
    body = f"""mad.wide.u32 %d0, %t, 32, %memory;
    atom.global{modifiers} {{D}}, [%d0], {{A}}; red.global{modifiers} [%d0+16], {{A}};"""
    if count == 1:
        body = body.replace("{D}", "d0").replace("{A}", "a0")
    got = run_registers(gpu, body, {"a": inputs}, count, bits=16 if is_short else 32, memory=memory)
    assert [own if is_short else to_elements(own, type) for own in got] == [own[:total] for own in olds]
    rule = partial(add_floats, type, type is F32)
    if operation != "add":
        rule = partial(extreme, {"min": min, "max": max}[operation], type, False, False)
    expected = [[*map(rule, old[:total], own), *old[total:]] * 2 for old, own in zip(olds, operands)]
    assert_elements([memory], [[x for own in expected for x in own]], body)


def test_atomics_on_128_bits(gpu):
    """Of every three threads, the first expects the right value, and the others get one half of it wrong."""
    gpu.require(90)
    body = """.reg .b128 x, y, z; mad.wide.u32 %d0, %t, 16, %memory; mov.b128 x, {A}; mov.b128 y, {B};
    atom.global.cas.b128 z, [%d0], x, y; mov.b128 {{d0, d1}}, z;
    atom.exch.b128 x, [%d0], x; mov.b128 {{d2, d3}}, x;"""
    olds, news = ([[t << 40 | base, t << 50 | base] for t in range(32)] for base in (1, 2))
    guesses = [[low + (t % 3 == 1), high + (t % 3 == 2)] for t, (low, high) in enumerate(olds)]
    memory = array("Q", (x for own in olds for x in own))
    got = run_registers(gpu, body, {"a": guesses, "b": news}, 4, bits=64, memory=memory)
    assert got == [old + (old if t % 3 else news[t]) for t, old in enumerate(olds)]
    assert memory.tolist() == [x for own in guesses for x in own]


def test_the_aggregate_shared_memory_has_the_reserved_kilobyte(gpu):
    gpu.require(90)
    body = "mov.u32 d0, %aggr_smem_size; mov.u32 d1, %total_smem_size;"
    assert run_registers(gpu, body, {"a": [[0]] * 32}, 2, shared=2048) == [[3072, 2048]] * 32
