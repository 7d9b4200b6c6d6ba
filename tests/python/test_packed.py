"""Tensors of 4-bit codes, in specs and in examples. The kernels here unpack with shifts, as real ones do."""

import functools
import json
import re

import jsonschema
import pytest
import torch
from programs import ROOT, failed_checks
from torch_crossref import InputError, check, dequantize, pack

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
QUICK = {"dtypes": torch.float16, "samples": ["layout/usual/contiguous", "structure/*"]}


def nibbles(words, shifts):
    return ((words.long()[..., None] >> torch.tensor(shifts)) & 15).flatten(-2)


def spread(scales, block, dim, fault):
    if fault == "wrong_scale_block":
        scales = scales.index_select(
            dim, torch.arange(scales.shape[dim]).clamp(max=max(scales.shape[dim] - 2, 0))
        )
    return scales.repeat_interleave(block, dim)


def awq(x, qweight, scales, qzeros, *, fault=None):
    shifts = range(0, 32, 4) if fault == "swapped_nibbles" else [0, 16, 4, 20, 8, 24, 12, 28]
    codes = nibbles(qweight, shifts) - nibbles(qzeros, shifts).repeat_interleave(64, 0)
    return x @ (codes.to(x.dtype) * spread(scales, 64, 0, fault))


def gptq(x, qweight, scales, qzeros, *, fault=None):
    zeros = nibbles(qzeros, range(0, 32, 4)) + (fault != "no_offset")
    codes = nibbles(qweight.t(), range(0, 32, 4)).t() - zeros.repeat_interleave(32, 0)
    return x @ (codes.to(x.dtype) * spread(scales, 32, 0, fault))


def int4(x, w, scales, *, fault=None):
    codes = nibbles(w, [0, 4] if fault == "swapped_nibbles" else [4, 0])
    codes = torch.where(codes > (8 if fault == "sign_extension" else 7), codes - 16, codes)
    return x @ (codes.to(x.dtype) * spread(scales, 32, 1, fault)).t()


def float4(w, fault):
    return E2M1[nibbles(w.view(torch.uint8), [4, 0] if fault == "swapped_nibbles" else [0, 4])]


def mxfp4(x, w, scales, *, fault=None):
    powers = (scales.view(torch.uint8).int() << 23).view(torch.float32)
    return x @ (float4(w, fault) * spread(powers, 32, 1, fault)).to(x.dtype).t()


def nvfp4(x, w, scales, alpha, *, fault=None):
    weights = float4(w, fault) * spread(scales.view(torch.float8_e4m3fn).float(), 16, 1, fault)
    return x @ (weights * (1 if fault == "no_global_scale" else alpha)).to(x.dtype).t()


def linear(packed, block, words="uint8", **others):
    args = {
        "x": ["m", "k"],
        "w": {"sizes": ["n", "k // 2"], "dtype": words, "packed": packed | {"scales": "scales"}},
    }
    args["scales"] = {"sizes": ["n", f"k / {block}"], **others.pop("scales", {})}
    return {"args": args | others, "reference": "x @ dequantize(w).t()"}


