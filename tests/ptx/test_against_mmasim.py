"""The tests' model of tensor cores against mmasim, which its authors checked on cards. It needs no device."""

import random

import pytest
from tensor_cores import STYLES, TYPES, Product, width
from values import accepts, show

CARDS = {80: "Ampere", 89: "Ada Lovelace", 90: "Hopper"}
SHAPES = ["8.f16.f16.f32", "8.f16.f16.f16", "16.f16.f16.f32", "16.f16.f16.f16", "8.bf16.bf16.f32"]
SHAPES += ["16.bf16.bf16.f32", "4.tf32.tf32.f32", "8.tf32.tf32.f32"]
FLOAT8 = ["32.e4m3.e4m3.f32", "32.e5m2.e4m3.f32", "32.e4m3.e5m2.f16", "32.e5m2.e5m2.f16"]
FORMS = [("mma", number, shape) for number in CARDS for shape in SHAPES]
FORMS += [("mma", 89, shape) for shape in (*FLOAT8, "16.e4m3.e5m2.f32")] + [("mma", 90, "16.f64.f64.f64")]
FORMS += [("wgmma", 90, shape) for shape in (*FLOAT8, *SHAPES[2:4], SHAPES[5], SHAPES[7])]


@pytest.mark.parametrize(("opcode", "architecture", "form"), FORMS)
def test_the_two_models_agree(depth, opcode, architecture, form):
    mmasim = pytest.importorskip("mmasim.nv_ptx")
    torch = pytest.importorskip("torch")
    k, a, b, d = form.split(".")
    model = Product(opcode, architecture, *(TYPES[name] for name in (a, b, d, d)))
    if opcode == "mma":
        theirs = mmasim.MMA(CARDS[architecture], f"m16n8k{k}.{d}.{a}.{b}.{d}")
    else:
        theirs = mmasim.WGMMA(CARDS[architecture], f"m64n8k{k}.{d}.{a}.{b}")
    unsigned = {8: torch.uint8, 16: torch.uint16, 32: torch.uint32, 64: torch.uint64}
    generator = random.Random(form)
    for style in STYLES * depth:
        problem = model.draw(generator, 16, 8, int(k), style)
        rows, columns, sums = (
            torch.tensor(lines, dtype=unsigned[width(type)]).view(dtype)
            for lines, type, dtype in zip(
                problem, (model.a, model.b, model.c), (theirs.a_type, theirs.b_type, theirs.c_type)
            )
        )
        results = theirs(rows, columns.T, sums).contiguous().view(unsigned[model.d.bits]).tolist()
        for line, own in zip(results, model.multiply(*problem), strict=True):
            for result, expected in zip(line, own, strict=True):
                assert accepts(expected, result), f"{style}: mmasim gives {result:#x}, not {show(expected)}"
