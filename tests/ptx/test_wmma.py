"""wmma in each shape, layout and type. The ISA leaves its fragments open, but programs rely on those of real
cards, which are the fragments of mma side by side.
"""

from array import array
from itertools import cycle, product
from random import Random

import pytest
from forms import suffix
from fragments import a_place, assert_elements, b_place, c_place, dealt, run_registers, to_registers
from tensor_cores import STYLES, TYPES, Product, width
from values import F16

pytestmark = pytest.mark.each_architecture
SHAPES = ((16, 16, 16), (32, 8, 16), (8, 32, 16))


def forms():
    """The shape, the types of the factors, C and D, and an option."""
    for shape in SHAPES:
        yield from ((shape, "f16", c, d, "") for c, d in product(("f16", "f32"), repeat=2))
        yield shape, "bf16", "f32", "f32", ""
        yield shape, "s8", "s32", "s32", "satfinite"
        yield shape, "u8", "s32", "s32", ""
    yield (16, 16, 8), "tf32", "f32", "f32", ""
    yield from (((8, 8, 4), "f64", "f64", "f64", mode) for mode in ("", "rp"))
    yield (8, 8, 32), "s4", "s32", "s32", ""
    yield (8, 8, 32), "u4", "s32", "s32", "satfinite"
    yield from (((8, 8, 128), "b1", "s32", "s32", operation) for operation in ("and", "xor"))


def transposed(matrix):
    return [list(line) for line in zip(*matrix)]


def factor_fragments(lines, type, is_tall):
    """A tall factor is cut into mma's A, and the other into its B."""
    size, place = (16, a_place) if is_tall and len(lines) > 8 else (8, b_place)
    count = size * len(lines[0]) // 32
    parts = [
        dealt(lines[first : first + size], count, lambda lane, i: place(width(type), lane, i))
        for first in range(0, len(lines), size)
    ]
    fragments = [[element for part in own for element in part] for own in zip(*parts)]
    return to_registers([own * (16 // len(own)) if type is F16 else own for own in fragments], type)


def sum_fragments(rows, type):
    rows = transposed(rows) if len(rows[0]) == 32 else rows
    if len(rows) == 32:
        rows = [upper + lower for upper, lower in zip(rows[:16], rows[16:])]
    return to_registers(dealt(rows, len(rows) * len(rows[0]) // 32, c_place), type)


class Memory:
    """Matrices one after the other, whose lines lie 32 bytes further apart than they must if `is_padded`."""

    def __init__(self, is_padded):
        self.bytes, self.is_padded = bytearray(), is_padded

    def add(self, lines, type):
        """The offset, the text of the stride, and the bytes from one line to the next."""
        offset, size = len(self.bytes), len(lines[0]) * width(type) // 8 + 32 * self.is_padded
        for line in lines:
            self.bytes += sum(x << width(type) * i for i, x in enumerate(line)).to_bytes(size, "little")
        return offset, f", {size * 8 // width(type)}" * self.is_padded, size


def copy_words(count, to, source):
    return f"""{{{{ mov.u32 %r1, %t; again: mul.wide.u32 %d1, %r1, 4;
    add.u64 %d2, {source}, %d1; ld.b32 %r2, [%d2]; add.u64 %d2, {to}, %d1; st.b32 [%d2], %r2;
    add.u32 %r1, %r1, 32; setp.lt.u32 %p, %r1, {count}; @%p bra again; }}}} bar.sync 0;"""


def run_wmma(gpu, model, shape, layouts, space, is_padded, problem):
    """Checks the fragments of A, B and C, and the stored D."""
    rows, columns, sums = problem
    (m, n, k), (a_layout, b_layout, c_layout, d_layout) = shape, layouts
    name, memory = f"m{m}n{n}k{k}", Memory(is_padded)
    matrices = {
        "a": (rows, a_layout, "row", model.a, factor_fragments(rows, model.a, n != 32)),
        "b": (columns, b_layout, "col", model.b, factor_fragments(columns, model.b, n == 32)),
        "c": (sums, c_layout, "row", model.c, sum_fragments(sums, model.c)),
    }
    body, lists, shown = "", {}, 0
    for matrix, (lines, layout, natural, type, fragments) in matrices.items():
        offset, stride, _ = memory.add(lines if layout == natural else transposed(lines), type)
        lists[matrix] = "{{" + ", ".join(f"d{shown + i}" for i in range(len(fragments[0]))) + "}}"
        shown += len(fragments[0])
        modifiers = suffix(layout, name, space, type)
        body += f"wmma.load.{matrix}.sync.aligned{modifiers} {lists[matrix]}, [%d0+{offset}]{stride};\n"
    blank = [[0] * n] * m
    offset, stride, step = memory.add(blank if d_layout == "row" else transposed(blank), model.d)
    types = suffix(model.d, model.c) if model.a is F16 else suffix(model.d, model.a, model.b, model.c)
    counts, option = model.option in ("and", "xor"), suffix(model.option)
    body += f"""wmma.mma{f"{option}.popc" * counts}.sync.aligned.{a_layout}.{b_layout}.{name}{types}{
        option * (not counts)
    } {{E}}, {lists["a"]}, {lists["b"]}, {lists["c"]};
    wmma.store.d.sync.aligned{suffix(d_layout, name, space, model.d)} [%d0+{offset}], {{E}}{stride};"""
    words = array("I", memory.bytes)
    if space == "shared":
        body = f"""cvta.shared.u64 %d3, dynamic; {copy_words(len(words), "%d3", "%memory")}
        mov.u64 %d0, dynamic; {body} bar.sync 0; {copy_words(len(words), "%memory", "%d3")}"""
    else:
        body = "mov.u64 %d0, %memory;" + body
    inputs = {"e": sum_fragments(blank, model.d)}
    got = run_registers(
        gpu, body, inputs, shown, bits=max(width(model.a), 32), memory=words, shared=len(memory.bytes)
    )
    loaded = [[word for part in own for word in part] for own in zip(*(one[-1] for one in matrices.values()))]
    assert_elements(got, loaded, f"the fragments of {body}")

    expected = model.multiply(*problem)
    expected = expected if d_layout == "row" else transposed(expected)
    stored = array({16: "H", 32: "I", 64: "Q"}[model.d.bits], words.tobytes()[offset:])
    size = step // stored.itemsize
    lines = [stored[first : first + size] for first in range(0, len(stored), size)]
    assert_elements(lines, [line + [0] * (size - len(line)) for line in expected], body)


@pytest.mark.parametrize(
    "form", list(forms()), ids=lambda form: "m{}n{}k{}.".format(*form[0]) + ".".join(form[1:])
)
def test_forms(gpu, depth, form):
    shape, factor, c, d, option = form
    model = Product("wmma", gpu.architecture, *(TYPES[name] for name in (factor, factor, c, d)), option)
    random = Random(str(form))
    spaces = cycle(random.sample(("global", "shared", ""), 3))
    for number in range(depth):
        layouts = [random.choice(("row", "col")) for _ in range(4)]
        # The second time, each matrix has the other layout.
        for is_second in (False, True):
            layouts = ["row" if layout == "col" else "col" for layout in layouts]
            if width(model.a) < 8:
                layouts[:2] = "row", "col"
            problem = model.draw(random, *shape, STYLES[is_second * (1 + number % 2)])
            run_wmma(gpu, model, shape, layouts, next(spaces), is_second, problem)