GPTQ = {
    "args": {
        "x": ["m", "k"],
        "qweight": {
            "sizes": ["k / 8", "n"],
            "dtype": "int32",
            "packed": {"format": "uint4", "dim": 0, "scales": "scales", "zeros": "qzeros", "offset": 1},
        },
        "scales": ["k / 32", "n"],
        "qzeros": {"sizes": ["k / 32", "n / 8"], "dtype": "int32", "packed": "uint4"},
    },
    "reference": "x @ dequantize(qweight)",
}
AWQ = json.loads(re.search(r"```json\n(\{[^`]*awq[^`]*)```", (ROOT / "docs/packed.md").read_text())[1])
AWQ = json.loads(json.dumps(AWQ).replace("128", "64"))
NVFP4 = {"format": "nvfp4", "global_scale": "alpha"}
KERNELS = {
    "awq": (awq, AWQ, ["swapped_nibbles", "wrong_scale_block"]),
    "gptq": (gptq, GPTQ, ["no_offset"]),
    "int4": (
        int4,
        linear({"format": "int4", "order": "high_first"}, 32),
        ["swapped_nibbles", "sign_extension"],
    ),
    "mxfp4": (
        mxfp4,
        linear({"format": "mxfp4"}, 32, "float4_e2m1fn_x2"),
        ["swapped_nibbles", "wrong_scale_block"],
    ),
    "mxfp4_bytes": (mxfp4, linear({"format": "mxfp4"}, 32, scales={"dtype": "uint8"}), ["wrong_scale_block"]),
    "nvfp4": (nvfp4, linear(NVFP4, 16, alpha=[]), ["no_global_scale", "wrong_scale_block"]),
    "nvfp4_bytes": (nvfp4, linear(NVFP4, 16, alpha=[1], scales={"dtype": "uint8"}), ["no_global_scale"]),
}


def fails_on_values(kernel, fault, *args, **options):
    report = check(functools.partial(kernel, fault=fault), *args, **options, raises=False)
    return "element" in failed_checks(report.data["results"])


@pytest.mark.parametrize("name", KERNELS)
def test_a_dequantising_product_passes_and_each_fault_fails(name):
    kernel, spec, faults = KERNELS[name]
    jsonschema.validate({"format": 1, **spec}, json.loads((ROOT / "schemas/spec.schema.json").read_text()))
    summary = check(kernel, spec=spec, **QUICK).data["summary"]
    assert summary["pass"] > 8 and summary["skip"] == 0
    for fault in faults:
        assert fails_on_values(
            kernel, fault, spec=spec, dtypes=torch.bfloat16, samples="layout/usual/contiguous"
        )


def test_sizes_are_whole_blocks_and_neighbouring_scales_differ():
    def observed(x, w, scales):
        assert x.shape[1] == 2 * w.shape[1] == 32 * scales.shape[1]
        exponents = scales.view(torch.uint8).int()
        assert exponents.diff(dim=0).all() and exponents.diff(dim=1).all()
        assert w.numel() < 256 or len(float4(w, None).view(torch.int32).unique()) == 16
        return mxfp4(x, w, scales)

    report = check(observed, spec=KERNELS["mxfp4"][1], dtypes=torch.float16, samples="size/*")
    assert report.data["summary"]["pass"] > 25 and report.data["summary"]["skip"] == 0


