"""mma in each dense shape and type, and the instructions that move its fragments."""

from functools import partial
from itertools import product
from random import Random

import pytest
from forms import suffix
from fragments import (
    a_place,
    assert_elements,
    b_place,
    c_place,
    dealt,
    run_registers,
    to_elements,
    to_registers,
)
from tensor_cores import STYLES, TYPES, Product, width
from values import F16, F32

pytestmark = pytest.mark.each_architecture


def forms():
    """The first architecture, m, k, the types of A, B and the sums, and an option."""
    for k, sum_type in product((8, 16), ("f16", "f32")):
        yield 80, 16, k, "f16", "f16", sum_type, ""
    for k, type in ((8, "bf16"), (16, "bf16"), (4, "tf32"), (8, "tf32")):
        yield 80, 16, k, type, type, "f32", ""
    for k, a, b, sum_type in product((16, 32), ("e4m3", "e5m2"), ("e4m3", "e5m2"), ("f16", "f32")):
        yield 89, 16, k, a, b, sum_type, ""
    for mode in ("", "rn", "rz", "rm", "rp"):
        yield 80, 8, 4, "f64", "f64", "f64", mode
    for k, mode in ((4, "rm"), (8, "rz"), (16, "")):
        yield 90, 16, k, "f64", "f64", "f64", mode
    for bits, (m, slices) in product((8, 4, 1), ((8, 1), (16, 1), (16, 2))):
        if bits == 1:
            yield from ((80, m, 128 * slices, "b1", "b1", "s32", operation) for operation in ("and", "xor"))
            continue
        for a, b, option in (
            ("s", "s", ""),
            ("s", "u", "satfinite"),
            ("u", "s", ""),
            ("u", "u", "satfinite"),
        ):
            yield 80, m, 128 * slices // bits, f"{a}{bits}", f"{b}{bits}", "s32", option


