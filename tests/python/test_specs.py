"""Specs, their schema, and those of cases and tables."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import torch
from programs import BUILD, CROSSREF, ROOT, call, failed_checks, report
from torch_crossref import InputError, check

EXAMPLES = ROOT / "examples/specs"
LOAD = ("--load", BUILD / "lib/libexample-kernels.so", "--backend", "cpu")


def validate(kind, document):
    jsonschema.validate(document, json.loads((ROOT / f"schemas/{kind}.schema.json").read_text()))


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("fused_add_rms_norm", {"element", "rmse"}),
        ("paged_cache_write", {"mutation"}),
        ("varlen_attention", {"element", "rmse"}),
        ("per_token_fp8_quant", {"element"}),
    ],
)
def test_each_example_passes_its_sound_kernel_and_catches_the_faulty_one(name, found):
    spec = EXAMPLES / f"{name}.json"
    validate("spec", json.loads(spec.read_text()))
    sound = report(0, "run", *LOAD, "--spec", spec)
    assert [op["op"] for op in sound["ops"]] == [f"examples::{name}"]
    assert sound["summary"]["pass"] > 300 and sound["summary"]["skip"] == 0
    faulty = report(1, "run", *LOAD, "--spec", spec, "--op", f"examples::{name}_faulty", "--dtype", "float16")
    assert found <= failed_checks(faulty["results"])
    failure = next(result for result in faulty["results"] if result["status"] == "fail")
    validate("case", failure["case"])
    call(1, "sh", "-c", failure["replay"])


def test_the_schemas_take_what_crossref_ships_and_writes_and_refuse_a_misspelling():
    for table in [*(ROOT / "ci/expectations").glob("*.json"), ROOT / "examples/device/toy.json"]:
        validate("table", json.loads(table.read_text()))
    results = report(
        1,
        "run",
        "--op",
        "max_pool2d_with_indices_backward",
        "--op",
        "_softmax.out",
        "--no-expect",
        "--dtype",
        "bfloat16",
    )["results"]
    validate("case", [result["case"] for result in results if "case" in result])
    for kind, document in [
        ("case", {"format": 1, "op": "relu", "args": {"self": {"dtype": "float32", "shape": [2]}}}),
        (
            "table",
            {"format": 1, "backend": "cpu", "expect": [{"op": "relu", "check": "rms", "reason": "none"}]},
        ),
        ("spec", {"format": 1, "args": {"x": {"sizes": ["n"], "role": "inout"}}, "reference": "x"}),
    ]:
        with pytest.raises(jsonschema.ValidationError):
            validate(kind, document)


def structured(sizes, kind, **rest):
    return {"sizes": sizes, "structure": {"kind": kind, **rest}}


def test_structured_inputs_are_valid_in_every_sample():
    def kernel(table, lengths, starts, slots, rows, longest, blocks, block_size, total):
        used = torch.arange(table.shape[1]) * block_size < lengths[:, None]
        assert (table[~used] == -1).all() and table[used].unique().numel() == used.sum()
        assert ((0 <= table[used]) & (table[used] < blocks)).all()
        assert (
            starts[0] == 0
            and starts[-1] == total
            and starts.diff().min() >= 1
            and starts.diff().max() == longest
        )
        assert slots.unique().numel() == total and 0 <= slots.min() and slots.max() < blocks * block_size
        assert 0 <= rows.min() and rows.max() < blocks
        return lengths * 2

    args = {
        "table": structured(
            ["batch", "width"],
            "block_table",
            below="blocks",
            lengths="lengths",
            block_size="block_size",
            padding=-1,
        ),
        "lengths": structured(["batch"], "lengths", max="width * block_size"),
        "starts": structured(["batch + 1"], "cumulative_lengths", total="total", longest="longest"),
        "slots": structured(["total"], "slot_mapping", below="blocks * block_size"),
        "rows": structured(["total", 2], "indices", below="blocks"),
        **{name: name for name in ("longest", "blocks", "block_size", "total")},
    }
    result = check(kernel, spec={"dtypes": ["int64"], "args": args, "reference": "lengths + lengths"})
    samples = {each["sample"] for each in result.results}
    assert {
        "structure/table:descending",
        "structure/starts:last_long",
        "size/batch=33",
        "size/total=257",
    } <= samples


def test_a_block_table_can_be_as_wide_as_the_longest_sequence_needs():
    def kernel(table, lengths):
        assert table.shape[1] == (lengths.max() + 15) // 16
        return lengths * 2

    args = {
        "table": structured(
            ["batch", "ceildiv(longest, 16)"], "block_table", below=5000, lengths="lengths", block_size=16
        ),
        "lengths": structured(["batch"], "lengths", max=100, longest="longest"),
    }
    result = check(kernel, spec={"dtypes": ["int64"], "args": args, "reference": "lengths + lengths"})
    assert "structure/lengths:shortest" in {each["sample"] for each in result.results}


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        (structured([2**30], "indices", below=9), f"args.rows: the tensor has more than {2**16} elements"),
        (structured(["longest - 9"], "indices", below=9), "args.rows: no such structure exists"),
        (structured([9], "slot_mapping", below="longest"), "args.rows: no such structure exists"),
    ],
)
def test_a_structure_that_cannot_be_made_is_refused(indices, message):
    args = {"rows": indices, "lengths": structured([2], "lengths", max=9, longest="longest")}
    with pytest.raises(InputError, match=message):
        check(
            lambda rows, lengths: lengths * 2,
            spec={"dtypes": ["int64"], "args": args, "reference": "lengths + lengths"},
        )


def test_sizes_keep_their_constraints_and_integers_stay_fixed_without_a_range():
    def kernel(x, groups, fixed):
        assert fixed == 3 and x.shape[1] % 8 == 0 and x.shape[1] % groups == 0 and 16 <= x.shape[1] <= 512
        return x.unflatten(1, (groups, -1)).amax(2)

    spec = {
        "sizes": {"n": {"min": 16, "max": 512, "multiple_of": 8}},
        "constraints": ["n % groups == 0"],
        "args": {"x": ["m", "n"], "groups": {"range": [1, 7]}, "fixed": 3},
        "reference": "x.reshape(m, groups, n // groups).amax(2)",
    }
    samples = {each["sample"] for each in check(kernel, spec=spec, dtypes="float32").results}
    assert {"size/groups=1", "size/groups=7", "size/n=16", "size/n=512"} <= samples


BUFFERS = {
    "args": {
        "out": {"sizes": ["m"], "role": "output"},
        "work": {"sizes": ["m", "n"], "role": "scratch"},
        "x": ["m", "n"],
    },
    "reference": "out = (x * x).sum(1)",
    "dtypes": ["float32"],
}


@pytest.mark.parametrize(
    ("kernel", "found"),
    [
        (lambda out, work, x: out.copy_(work.copy_(x).square_().sum(1)), set()),
        (lambda out, work, x: out.add_(x.square().sum(1)), {"nonfinite"}),
        (lambda out, work, x: out[1:].copy_(x.square().sum(1)[1:]) is None or None, {"memory"}),
        (lambda out, work, x: out.copy_(work.add_(x.square()).sum(1)), {"nonfinite"}),
    ],
)
def test_outputs_must_be_written_in_full_and_scratch_starts_unset(kernel, found):
    result = check(kernel, spec=BUFFERS, raises=False)
    assert found <= failed_checks(result.failures) and result.passed == (not found)


def quantiser(rounding):
    def kernel(x):
        scale = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-10) / 127
        return rounding(x.float() * scale.reciprocal()).clamp(-127, 127).to(torch.int8), scale

    return kernel


@pytest.mark.parametrize("last_step", ["x / scale", "(x / scale).round().to(torch.int8)"])
@pytest.mark.parametrize(
    ("rounding", "is_sound"),
    [
        (torch.round, True),
        (lambda x: (x.double().abs() + 0.5).floor() * x.sign(), True),
        (torch.trunc, False),
        (lambda x: (x + 0.02).round(), False),
    ],
)
def test_a_step_is_no_fault_at_a_rounding_boundary_and_only_there(last_step, rounding, is_sound):
    spec = {
        "args": {"x": {"sizes": ["m", "n"], "finite": True}},
        "reference": [
            "scale = x.abs().amax(-1, keepdim=True).clamp(min=1e-10) / 127",
            f"return {last_step}, scale",
        ],
        "returns": [{"dtype": "int8"}, {"dtype": "float32"}],
        "reduces": 1,
    }
    samples = ["*/usual", "size/n=*"]
    assert check(quantiser(rounding), spec=spec, samples=samples, raises=False).passed == is_sound


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "int8"])
def test_quantised_inputs_come_with_their_scales(dtype):
    spec = {
        "args": {
            "q": {"sizes": ["m", "n"], "dtype": dtype},
            "scale": {"sizes": ["m", 1], "range": [1e-3, 2]},
        },
        "reference": "q * scale",
    }
    assert check(lambda q, scale: (q.float() * scale).to(scale.dtype), spec=spec).summary["skip"] == 0
    assert not check(lambda q, scale: (q.float() * scale[:1]).to(scale.dtype), spec=spec, raises=False)


@pytest.mark.parametrize("reference", ["aten::_softmax", "aten::special_softmax", "softmax(x, dim)"])
def test_the_reference_may_be_an_op_and_the_layout_rule_holds(reference):
    spec = {
        "args": {"x": ["m", "n"], "dim": {"among": [-1, 0]}},
        "reference": reference,
        "dtypes": ["float32"],
    }
    assert check(lambda x, dim: x.softmax(dim), spec={**spec, "layout": "contiguous"}).summary["pass"] > 90
    wrong = check(lambda x, dim: x.softmax(dim), spec={**spec, "layout": {"like": "x"}}, raises=False)
    assert failed_checks(wrong.failures) == {"stride"}
    assert "element" in failed_checks(check(lambda x, dim: x.softmax(-1), spec=spec, raises=False).failures)


def test_a_plain_functions_types_follow_from_the_spec():
    spec = {
        "args": {"x": ["n", 8], "w": [8], "act": {"among": ["tanh", "none"]}, "scale": "n ** -0.5"},
        "reference": "gelu(x, approximate=act) * w * scale",
    }
    assert check(
        lambda x, w, act, scale: torch.nn.functional.gelu(x, approximate=act) * w * scale,
        spec=spec,
        samples="argument/*",
        dtypes="float32",
    )


def test_layouts_can_be_limited():
    def kernel(x):
        assert x.stride(-1) == 1
        return x * 2

    spec = {"args": {"x": {"sizes": ["...", "n"], "layouts": "last_dim_contiguous"}}, "reference": "x + x"}
    assert "layout/usual/x:padded" in {each["sample"] for each in check(kernel, spec=spec).results}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"constraints": ["hiden > 2"]}, r"constraints\[0\]: unknown size 'hiden'; did you mean 'hidden'"),
        ({"constraints": ["hidden < 0"]}, "no sizes were found"),
        ({"sizes": {"tokens": 2, "hidden": 2**40}}, f"args.input: the tensor has more than {2**40} elements"),
        ({"constraints": ["(" * 600]}, "at most 500 characters"),
        ({"sizes": {"hiden": 8}}, "sizes.hiden: no argument has this size"),
        ({"sizes": {"hidden": {"min": 9, "max": 15, "multiple_of": 8}}}, "no multiple lies between"),
        ({"args": {"input": ["n"]}}, "needs the argument 'residual'"),
        ({"args": {"weight": {"sizes": ["n"], "role": "output"}}}, "does not say that it writes 'weight'"),
        ({"args": {"eps": [1, 2]}}, "args.eps: expected float"),
        ({"reference": "input = input + 1"}, "never gives 'residual' a value"),
        ({"reference": "input = rsqrd(residual)"}, "reference: undefined value rsqrd"),
        ({"reference": "aten::rms_nrom"}, "reference: unknown op"),
        ({"op": "examples::fused_add_rms_nrom"}, "op: unknown op"),
        ({"format": 2}, "format 2 is newer"),
    ],
)
def test_a_bad_spec_is_refused_with_its_place(change, message):
    Path("bad.json").write_text(
        json.dumps(json.loads((EXAMPLES / "fused_add_rms_norm.json").read_text()) | change)
    )
    assert re.search(f"bad.json: .*{message}", call(2, CROSSREF, "run", *LOAD, "--spec", "bad.json"))


def test_mutate_counts_no_miss_at_a_size_that_the_spec_rules_out():
    Path("twice.py").write_text(
        "import torch\n@torch.library.custom_op('mutated::twice', mutates_args=())\n"
        "def twice(x: torch.Tensor) -> torch.Tensor:\n    return x * 2\n"
    )
    spec = {"format": 1, "op": "mutated::twice", "args": {"x": ["m", 64]}, "reference": "x + x"}
    Path("spec.json").write_text(json.dumps(spec))
    found = report(0, "mutate", "--import", "twice.py", "--spec", "spec.json", "--dtype", "float32")
    assert found["summary"]["caught"] > 8
