"""Kernels that are like `_scaled_mm` or `_grouped_mm`, and references that call those."""

import functools

import pytest
import torch
import torch.nn.functional as F
from programs import failed_checks
from torch_crossref import InputError, check

E4M3 = torch.float8_e4m3fn


def unswizzled(scales, rows, blocks):
    """Undoes the layout of cuBLAS, in which a tile of 128 rows by 4 blocks is stored as 32 by 4 by 4."""
    down, across = -(-rows // 128), -(-blocks // 4)
    tiles = scales.view(down, across, 32, 4, 4).permute(0, 3, 2, 1, 4)
    return tiles.reshape(down * 128, across * 4)[:rows, :blocks]


def by_blocks(scales, rows, k, fault):
    """The scale of each row for each 32 terms."""
    steps = -(-k // 32)
    if scales.dtype == torch.float8_e8m0fnu:
        scales = scales.float().contiguous()
        if fault == "transposed_scale":
            return scales.view(-1, -(-steps // 4) * 4)[:rows, :steps]
        scales = unswizzled(scales, rows, steps)
    elif scales.numel() == 1:
        return scales.reshape(1, 1).expand(rows, steps)
    else:
        if fault == "transposed_scale":
            scales = scales.t().reshape(scales.shape) if scales.shape[1] > 1 else scales.flip(0)
        scales = scales if len(scales) == rows else scales.repeat_interleave(128, 0)[:rows]
        scales = (
            scales.expand(-1, steps) if scales.shape[1] == 1 else scales.repeat_interleave(4, 1)[:, :steps]
        )
    if fault == "wrong_scale_block" and steps > 4:
        scales = torch.cat([scales[:, :-1], scales[:, -5:-4]], 1)
    return scales


def scaled_mm(a, b, scale_a, scale_b, bias=None, out_dtype=None, *, fault=None):
    """Scales each tile's sum, as kernels for tensor cores do."""
    (m, k), n = a.shape, b.shape[1]
    if 0 in (m, n, k):
        return torch.zeros(m, n, dtype=out_dtype or a.dtype)
    left = by_blocks(scale_a, m, k, fault)
    right = by_blocks(scale_b.t(), n, k, None).t()
    tiles = [F.pad(each.float(), (0, -k % 32)).unflatten(1, (-1, 32)).transpose(0, 1) for each in (a, b.t())]
    sums = (tiles[0] @ tiles[1].mT) * left.t()[:, :, None] * right[:, None, :]
    if fault == "dropped_tile" and k > 1024:
        sums = sums[:-1]
    total = functools.reduce(torch.add, sums.half()) if fault == "half_accumulator" else sums.sum(0)
    return (total.float() + (0 if bias is None else bias.float())).to(out_dtype or a.dtype).contiguous()


def faulty(kernel, fault):
    return functools.partial(kernel, fault=fault)


def test_a_sound_kernel_passes_with_every_kind_of_scales():
    report = check(scaled_mm, like="aten::_scaled_mm", dtypes=E4M3)
    assert report.data["summary"]["pass"] > 300


@pytest.mark.parametrize(
    ("scales", "fault"),
    [
        ("per_tensor", "dropped_tile"),
        ("per_tensor", "half_accumulator"),
        ("per_row", "transposed_scale"),
        ("1x128_128x128", "wrong_scale_block"),
        ("1x128_128x128", "transposed_scale"),
        ("1x128_1x128", "dropped_tile"),
        ("128x128_1x128", "transposed_scale"),
        ("mxfp8", "wrong_scale_block"),
        ("mxfp8", "transposed_scale"),
    ],
)
def test_a_faulty_scaled_product_fails(scales, fault):
    like = f"aten::_scaled_mm(scales={scales})"
    samples = ["size/scales=*", "long_sum/*", "positive/*"]
    report = check(faulty(scaled_mm, fault), like=like, dtypes=E4M3, samples=samples, raises=False)
    assert failed_checks(report.data["results"]) & {"element", "rmse"}
    assert "error" not in failed_checks(report.data["results"])


def half_sums(a, b, scale_a, scale_b):
    """It rounds the scaled sum to float16, which shows only where that underflows or overflows."""
    return scaled_mm(a, b, scale_a, scale_b, out_dtype=torch.float16).bfloat16()


def samples_of(report, status=None):
    return {row["sample"] for row in report.data["results"] if status in (None, row["status"])}


def test_the_usual_layout_is_neither_blamed_nor_a_way_to_hide_a_fault():
    options = {"like": "aten::_scaled_mm(scales=1x128_128x128)", "dtypes": E4M3, "raises": False}
    usual = check(half_sums, **options)
    assert not usual.passed
    assert "accepts=" not in str(usual)
    assert "is not contiguous" not in str(usual)
    wrong = {name for name in samples_of(usual, "fail") if not name.startswith(("layout/", "mix/"))}
    assert wrong
    for accepts in ("last_dim_contiguous", "contiguous", "aligned"):
        assert wrong <= samples_of(check(half_sums, accepts=accepts, **options), "fail")


def test_a_kernel_that_misreads_the_usual_layout_is_told_so_and_passes_without_it():
    def dense(a, b, scale_a, scale_b):
        b = b.as_strided(b.shape, (b.shape[1], 1)) if b.t().is_contiguous() else b
        return scaled_mm(a, b, scale_a, scale_b, out_dtype=torch.bfloat16)

    options = {"like": "aten::_scaled_mm(scales=per_row)", "dtypes": E4M3}
    assert 'add `accepts="contiguous"`' in str(check(dense, **options, raises=False))
    assert any(
        name.startswith("long_sum/")
        for name in samples_of(check(dense, accepts="contiguous", **options), "pass")
    )


def test_a_kernel_that_refuses_all_that_it_claims_to_accept_does_not_pass():
    def by_columns(a, b, scale_a, scale_b):
        if b.numel() > 0 and b.stride(0) != 1:
            raise RuntimeError("b must be column-major")
        return scaled_mm(a, b, scale_a, scale_b, out_dtype=torch.bfloat16)

    options = {"like": "aten::_scaled_mm(scales=per_row)", "dtypes": E4M3, "raises": False}
    assert check(by_columns, **options).passed
    report = check(by_columns, accepts="contiguous", **options)
    assert not report.passed
    assert "raised on every sample of values" in str(report)


def test_a_reference_in_another_dtype_is_told_how_to_end():
    def kernel(a, b, dtype=torch.float32):
        return (a.float() @ b.float().t()).to(dtype).bfloat16()

    def reference(a, b):
        return a.float() @ b.float().t()

    example = (torch.randn(5, 64).to(E4M3), torch.randn(48, 64).to(E4M3))
    options = {"example": example, "samples": ["example/*", "size/*"], "raises": False}
    assert "end the reference with `.to(torch.bfloat16)`" in str(
        check(lambda a, b: kernel(a, b), reference, **options)
    )

    def advised(a, b):
        return reference(a, b).to(torch.bfloat16)

    assert check(lambda a, b: kernel(a, b), advised, **options).passed
    # The expected values are not rounded, so even a correctly rounded result has an error.
    assert any(
        row.get("rmse") for row in check(lambda a, b: kernel(a, b), advised, **options).data["results"]
    )
    assert not check(lambda a, b: kernel(a, b, E4M3), advised, **options).passed


def test_a_kernel_for_one_kind_of_scales_and_one_dtype_says_so():
    def by_rows(a, b, a_scales, b_scales):
        return (a.float() @ b.float() * a_scales * b_scales).half()

    report = check(by_rows, like="aten::_scaled_mm(scales=per_row, out_dtype=float16)")
    assert report.data["summary"]["pass"] > 80
    with pytest.raises(InputError, match="expected one of scales=per_tensor, scales=per_row"):
        check(by_rows, like="aten::_scaled_mm(scales=rows)")


def test_a_reference_may_call_scaled_mm_with_scales_that_the_cpu_lacks():
    def reference(a, w, a_s, w_s):
        return torch._scaled_mm(a, w.t(), a_s, w_s.t(), out_dtype=torch.bfloat16)

    def kernel(a, w, a_s, w_s, *, fault=None):
        return scaled_mm(a, w.t(), a_s, w_s.t(), out_dtype=torch.bfloat16, fault=fault)

    example = (
        torch.randn(5, 384).to(E4M3),
        torch.randn(48, 384).to(E4M3),
        torch.rand(5, 3),
        torch.rand(1, 3),
    )
    options = {"example": example, "samples": ["example/*", "size/*", "huge/usual/*"]}
    assert check(kernel, reference, **options).data["summary"]["pass"] > 20
    assert not check(faulty(kernel, "wrong_scale_block"), reference, **options, raises=False).passed


def grouped_mm(a, b, offs=None, *, fault=None):
    """It leaves zeros past the last group."""
    if offs is None:
        return (a.float() @ b.float()).to(a.dtype)
    if a.dim() == 3:
        return grouped_mm(b.t(), a.mT, offs, fault=fault).t().contiguous()
    ends = offs.tolist()
    if fault == "rounded_boundary":
        ends = [end // 8 * 8 for end in ends[:-1]] + ends[-1:]
    spans = [slice(start, end) for start, end in zip([0, *ends], ends)]
    if fault == "skips_empty_groups":
        spans = [span for span in spans if span.stop > span.start]
    depth = a.shape[1] // 32 * 32 if fault == "dropped_tile" and a.shape[1] > 1024 else None
    x, w = a.float(), b.float()
    if b.dim() == 2:
        return torch.stack([x[:, span] @ w[span] for span in spans]).to(a.dtype)
    parts = [x[span, :depth] @ w[group, :depth] for group, span in enumerate(spans)]
    return torch.cat([*parts, x.new_zeros(len(x) - ends[-1], w.shape[2])]).to(a.dtype)


def test_a_sound_grouped_product_passes_with_its_gradients():
    report = check(grouped_mm, like="aten::_grouped_mm", dtypes=torch.bfloat16)
    assert report.data["summary"]["pass"] > 300


@pytest.mark.parametrize(
    ("ranks", "fault"),
    [
        ("2x3", "rounded_boundary"),
        ("2x3", "skips_empty_groups"),
        ("2x3", "dropped_tile"),
        ("2x2", "rounded_boundary"),
        ("3x2", "rounded_boundary"),
    ],
)
def test_a_faulty_grouped_product_fails(ranks, fault):
    like = f"aten::_grouped_mm(ranks={ranks})"
    options = {"dtypes": torch.bfloat16, "samples": ["structure/*", "long_sum/*"], "raises": False}
    report = check(faulty(grouped_mm, fault), like=like, **options)
    assert "element" in failed_checks(report.data["results"])


def test_contiguous_groups_keep_their_unaligned_samples_and_gain_no_twins():
    options = {"dtypes": torch.bfloat16, "samples": "structure/*", "accepts": "contiguous"}
    names = samples_of(check(grouped_mm, like="aten::_grouped_mm(ranks=2x2)", **options), "pass")
    assert any(name.endswith("/across_tiles") for name in names)
    assert any(name.endswith("past_last_offset/unaligned") for name in names)
    assert not any(name.endswith("/transposed") for name in names)


def test_a_reference_may_call_grouped_mm():
    def experts(x, w, offs, product=torch._grouped_mm):
        return product(x, w.mT, offs).relu()

    example = (torch.randn(40, 16), torch.randn(3, 24, 16), torch.tensor([8, 32, 40], dtype=torch.int32))
    options = {"example": example, "dtypes": torch.bfloat16, "samples": ["example/*", "structure/*"]}
    report = check(lambda x, w, offs: experts(x, w, offs, grouped_mm), experts, **options)
    assert report.data["summary"]["pass"] > 8
    wrong = faulty(grouped_mm, "rounded_boundary")
    assert not check(lambda x, w, offs: experts(x, w, offs, wrong), experts, **options, raises=False).passed


def summed_in(accumulator, a, b):
    tiles = zip(a.float().split(128, 1), b.float().split(128), strict=True)
    total = torch.zeros(len(a), b.shape[1])
    for left, right in tiles:
        total = (total + left @ right).to(accumulator).float()
    return total.bfloat16()


@pytest.mark.parametrize("accumulator", [torch.float32, torch.float16, torch.bfloat16])
def test_a_bfloat16_result_hides_no_half_accumulator(accumulator):
    def scaled(a, b, scale_a, scale_b):
        return summed_in(accumulator, a.float() * scale_a * scale_b, b)

    options = {"samples": "positive/*large_head", "raises": False}
    example = (torch.randn(5, 40).bfloat16(), torch.randn(40, 9).bfloat16())
    for report in (
        check(scaled, like="aten::_scaled_mm(scales=per_tensor)", dtypes=E4M3, **options),
        check(
            lambda a, b: summed_in(accumulator, a, b), torch.mm, example=example, dtypes="bfloat16", **options
        ),
    ):
        assert report.summary["pass" if accumulator == torch.float32 else "fail"] == 1, str(report)