def run_mma(gpu, model, problems, text=None):
    """A warp for each problem. It gives each thread's elements of D."""
    m, k, bits = len(problems[0][0]), len(problems[0][0][0]), width(model.a)
    inputs = {"a": [], "b": [], "c": []}
    for rows, columns, sums in problems:
        inputs["a"] += to_registers(dealt(rows, m * k // 32, partial(a_place, bits)), model.a)
        inputs["b"] += to_registers(dealt(columns, k // 4, partial(b_place, bits)), model.b)
        inputs["c"] += to_registers(dealt(sums, m // 4, c_place), model.c)
    modifiers = suffix(model.d, model.a, model.b, model.c, model.option, "popc" * (bits == 1))
    statement = f"mma.sync.aligned.m{m}n8k{k}.row.col{modifiers} {{D}}, {{A}}, {{B}}, {{C}};"
    body = text.replace("MMA", statement) if text else statement
    words = run_registers(gpu, body, inputs, len(inputs["c"][0]), bits=max(bits, 32))
    return [to_elements(own, model.d) for own in words]


@pytest.mark.parametrize("form", list(forms()), ids=lambda form: "m{1}k{2}.{3}.{4}.{5}.{6}".format(*form))
def test_forms(gpu, depth, form):
    first, m, k, a, b, sum_type, option = form
    gpu.require(first)
    model = Product("mma", gpu.architecture, *(TYPES[name] for name in (a, b, sum_type, sum_type)), option)
    random, count = Random(str(form)), 1 if sum_type == "s32" else 2 if a == "f64" else 6
    problems = [model.draw(random, m, 8, k, STYLES[number % 3]) for number in range(count * depth)]
    expected = [own for one in problems for own in dealt(model.multiply(*one), m // 4, c_place)]
    assert_elements(run_mma(gpu, model, problems), expected, "mma")


def test_lanes_that_arrive_by_different_paths_wait_for_each_other(gpu):
    """The odd lanes come from a later place in the code, so the even ones get there first."""
    model = Product("mma", gpu.architecture, F16, F16, F32, F32)
    problem = model.draw(Random(1), 16, 8, 16, "usual")
    text = """and.b32 %r1, %t, 1; setp.ne.u32 %p, %r1, 0; not.b32 a0, a0; @%p bra late; not.b32 a0, a0;
    join: MMA bra done; late: not.b32 a0, a0; bra join; done:"""
    assert_elements(run_mma(gpu, model, [problem], text), dealt(model.multiply(*problem), 4, c_place), "mma")


def quad_place(is_whole, lane, i):
    """The row of A or column of B, and k, in m8n8k4. `is_whole` is for a row-major A or a column-major B."""
    return (lane % 4 + 4 * (lane >= 16), i) if is_whole else (i + 4 * (lane >= 16), lane % 4)


def quad_sum_place(type, lane, i):
    if type is F16:
        return lane % 4 + 4 * (lane >= 16), i
    return (lane & 1) + (i & 2) + 4 * (lane >= 16), (i & 4) + (lane & 2) + (i & 1)


@pytest.mark.parametrize("layouts", ["row.col", "row.row", "col.col", "col.row"])
@pytest.mark.parametrize(("d", "c"), [(F16, F16), (F32, F16), (F32, F32)], ids=str)
def test_four_products_of_m8n8k4(gpu, layouts, d, c):
    model, random = Product("mma", gpu.architecture, F16, F16, c, d), Random(layouts)
    problems = [model.draw(random, 8, 8, 4, STYLES[number % 3]) for number in range(4)]

    def fragments(matrices, count, place):
        four = [dealt(matrix, count, place) for matrix in matrices]
        return [four[lane // 4 % 4][lane] for lane in range(32)]

    rows, columns, sums = zip(*problems)
    inputs = {
        "a": to_registers(fragments(rows, 4, partial(quad_place, layouts.startswith("row"))), F16),
        "b": to_registers(fragments(columns, 4, partial(quad_place, layouts.endswith("col"))), F16),
        "c": to_registers(fragments(sums, 8, partial(quad_sum_place, c)), c),
    }
    body = f"mma.sync.aligned.m8n8k4.{layouts}.{d}.f16.f16.{c} {{D}}, {{A}}, {{B}}, {{C}};"
    got = [to_elements(own, d) for own in run_registers(gpu, body, inputs, d.bits // 4)]
    expected = fragments([model.multiply(*one) for one in problems], 8, partial(quad_sum_place, d))
    assert_elements(got, expected, body)


def pair_place(transposes, lane, i):
    """The row and column of each half of a fragment of 8 by 8 elements."""
    return (lane // 4, lane % 4 * 2 + i)[:: -1 if transposes else 1]


def numbered_fragments(count, transposes):
    """Element (r, c) of matrix m is 64 m + 8 r + c."""
    places = [[pair_place(transposes, lane, i) for i in (0, 1)] for lane in range(32)]
    return to_registers([[64 * m + 8 * r + c for m in range(count) for r, c in own] for own in places], F16)


@pytest.mark.parametrize("trans", ["", "trans"])
@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("space", ["shared", ""])
def test_ldmatrix(gpu, space, count, trans):
    """Row r is stored in place r ^ 5, and the lanes that give no row give an address far outside."""
    body = f""".shared .align 16 .b16 tile[256]; mov.u64 %d0, tile; xor.b32 %r1, %t, 5;
    mad.wide.u32 %d0, %r1, 16, %d0; st.shared.v4.b32 [%d0], {{A}}; bar.sync 0;
    {"" if space else "cvta.shared.u64 %d0, %d0;"} setp.ge.u32 %p, %t, {8 * count};
    @%p add.u64 %d0, %d0, 9999;
    ldmatrix.sync.aligned.m8n8.x{count}{suffix(trans, space)}.b16 {{D}}, [%d0];"""
    rows = to_registers([list(range(8 * row, 8 * row + 8)) for row in range(32)], F16)
    assert run_registers(gpu, body, {"a": rows}, count) == numbered_fragments(count, trans)


@pytest.mark.parametrize("trans", ["", "trans"])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_stmatrix(gpu, count, trans):
    gpu.require(90)
    body = f""".shared .align 16 .b16 tile[256]; mov.u32 %r0, tile; xor.b32 %r1, %t, 5;
    mad.lo.u32 %r0, %r1, 16, %r0; st.shared.v4.b32 [%r0], {{{{0, 0, 0, 0}}}};
    stmatrix.sync.aligned.m8n8.x{count}{suffix(trans)}.shared.b16 [%r0], {{A}};
    ld.shared.v4.b32 {{D}}, [%r0];"""
    rows = [list(range(8 * row, 8 * row + 8)) if row < 8 * count else [0] * 8 for row in range(32)]
    assert run_registers(gpu, body, {"a": numbered_fragments(count, trans)}, 4) == to_registers(rows, F16)


def test_movmatrix_transposes_in_place(gpu):
    body = "movmatrix.sync.aligned.m8n8.trans.b16 a0, a0; mov.b32 d0, a0;"
    assert run_registers(gpu, body, {"a": numbered_fragments(1, False)}, 1) == numbered_fragments(1, True)
