"""What Python sends to libcrossref: keywords, flags, and the specs and cases that stay in memory."""

import json
import tempfile
from pathlib import Path

import pytest
import torch
from torch_crossref import InputError, capture, check

QUICK = {"dtypes": "float32", "raises": False, "args": ["-j1"]}


def double(x):
    return x * 2


def wrong_on_large_input(x):
    return x * 2 + (x.shape == (70, 70))


def saved_case(failure):
    return failure["replay"].split('"')[1]


def test_a_passing_check_writes_no_file(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "no-such-folder")
    report = check(double, double, example=torch.randn(70, 70), samples="example*", **QUICK)
    assert report.passed, report
    assert not list(Path().iterdir())


def test_a_large_example_that_fails_is_saved_with_its_values():
    report = check(wrong_on_large_input, double, example=torch.randn(70, 70), samples="example*", **QUICK)
    path = saved_case(report.failures[0])
    assert Path(json.loads(Path(path).read_text())["args"]["x"]["file"]).parent == Path("failures").absolute()
    assert check(wrong_on_large_input, double, cases=path, raises=False).summary["fail"] == 1
    assert check(wrong_on_large_input, wrong_on_large_input, cases=path).summary["pass"] == 1


def test_a_captured_call_that_fails_outlives_its_capture():
    with capture(ops="aten::neg") as calls:
        torch.randn(70, 70).neg()
    assert check(lambda x: -x, like="aten::neg", cases=calls).summary["pass"] == 1
    assert not list(Path().iterdir())
    path = saved_case(check(lambda x: x + 0, like="aten::neg", cases=calls, raises=False).failures[0])
    del calls
    assert check(lambda x: -x, like="aten::neg", cases=path).summary["pass"] == 1


def test_an_error_in_a_spec_names_the_users_file():
    Path("double.json").write_text('{"format": 1, "args": {"x": ["n +"]}}')
    with pytest.raises(InputError, match=r"^double.json: args.x\[0\]"):
        check(double, double, spec="double.json")
    with pytest.raises(InputError, match=r"^spec: args.x\[0\]"):
        check(double, double, spec={"args": {"x": ["n +"]}})


def test_flags_add_to_lists_and_replace_other_values():
    flags = "--dtype int8 --seed 7 --json report.json -j1"
    report = check("aten::neg", dtypes="float32", samples="size/scalar", seed=3, args=flags)
    assert {result["dtype"] for result in report.results} == {"float32", "int8"}
    assert report.data["seed"] == 7 and report.data == json.loads(Path("report.json").read_text())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"args": ["--sede=1"]}, "unknown flag '--sede'; did you mean '--seed'"),
        ({"timeout": "soon"}, "^timeout: expected a number"),
        ({"timeout": float("nan")}, "^timeout: expected seconds above 0"),
        ({"seed": -1}, "^seed: expected"),
    ],
)
def test_a_bad_option_is_named_as_it_was_given(options, message):
    with pytest.raises(InputError, match=message):
        check("aten::neg", **options)


def test_confirming_failures_does_not_run_every_case_again():
    def calls(factor):
        def kernel(x):
            with open(f"calls-{factor}", "a") as log:
                log.write(".")
            return x * factor

        assert check(kernel, double, settings={"gradients": False}, **QUICK).passed == (factor == 2)
        return Path(f"calls-{factor}").stat().st_size

    assert calls(3) < 1.5 * calls(2)


def test_a_flag_may_be_a_number():
    assert check(double, double, samples="size*", dtypes="float32", args=["-j", 1]).passed


def test_cases_that_are_no_file_say_what_is_expected():
    with pytest.raises(InputError, match="cases: expected the path of one file"):
        check(double, double, cases=["a.jsonl"])
    with pytest.raises(InputError, match="leave out dtypes="):
        check(double, double, cases="a.jsonl", dtypes="float32")
