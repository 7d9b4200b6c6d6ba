"""wgmma.mma_async in each type, with each layout of its operands in shared memory."""

from array import array
from dataclasses import dataclass
from itertools import product
from random import Random

import pytest
from forms import suffix
from fragments import a_place, assert_elements, c_place, dealt, run_registers, to_elements, to_registers
from tensor_cores import TYPES, Product, width
from values import BF16, F16, F32, Float

pytestmark = pytest.mark.each_architecture
SWIZZLES = {0: 0, 128: 1, 64: 2, 32: 3}


def offset_in(shape, strides, index):
    """A mode of one of CuTe's layouts, whose first part varies fastest. The last has no end."""
    offset = 0
    for size, stride in zip(shape, strides):
        index, part = divmod(index, size)
        offset += part * stride
    return offset + index * strides[-1]


@dataclass
class Layout:
    """One of the ISA's canonical layouts. Its swizzle's pattern begins `skew` bytes past a multiple of 1024,
    and the matrix `advance` bytes past that, as a later part of a wider one does.
    """

    swizzle: int = 0
    is_transposed: bool = False
    skew: int = 0
    advance: int = 0

    def strides(self):
        """The leading and the stride dimension's offsets, in bytes. Any that keep the parts apart will do."""
        if self.is_transposed:
            return (16 * self.swizzle, 8 * self.swizzle) if self.swizzle else (128, 272)
        return (16, 8 * self.swizzle) if self.swizzle else (144, 288)

    def place(self, bits, line, k):
        """The bit at which an element lies, from a multiple of 1024 bytes."""
        t, w = 128 // bits, max(self.swizzle // 16, 1)
        lbo, sbo = (stride * 8 // bits for stride in self.strides())
        if self.is_transposed:
            first, second = (lbo, sbo) if self.swizzle else (sbo, lbo)
            offset = offset_in((t, w), (1, t, first), line) + offset_in((8,), (w * t, second), k)
        else:
            offset = offset_in((8,), (w * t, sbo), line) + offset_in((t,), (1, t if self.swizzle else lbo), k)
        byte, bit = divmod(offset * bits + 8 * self.advance, 8)
        return 8 * (self.skew + (byte ^ (byte >> 7) % w << 4)) + bit

    def image(self, lines, type):
        whole = sum(
            x << self.place(width(type), line, k) for line, row in enumerate(lines) for k, x in enumerate(row)
        )
        end = max(self.place(width(type), line, len(lines[0]) - 1) for line in range(len(lines))) // 8
        return whole.to_bytes((end // 1024 + 2) * 1024, "little")

    def describe(self, name, start):
        leading, stride = self.strides()
        fields = leading >> 4 << 16 | stride >> 4 << 32 | self.skew >> 7 << 49 | SWIZZLES[self.swizzle] << 62
        return f"""add.u32 %r1, %r3, {start + self.skew + self.advance}; bfe.u32 %r1, %r1, 4, 14;
        cvt.u64.u32 {name}, %r1; or.b64 {name}, {name}, {fields:#x};"""


def run_wgmma(
    gpu, model, problem, a_layout, b_layout, *, signs=(1, 1), keeps=True, is_static=False, groups=1
):
    """Without a layout, A is in registers. Each warpgroup computes the same. It gives each thread's D."""
    rows, columns, sums = problem
    n, k, bits = len(columns), len(rows[0]), width(model.a)
    inputs = {"c": to_registers(dealt(sums, n // 2, sum_place, 128), model.d) * groups}
    image = b_layout.image(columns, model.b)
    descriptors = b_layout.describe("%d1", 0)
    if a_layout:
        descriptors += a_layout.describe("%d0", len(image))
        image += a_layout.image(rows, model.a)
    else:
        fragments = dealt(rows, k // 2, lambda t, i: in_warp(t, *a_place(bits, t % 32, i)), 128)
        inputs["a"] = to_registers(fragments, model.a) * groups
    rest = [*signs] if isinstance(model.a, Float) else []
    rest += [int(layout.is_transposed) for layout in (a_layout, b_layout) if layout and bits == 16]
    count, threads = len(inputs["c"][0]), 128 * groups
    modifiers = suffix(f"m64n{n}k{k}", model.d, model.a, model.b, model.option, "popc" * (bits == 1))
    body = f""".shared .align 4 .b8 other[5000];
    .shared .align 1024 .b8 own[{len(image) if is_static else 1}];
    setp.eq.u32 %p, %t, 0; @%p st.shared.u32 [other], 0; mov.u32 %r3, {"own" if is_static else "dynamic"};
    shl.b32 %r1, %t, 3; again: cvt.u64.u32 %d2, %r1; add.u64 %d2, %d2, %memory; ld.global.b64 %d2, [%d2];
    add.u32 %r2, %r3, %r1; st.shared.b64 [%r2], %d2; add.u32 %r1, %r1, {8 * threads};
    setp.lt.u32 %p, %r1, {len(image)}; @%p bra again;
    fence.proxy.async; bar.sync 0; {descriptors} setp.ne.u32 %p, {int(keeps)}, 0;
    {"".join(f"mov.b32 d{i}, c{i};" for i in range(count))}
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned{modifiers} {{D}}, {"%d0" if a_layout else "{A}"}, %d1,
        {", ".join(["%p", *map(str, rest)])};
    wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""
    shared = 0 if is_static else len(image)
    words = run_registers(gpu, body, inputs, count, memory=array("Q", image), block=threads, shared=shared)
    return [to_elements(own, model.d) for own in words]


def in_warp(thread, row, column):
    return 16 * (thread // 32) + row, column


def sum_place(thread, i):
    return in_warp(thread, *c_place(thread % 32, i))


def check(gpu, model, n, a_layout, b_layout, style="usual", **options):
    gpu.require(90)
    random = Random(f"{model.a} {model.d} {n} {a_layout} {b_layout}")
    problem = rows, columns, sums = model.draw(random, 64, n, 256 // width(model.a), style)
    got = run_wgmma(gpu, model, problem, a_layout, b_layout, **options)
    rows, columns = (
        [[x ^ (sign < 0) << width(model.a) - 1 for x in line] for line in lines]
        for sign, lines in zip(options.get("signs", (1, 1)), (rows, columns))
    )
    result = model.multiply(rows, columns, sums if options.get("keeps", True) else [[0] * n] * 64)
    assert_elements(got, dealt(result, n // 2, sum_place, 128) * options.get("groups", 1), "wgmma")


def types():
    yield from (
        ("f16", "f16", "f16"),
        ("f16", "f16", "f32"),
        ("bf16", "bf16", "f32"),
        ("tf32", "tf32", "f32"),
    )
    yield from product(("e4m3", "e5m2"), ("e4m3", "e5m2"), ("f16", "f32"))
    yield from (("s8", "s8", "s32"), ("s8", "u8", "s32", "satfinite"), ("u8", "s8", "s32"))
    yield from (("u8", "u8", "s32", "satfinite"), ("b1", "b1", "s32", "and"))


@pytest.mark.parametrize("names", list(types()), ids=".".join)
def test_types(gpu, names):
    a, b, d = (TYPES[name] for name in names[:3])
    model = Product("wgmma", 90, a, b, d, d, *names[3:])
    signs = (-1, 1) if isinstance(a, Float) else (1, 1)
    check(gpu, model, 8, None, Layout(64), style="moderate", signs=signs)
    check(gpu, model, 16, Layout(128, advance=32), Layout(), style="extreme", signs=signs[::-1])


@pytest.mark.parametrize("swizzle", SWIZZLES)
@pytest.mark.parametrize("transposes", list(product((False, True), repeat=2)), ids=str)
def test_layouts(gpu, swizzle, transposes):
    """72 columns reach past one repeat of each pattern."""
    skew = 128 * (swizzle > 0)
    a_layout = Layout(swizzle, transposes[0], skew=5 * skew)
    b_layout = Layout(swizzle, transposes[1], advance=0 if transposes[1] else max(swizzle - 32, 0))
    check(
        gpu,
        Product("wgmma", 90, F16, F16, F32, F32),
        72 if transposes == (True, True) else 16,
        a_layout,
        b_layout,
    )


@pytest.mark.parametrize(
    "options", [{"signs": (-1, -1)}, {"keeps": False}, {"is_static": True}, {"groups": 2}], ids=str
)
def test_options(gpu, options):
    check(gpu, Product("wgmma", 90, BF16, BF16, F32, F32), 8, Layout(32), Layout(128), **options)


def test_the_widest_product(gpu):
    check(gpu, Product("wgmma", 90, F16, F16, F32, F32), 256, None, Layout(128, is_transposed=True))
