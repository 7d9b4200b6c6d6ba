"""A Triton kernel that unpacks AWQ's weights, against a spec of them."""

import functools

import torch
import triton
import triton.language as tl
from torch_crossref import check

PACKED = {"format": "uint4", "order": "awq"}
SPEC = {
    "args": {
        "qweight": {
            "sizes": ["k", "n / 8"],
            "dtype": "int32",
            "packed": PACKED | {"scales": "scales", "zeros": "qzeros"},
        },
        "scales": ["k / 32", "n"],
        "qzeros": {"sizes": ["k / 32", "n / 8"], "dtype": "int32", "packed": PACKED},
    },
    "accepts": "contiguous",
    "reference": "dequantize(qweight)",
}


@triton.jit
def unpack_groups(qweight, scales, qzeros, out, n, interleaves):
    group = tl.program_id(0)
    row = group * 32 + tl.arange(0, 32)[:, None]
    column = tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]
    shift = 4 * tl.where(interleaves > 0, column % 8 // 2 + column % 2 * 4, column % 8)
    codes = tl.load(qweight + row * (n // 8) + column // 8, column < n) >> shift & 15
    zeros = tl.load(qzeros + group * (n // 8) + column // 8, column < n) >> shift & 15
    tl.store(
        out + row * n + column, (codes - zeros) * tl.load(scales + group * n + column, column < n), column < n
    )


def awq_weights(qweight, scales, qzeros, *, interleaves=2):
    out = scales.new_empty(len(qweight), scales.shape[1])
    unpack_groups[len(scales), triton.cdiv(out.shape[1], 32)](
        qweight, scales, qzeros, out, out.shape[1], interleaves
    )
    return out


def test_a_dequantising_kernel_passes_only_with_the_right_order_of_nibbles():
    samples = ["layout/usual/contiguous", "structure/*:small", "structure/*:every_code"]
    options = {"spec": SPEC, "backend": "simcuda", "dtypes": torch.float16, "samples": samples}
    assert check(awq_weights, **options).data["summary"]["pass"] == 3
    report = check(functools.partial(awq_weights, interleaves=-1), **options, raises=False)
    assert {failure["check"] for each in report.data["results"] for failure in each["failures"]} >= {
        "element"
    }
