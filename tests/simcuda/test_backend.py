"""`check()` on CUDA tensors, which uses the backend simcuda here."""

import json
import re
from functools import partial
from pathlib import Path

import backend_kernels
import pytest
import torch
from backend_kernels import (
    on_default_stream,
    on_own_stream,
    square,
    synchronising,
    with_backward,
    with_whole_backward,
)
from children import place_of
from torch_crossref import InputError, check


def verdict(kernel, reference=torch.square, example=None, **options):
    """Of the example, and of the few samples that `samples` names."""
    example = example or (torch.randn(5, 37, device="cuda"),)
    options = {"dtypes": "float32", "samples": "example*", "isolate": False, "raises": False, **options}
    return check(kernel, lambda x, *_: reference(x), example=example, **options)


def failures(report, name):
    return "\n".join(
        each["message"] for row in report.failures for each in row["failures"] if each["check"] == name
    )


def line_of(marker):
    return place_of(marker, backend_kernels.__file__)


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [(square(), "bfloat16"), (square("libdevice"), "float32"), (square(blocks=[64, 128]), "float32")],
)
def test_a_sound_kernel_passes_every_check(kernel, dtype):
    report = verdict(kernel, dtypes=dtype, samples="layout/*/contiguous")
    assert report.passed, report
    passed = [row for row in report.results if row["status"] == "pass"]
    assert {row["backend"] for row in passed} == {"simcuda"}
    assert all({"gpu", "memory", "element"} <= set(row["passed"]) for row in passed)


def test_a_deadlock_fails_as_a_hang():
    assert failures(verdict(square("deadlock")), "timeout").startswith("deadlock")


def test_a_race_and_an_overread_fail_at_their_lines():
    race = verdict(square("race"), lambda x: x.square().sum())
    assert "race" in failures(race, "gpu") and line_of("# races") in failures(race, "gpu")
    overread = verdict(square("overread"), samples="layout/*/contiguous")
    assert line_of("# reads too far") in failures(overread, "gpu") and "'x'" in failures(overread, "gpu")
    # The caller's context and the later cases are unharmed.
    assert not any("not run" in row.get("message", "") for row in overread.results)
    assert torch.ones(2, device="cuda").sum().item() == 2


def test_fresh_memory_is_unset_and_poisoned():
    assert "unset" in failures(verdict(square("accumulate")), "gpu")
    assert "never written" in failures(verdict(square("first 64", blocks=[128])), "memory")


def test_the_autotune_configuration_that_fails_is_named():
    message = failures(verdict(square("first 64", blocks=[32, 64, 128])), "memory")
    assert message.startswith("with square_kernel's configuration (BLOCK=128,")


def test_the_backward_pass_is_checked_and_its_faults_count():
    assert "gradient" in verdict(with_backward(square())).results[0]["passed"]
    report = verdict(with_backward(square("overread")))
    assert "gradients: the backward pass fails another check" in str(report)
    message = failures(report, "gpu")
    assert message.startswith("in the backward pass") and line_of("# reads too far") in message
    assert "BLOCK=128" in failures(verdict(with_backward(square("first 64", blocks=[64, 128]))), "gradient")


def test_a_backward_pass_that_runs_out_of_memory_is_skipped():
    report = verdict(with_backward(lambda x: x.new_empty(1 << 45)))
    assert not report.failures and "the device ran out of memory" in str(report)


def test_an_endless_loop_is_a_timeout_and_too_much_work_is_a_skip(monkeypatch):
    assert failures(verdict(square("forever")), "timeout")
    monkeypatch.setenv("CROSSREF_SIM_BUDGET", "50")
    report = verdict(square())
    assert not report.passed and {row["status"] for row in report.results} == {"skip"}


def test_an_example_that_is_too_large_is_no_pass_and_the_advised_budget_runs_it(monkeypatch):
    examples = [(torch.randn(rows, 64, device="cuda"),) for rows in (2, 256)]
    options = {"dtypes": "float32", "samples": "example*", "isolate": False, "raises": False}
    monkeypatch.setenv("CROSSREF_SIM_BUDGET", "3000")
    report = check(square(), torch.square, examples=examples, **options)
    assert not report.passed and report.summary["pass"] > 0 and " GAP " in str(report)
    message = next(gap["message"] for gap in report.gaps if gap["kind"] == "required")
    assert "has 256 blocks" in message and "and 255. No result was checked" in message
    monkeypatch.setenv("CROSSREF_SIM_BUDGET", re.search(r"CROSSREF_SIM_BUDGET=(\w+)", message)[1])
    assert check(square(), torch.square, examples=examples, **options).passed