def test_swizzled_scales_keep_rows_to_whole_blocks():
    def kernel(x, w, scales, alpha):
        tiles = scales.reshape(-1, scales.shape[1] // 4, 32, 4, 4).permute(0, 3, 2, 1, 4)
        return nvfp4(x, w, tiles.reshape(scales.shape)[: len(w), : w.shape[1] // 8], 1 / alpha)

    packed = {"format": "nvfp4", "swizzled": True, "inverse_global_scale": "alpha"}
    spec = linear(packed, 16, alpha=[], scales={"sizes": ["ceildiv(n, 128) * 128", "ceildiv(k, 64) * 4"]})
    report = check(kernel, spec=spec, dtypes=torch.float16, samples=["size/k=*", "size/n=129"])
    assert report.data["summary"]["pass"] > 10


def test_a_failing_case_with_pytorchs_packed_dtypes_is_stored_and_replayed(tmp_path):
    example = (
        torch.randn(3, 256),
        pack(torch.randn(40, 256) * 3, "mxfp4", dtype=torch.float4_e2m1fn_x2),
        torch.randint(120, 128, (40, 8), dtype=torch.uint8).view(torch.float8_e8m0fnu),
    )
    spec = KERNELS["mxfp4"][1]
    assert fails_on_values(mxfp4, "swapped_nibbles", spec=spec, example=example, samples="example/*")
    stored = next((tmp_path / "failures").rglob("*.json*"))
    assert "float4_e2m1fn_x2" in stored.read_text()
    assert check(mxfp4, spec=spec, cases=stored).data["summary"]["pass"] > 0
    assert fails_on_values(mxfp4, "swapped_nibbles", spec=spec, cases=stored)


def test_an_example_needs_no_spec():
    w = torch.randint(256, (24, 48), dtype=torch.uint8)
    example = (torch.randn(5, 96), w, torch.rand(24, 6).to(torch.float8_e4m3fn), torch.tensor(0.01))

    def reference(x, w, scales, alpha):
        return x @ dequantize(w, "nvfp4", scales, global_scale=alpha).t()

    report = check(nvfp4, reference, example=example, **QUICK)
    assert re.search(r"x\[s\d, 16 \* s\d\]", report.text) and report.data["summary"]["pass"] > 8
    assert fails_on_values(nvfp4, "wrong_scale_block", reference, example=example, **QUICK)


def test_a_reference_may_unpack_by_itself():
    w, scales = (
        torch.randint(*ends, (24, n), dtype=torch.uint8) for ends, n in [((0, 256), 48), ((120, 127), 3)]
    )

    def reference(x, w, scales):
        return (
            x @ (float4(w, None) * torch.exp2(scales.float() - 127).repeat_interleave(32, 1)).to(x.dtype).t()
        )

    options = {"example": (torch.randn(5, 96), w, scales), "dtypes": torch.float16}
    assert check(mxfp4, reference, **options, samples=["*/usual", "range/*"]).data["summary"]["pass"] > 20
    assert fails_on_values(mxfp4, "swapped_nibbles", reference, **options, samples="layout/usual/contiguous")


def quantise(x, *, fault=None):
    """To MXFP4. It multiplies by a reciprocal, breaks ties downwards, and gives no negative zero."""
    blocks = x.float().unflatten(-1, (-1, 32))
    exponents = (blocks.abs().amax(-1, keepdim=True).clamp(min=2**-100).view(torch.int32) >> 23) - 2
    scaled = (blocks * torch.exp2(127.0 - exponents)).flatten(-2)
    edges = E2M1[1:8] if fault == "truncates" else (E2M1[:7] + E2M1[1:8]) / 2
    codes = torch.bucketize(scaled.abs().contiguous(), edges, right=fault == "truncates")
    codes = (codes + 8 * ((scaled < 0) & (codes > 0))).to(torch.uint8)
    low, high = (
        (codes[..., 1::2], codes[..., ::2])
        if fault == "swapped_nibbles"
        else (codes[..., ::2], codes[..., 1::2])
    )
    return low | high << 4, (exponents[..., 0] + (fault == "wrong_scale")).to(torch.uint8).view(
        torch.float8_e8m0fnu
    )


def test_a_quantisers_codes_are_compared_one_by_one():
    spec = {
        "sizes": {"k": {"multiple_of": 32}},
        "args": {"x": {"sizes": ["m", "k"], "finite": True}},
        "returns": [{"packed": "mxfp4"}, {"dtype": "float8_e8m0fnu"}],
        "reference": [
            "blocks = x.unflatten(-1, (-1, 32))",
            "scales = exp2(floor(log2(blocks.abs().amax(-1, keepdim=True).clamp(min=2.0 ** -100))) - 2)",
            "return (blocks / scales).flatten(-2), scales.squeeze(-1)",
        ],
    }
    options = {"spec": spec, "dtypes": torch.bfloat16}
    assert check(quantise, **options, samples="*/usual*").data["summary"]["pass"] > 20
    for fault in ("swapped_nibbles", "truncates", "wrong_scale"):
        assert fails_on_values(quantise, fault, **options, samples="layout/usual/contiguous")


def test_codes_have_their_published_values_and_places():
    words = torch.tensor([0x76543210, -0x01234568], dtype=torch.int32)
    assert dequantize(words, "uint4").tolist() == list(range(16))
    assert dequantize(words, "int4").tolist() == [*range(8), *range(-8, 0)]
    assert dequantize(words[:1], "uint4", order="awq").tolist() == [0, 4, 1, 5, 2, 6, 3, 7]
    assert torch.equal(dequantize(words, "nvfp4").view(torch.int32), E2M1.view(torch.int32))
    assert torch.equal(pack(E2M1, "mxfp4", dtype=torch.int32), words)
    ties = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -100])
    assert dequantize(pack(ties, "mxfp4"), "mxfp4").tolist() == [0, 1, 1, 2, 2, 4, 4, -6]
    ones = pack(torch.ones(130, 80), "nvfp4")
    places = dequantize(ones, "nvfp4", torch.arange(2048.0), swizzled=True)
    assert [places[at].item() for at in [(0, 16), (1, 0), (32, 0), (0, 64), (128, 0)]] == [
        1,
        16,
        4,
        512,
        1024,
    ]
    with pytest.raises(
        InputError, match=r"need one scale for each 16 along dimension 1, got sizes \[130, 4\]"
    ):
        dequantize(ones, "nvfp4", torch.ones(130, 4))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"uint4", "dim"', '"uint5", "dim"', "args.qweight.packed.format: unknown format 'uint5'"),
        ('"dim": 0', '"dim": 2', "args.qweight.packed.dim: "),
        (
            '"int32", "packed": {',
            '"half", "packed": {',
            "args.qweight.packed: packed codes need an integer dtype",
        ),
        (
            '"scales": "scales"',
            '"scales": "scale"',
            "args.qweight.packed.scales: unknown other tensor 'scale'",
        ),
        ('"uint4", "dim"', '"mxfp4", "dim"', "args.qweight.packed.zeros: only int4 and uint4 have this"),
        ('"k / 32", "n"]', '"n", "k / 32"]', "args.qweight.packed.zeros: it holds zero points of sizes"),
        (
            '"zeros": "qzeros", "offset": 1}}, "scales": ["k / 32", "n"]',
            '"offset": 8}}, "scales": ["n", "k / 32"]',
            "args.qweight.packed.scales: sizes .* do not split values",
        ),
        ('"zeros": "qzeros"', '"zeros": ""', "args.qweight.packed.zeros: expected the name of an argument"),
        (', "packed": "uint4"', "", 'args.qweight.packed.zeros: .* Is it "packed" too'),
        (
            "(qweight)",
            "(qweight[0])",
            "reference: expected dequantize.NAME. with the name of a packed argument",
        ),
    ],
)
def test_a_bad_description_names_its_file_place_and_cause(old, new, message, tmp_path):
    (tmp_path / "gptq.json").write_text(json.dumps({"format": 1, **GPTQ}).replace(old, new))
    with pytest.raises(InputError, match=f"gptq.json: {message}"):
        check(gptq, spec="gptq.json")


@pytest.mark.parametrize("accumulator", [torch.float32, torch.float16])
def test_a_half_accumulator_fails_beside_packed_weights(accumulator):
    def kernel(x, w, s):
        weights = (nibbles(w.t(), range(0, 32, 4)).t() - 8) * s.float().repeat_interleave(128, 0)
        total = torch.zeros(len(x), w.shape[1])
        for left, right in zip(x.float().split(128, 1), weights.split(128), strict=True):
            total = (total + left @ right).to(accumulator).float()
        return total.half()

    packed = {"format": "uint4", "dim": 0, "offset": 8, "scales": "s"}
    weights = {"sizes": ["k / 8", "n"], "dtype": "int32", "packed": packed}
    args = {"x": ["m", "k"], "w": weights, "s": ["k / 128", "n"]}
    spec = {"format": 1, "dtypes": ["float16"], "args": args, "reference": "x @ dequantize(w)"}
    report = check(kernel, spec=spec, samples="positive/*large_head", raises=False)
    assert report.summary["pass" if accumulator == torch.float32 else "fail"] == 1, str(report)
