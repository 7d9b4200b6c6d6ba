"""What a Python caller reads, when a kernel fails or too little is checked."""

import os
import re
import time

import pytest
import torch
import torch.nn.functional as F
from torch_crossref import CheckFailed, InputError, check

ONE_WORKER = {"args": ["-j1"]}


def silu(x):
    return F.silu(x)


def test_one_fault_fits_a_screen_and_its_advice_works():
    def kernel(x):
        return F.silu(x if x.is_contiguous() else x * 1.5)

    with pytest.raises(CheckFailed) as caught:
        check(kernel, silu, dtypes=["float32", "bfloat16"], **ONE_WORKER)
    message = str(caught.value)
    assert len(message.splitlines()) <= 25 and " --" not in message
    assert re.search(r'fails only when `x` is not contiguous \(.*add `accepts="contiguous"`', message)
    report = check(kernel, silu, dtypes="float32", accepts="contiguous", **ONE_WORKER)
    assert "Not covered: inputs that are not contiguous" in str(report)
    assert "plain function" not in str(report) and "meta" not in str(report)


def test_a_kernel_that_fails_only_on_empty_input_is_told_how_to_leave_it_out():
    def kernel(x):
        return F.silu(x) if x.numel() else x.new_zeros(1)

    options = {"reference": silu, "dtypes": "float32", **ONE_WORKER}
    assert 'add `accepts="nonempty"`' in str(check(kernel, raises=False, **options))
    assert "Not covered: inputs that are empty" in str(check(kernel, accepts="nonempty", **options))


def test_a_hang_names_the_keyword_that_allows_more_time():
    report = check(
        lambda x: time.sleep(60), silu, samples="size/rows=2", dtypes="float32", timeout=0.5, raises=False
    )
    assert "no result after 0.5 s (timeout=) in the kernel" in str(report)


def test_a_kernel_that_refuses_nearly_everything_does_not_pass():
    def kernel(x):
        if x.dtype == torch.bfloat16 or x.shape[-1] > 1:
            raise RuntimeError("x must be contiguous")
        return F.silu(x)

    with pytest.raises(CheckFailed, match="bfloat16 was named, but no case of it was checked") as caught:
        check(kernel, silu, dtypes=["float32", "bfloat16"], refuses="must be contiguous", **ONE_WORKER)
    assert caught.value.report.status == 2
    assert {"dtype", "most"} <= {gap["kind"] for gap in caught.value.report.gaps}


def test_errors_name_keywords():
    with pytest.raises(InputError, match="^dtypes: unknown dtype"):
        check("aten::silu", dtypes="flaot32")
    with pytest.raises(CheckFailed, match='no sample matches samples="specail'):
        check("aten::silu", dtypes="float32", samples=["size/scalar", "specail*"])


def test_a_kernel_that_keeps_crashing_is_cut_short():
    report = check(lambda x: os._exit(3), silu, dtypes="float32", raises=False, **ONE_WORKER)
    assert report.status == 1 and report.summary["fail"] == 8
    assert {row["skip_kind"] for row in report.results if row["status"] == "skip"} == {"not_run"}