def test_a_fault_in_the_last_block_of_an_example_that_is_too_large_fails(monkeypatch):
    monkeypatch.setenv("CROSSREF_SIM_BUDGET", "3000")
    report = verdict(square("overread"), example=(torch.randn(256 * 64 - 3, device="cuda"),))
    assert "block (255,0,0)" in failures(report, "gpu")


def test_the_time_of_the_engine_is_not_the_kernels(monkeypatch):
    # It runs in a worker, as by default, and needs far more than its timeout to use up its budget.
    monkeypatch.setenv("CROSSREF_SIM_BUDGET", "5e7")
    report = verdict(square("slow"), isolate=None, timeout=2)
    assert [row["status"] for row in report.results] == ["skip"] and "budget" in str(report)


def test_an_assertion_is_an_error_of_the_op():
    assert "never" in failures(verdict(square("assert")), "error")


def test_values_from_atens_kernels_alone_never_pass():
    report = verdict(lambda x: x * x)
    assert not report.passed and {row["message"] for row in report.results} == {"no kernel was launched"}
    assert not check("aten::relu", backend="simcuda", isolate=False, raises=False).results


@pytest.mark.parametrize(
    "wrap",
    [on_default_stream, partial(on_own_stream, forks=False), partial(on_own_stream, joins=False)],
    ids=["default", "unforked", "unjoined"],
)
def test_a_stream_race_fails_in_either_pass(wrap):
    forward = failures(verdict(wrap(square())), "gpu")
    assert forward.startswith("on a side stream") and "stream race" in forward and "backward" not in forward
    without_gradients = failures(verdict(wrap(square()), args=["--set=gradients=false"]), "gpu")
    assert without_gradients.startswith("on a side stream, stream race")
    backward = failures(verdict(with_whole_backward(wrap)), "gpu")
    assert backward.startswith("on a side stream, in the backward pass, stream race")


def test_a_stream_that_is_forked_and_joined_passes_in_either_pass():
    report = verdict(on_own_stream(square()))
    assert report.passed and "cannot be captured" not in str(report)
    report = verdict(with_whole_backward(on_own_stream))
    assert report.passed and {"gpu", "gradient"} <= set(report.results[0]["passed"])


def test_a_result_may_be_part_of_a_buffer_whose_rest_is_unset():
    def padded(x):
        return x.new_empty(x.numel() + 8)[: x.numel()].view_as(x).copy_(square()(x))

    assert verdict(padded).passed


def test_a_workers_own_copies_are_at_the_call_of_check():
    message = failures(verdict(on_default_stream(square()), isolate=None), "gpu")
    assert "writes it at the call of check()" in message and "<" not in message


def test_an_op_that_cannot_be_captured_passes_and_harms_nothing():
    report = verdict(synchronising, samples="layout/*/contiguous")
    assert report.passed and report.summary["pass"] > 1
    assert "cannot be captured in a graph" in str(report)
    assert torch.randn(3, device="cuda").isfinite().all()


def test_cpu_tensors_may_be_among_the_arguments_and_the_results():
    def kernel(x, lengths):
        return torch.tensor(lengths.numpy().size), square()(x)

    example = (torch.randn(5, 37, device="cuda"), torch.ones(3))
    assert verdict(kernel, lambda x: (torch.tensor(3), x * x), example).passed
    assert verdict(lambda x: (square()(x), torch.ones(2)), lambda x: (x * x, torch.ones(2))).passed


def test_it_runs_on_the_device_of_the_example():
    offset = torch.zeros(1, device="cuda:1")
    assert verdict(lambda x: square()(x + offset), example=(torch.randn(5, 37, device="cuda:1"),)).passed
    assert torch.cuda.current_device() == 0


def test_no_report_presents_it_as_a_gpu():
    formats = [f"--{each}=report.{each}" for each in ("json", "junit", "html", "markdown")]
    report = verdict(square(), args=formats)
    for text in (str(report), *(path.read_text() for path in Path().glob("report.*"))):
        assert "a real GPU, since simcuda runs kernels on the CPU, as an sm_80" in text
    backends = json.loads(Path("report.json").read_text())["env"]["backends"]
    assert backends == {
        "simcuda": {"device": "simulator of sm_80 on the CPU, not a GPU", "simulated_arch": "sm_80"}
    }
    with pytest.raises(InputError, match="its backend is simcuda"):
        verdict(square(), backend="cuda")
