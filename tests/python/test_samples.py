"""The samples of a user's kernel: what each kind catches, and what is learnt from an example."""

import json
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from programs import CROSSREF, call, failed_checks, report
from torch_crossref import InputError, check


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def run(kernel, reference=None, **options):
    return check(kernel, reference, **{"dtypes": "float32", "raises": False, "args": ["-j1"], **options})


def failing(kernel, reference=None, **options):
    return {each["sample"] for each in run(kernel, reference, **options).failures}


def passes(kernel, reference=None, **options):
    result = run(kernel, reference, **options)
    assert result.passed and result.summary["skip"] <= result.summary["pass"] // 10, str(result)
    return result


def shapes(result, name):
    tensors = (tensor for each in result.results for tensor in each["tags"]["tensors"])
    return {tuple(tensor["sizes"]) for tensor in tensors if tensor["name"] == name}


def double(x):
    return x * 2


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_example_runs_with_its_own_values_and_strides_and_its_failure_replays(dtype):
    x = torch.randn(90, 70).t()
    x[3, 4] = 384

    def kernel(x):
        return x * 2 + (x == 384) * 100 * (x.stride() == (1, 70))

    (failure,) = run(kernel, double, example=x, dtypes=dtype, samples=["example/0", "layout/*"]).failures
    assert failure["sample"] == "example/0"
    saved = failure["replay"].split('"')[1]
    assert run(kernel, double, example=x, dtypes=(), cases=saved).summary["fail"] == 1


def test_each_of_several_examples_runs_and_sizes_that_differ_in_one_are_two():
    examples = [(torch.randn(6, 6),), (torch.randn(3, 70001),)]
    result = run(
        lambda x: x * 2 + (x.shape[1] == 70001), double, examples=examples, samples=["example/?", "size/s*"]
    )
    assert {each["sample"] for each in result.failures} == {"example/1"}
    assert any(rows != width < 600 for rows, width in shapes(result, "x"))


def test_the_flag_adds_an_example_to_an_ops_samples():
    tensor = {"dtype": "float32", "sizes": [3, 77]}
    Path("call.json").write_text(json.dumps({"format": 1, "op": "relu", "args": {"self": tensor}}))
    flags = ("run", "--op", "relu", "--backend", "cpu", "--example", "call.json")
    samples = {each["sample"] for each in report(0, *flags, "--dtype", "float32")["results"]}
    assert {"example/given0", "layout/given0/self:transposed", "huge/given0"} <= samples
    assert "call.json: the run does not check aten::relu" in call(2, CROSSREF, *flags, "--dtype", "int64")


def test_a_listed_size_runs_however_large_it_makes_the_call():
    spec = {"sizes": {"h": [256, 1200]}, "args": {"a": [4, "h"], "b": ["h", "h"]}}
    found = failing(
        lambda a, b: a[:, :1024] @ b[:1024], torch.matmul, spec=spec, samples=["long_row/*", "size/h=256"]
    )
    assert "long_row/h=1200" in found and "size/h=256" not in found
    with pytest.raises(InputError, match="sizes.h: no other sizes .* where it is 1200"):
        run(torch.matmul, lambda a, b: a @ b, spec={**spec, "constraints": ["h < 1000"]})


@pytest.mark.parametrize("standard", [{"reference": lambda x: x.softmax(-1)}, {"like": torch.softmax}])
def test_real_widths_are_tried(standard):
    result = passes(lambda x: x.softmax(-1), **standard)
    assert {4096, 5120, 8192, 128256} <= {shape[-1] for shape in shapes(result, "x") if shape}


@pytest.mark.parametrize("standard", [{"reference": lambda x, y: x + y}, {"like": torch.add}])
def test_an_int32_offset_shows(standard):
    def kernel(x, y):
        wraps = x.dim() > 0 and (len(x) - 1) * x.stride(0) >= 2**31
        return (x + y) * (not wraps)

    assert {name.split("/")[-1] for name in failing(kernel, samples="layout/*", **standard)} == {
        "x:far_stride0"
    }


def test_a_far_stride_may_be_written_and_its_gaps_are_watched():
    def overruns(x):
        x.as_strided((len(x), x.shape[1] + 1), x.stride()).mul_(2).nan_to_num_()

    options = {"mutates": "x", "samples": "*far_stride0", "settings": {"gradients": False}}
    passes(lambda x: x.mul_(2), double, **options)
    assert failed_checks(run(overruns, double, **options).failures) == {"memory"}


@pytest.mark.parametrize("standard", [{"reference": lambda x, y: x * y}, {"like": torch.mul}])
def test_state_that_outlives_a_call_shows(standard):
    copies, buffers = {}, {}

    def cached(key):
        return lambda x, y: x * copies.setdefault(key(y), (y, y.clone()))[1]

    options = {"samples": "state/*", "settings": {"gradients": False}, **standard}
    passes(cached(lambda y: (id(y), y._version)), **options)
    assert "element" in failed_checks(run(cached(id), **options).failures)
    reuses = run(lambda x, y: buffers.setdefault(x.shape, torch.empty(x.shape)).copy_(x * y), **options)
    assert failed_checks(reuses.failures) == {"alias"}


def test_accepts_leaves_out_just_what_it_names():
    def kernel(x):
        assert x.is_contiguous() and x.isfinite().all()
        return x * 2

    assert "layout/usual/x:offset" in {
        each["sample"] for each in passes(kernel, double, accepts=["contiguous", "finite"]).results
    }
    assert failing(kernel, double, accepts="contiguous") and failing(kernel, double, accepts="finite")
    with pytest.raises(InputError, match="did you mean 'contiguous'"):
        run(kernel, double, accepts="contigous")


def test_a_plain_function_has_the_same_default_dtypes_under_like():
    def dtypes(**options):
        return {each["dtype"] for each in run(torch.tanh, samples="layout/*/contiguous", **options).results}

    assert dtypes(like="aten::tanh", dtypes=()) == {"float32", "float16", "bfloat16"}
    assert dtypes(like="aten::tanh", dtypes="float64") == {"float64"}


def test_a_batch_of_one_grows_but_a_broadcast_dimension_does_not():
    def reference(x, residual, gate):
        return (x + residual) * gate

    example = torch.randn(1, 7, 16), torch.randn(1, 7, 16), torch.randn(1, 7, 1)
    result = passes(reference, reference, example=example, samples="size/*")
    assert shapes(result, "x") == shapes(result, "residual") and {
        shape[-1] for shape in shapes(result, "gate")
    } == {1}
    assert max(shape[0] for shape in shapes(result, "gate")) > 64


def test_an_integer_follows_its_size_and_a_tuning_argument_stays():
    def kernel(x, n_cols, num_warps):
        assert n_cols == x.shape[1] and num_warps == 4
        return x * 2

    result = passes(kernel, lambda x, n_cols, num_warps: x * 2, example=(torch.randn(3, 20), 20, 4))
    assert len({shape[1] for shape in shapes(result, "x")}) > 20


def test_a_table_stays_as_long_as_the_sequence_that_reads_it():
    def reference(x, table):
        return x + table[: len(x)]

    result = passes(reference, reference, example=(torch.randn(6, 8), torch.randn(20, 8)), samples="size/*")
    assert result.summary["skip"] == 0 and max(shape[0] for shape in shapes(result, "x")) > 1000


def test_an_index_that_python_counts_from_the_end_is_no_sentinel():
    def kernel(table, ids):
        return table.index_select(0, ids)

    passes(kernel, lambda table, ids: table[ids], example=(torch.randn(11, 4), torch.tensor([3, 0, 3, 9, 1])))


def test_packed_sequences_keep_their_twin_and_their_longest_length():
    def kernel(x, cu_q, cu_k, max_seqlen):
        assert torch.equal(cu_q, cu_k) and cu_q[-1] == len(x) and cu_q.diff().max() == max_seqlen
        longest.append(max_seqlen)
        return reference(x, cu_q, cu_k, max_seqlen)

    def reference(x, cu_q, cu_k, max_seqlen):
        return torch.stack([each.sum(0) for each in x.split(cu_q.diff().tolist())])

    longest = []
    starts = torch.tensor([0, 4, 9, 11], dtype=torch.int32)
    passes(
        kernel,
        reference,
        example=(torch.randn(11, 6), starts, starts.clone(), 5),
        samples=["structure/*", "state/*"],
        isolate=False,
    )
    assert max(longest) > 500


def test_a_property_of_the_examples_rows_holds_in_every_sample():
    def half_table(x, cos):
        return x * cos[:, : cos.shape[1] // 2].repeat(1, 2)

    def soft_loss(x, p):
        return x.logsumexp(-1) - (x * p).sum(-1)

    x = torch.randn(6, 16)
    options = {"samples": ["layout/*", "positive/*"], "settings": {"gradients": False}}
    passes(half_table, lambda x, cos: x * cos, example=(x, torch.randn(6, 8).repeat(1, 2)), **options)
    passes(
        soft_loss,
        lambda x, p: -(x.log_softmax(-1) * p).sum(-1),
        example=(x, x.flip(0).softmax(-1)),
        **options,
    )
    assert failing(
        soft_loss, lambda x, p: -(x.log_softmax(-1) * p).sum(-1), example=(x, x.flip(0)), **options
    )


def test_a_module_may_have_a_function_as_its_reference_and_is_left_as_it_was():
    class Unbiased(torch.nn.LayerNorm):
        def forward(self, x):
            return F.layer_norm(x, self.normalized_shape, self.weight)

    for kind, is_sound in [(torch.nn.LayerNorm, True), (Unbiased, False)]:
        norm = kind(16)
        for reference in (
            lambda x, weight, bias: F.layer_norm(x, (16,), weight, bias),
            lambda x, norm=norm: F.layer_norm(x, (16,), norm.weight, norm.bias),
        ):
            assert run(norm, reference, samples="layout/usual/*", isolate=False).passed == is_sound
        assert norm.weight.eq(1).all() and norm.weight.grad is None


def test_a_reference_with_its_own_copy_of_the_weights_is_no_accuser():
    linear = torch.nn.Linear(16, 8, bias=False)
    weight = linear.weight.detach().clone()
    result = passes(linear, lambda x: x @ weight.to(x.dtype).T, samples="layout/*")
    assert "other values and the gradients of weight" in str(result)


def test_the_tensors_of_a_tuple_vary_and_their_batch_of_one_grows():
    def reference(x, tables):
        return x * tables[0][:, None] + tables[1][:, None]

    options = {
        "example": (torch.randn(1, 4, 7, 16), (torch.randn(1, 7, 16), torch.randn(1, 7, 16))),
        "samples": "layout/usual/*",
    }
    passes(reference, reference, **options)
    assert failing(lambda x, tables: reference(x, [tables[0][:1], tables[1]]), reference, **options)


def test_positions_go_past_what_a_half_type_counts():
    def reference(x, positions):
        return x * (positions[:, None] * 0.5).cos()

    options = {"example": (torch.randn(7, 16), torch.arange(7)), "samples": "layout/usual/*"}
    passes(reference, reference, **options)
    assert failing(lambda x, positions: reference(x, positions.bfloat16().float()), reference, **options)


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        (torch.nn.ReLU, {"reference": double}, "ReLU is a class"),
        (double, {"reference": lambda x: F.dropout(x)}, "another result each time"),
        (
            lambda x, y: x,
            {"reference": lambda x, y: x, "examples": (torch.ones(2), torch.ones(2))},
            "is one call",
        ),
    ],
)
def test_a_newcomers_mistake_is_named(kernel, options, message):
    with pytest.raises(InputError, match=message):
        run(kernel, **options)


def test_a_layout_that_the_reference_refuses_alike_is_no_fault():
    def flat(x):
        return x.view(-1) * 2

    result = run(flat, flat, samples="layout/*")
    assert result.passed and result.summary["skip"] > 0
    assert failed_checks(run(flat, lambda x: x.reshape(-1) * 2, samples="layout/*").failures) == {"error"}


def test_the_buffers_that_a_module_updates_are_checked():
    # LibTorch's backward pass reads a strided weight as if it were contiguous (docs/libtorch-faults.md).
    options = {"example": torch.randn(9, 6), "samples": "layout/usual/*", "accepts": "contiguous"}
    passes(torch.nn.BatchNorm1d(6), torch.nn.BatchNorm1d(6), **options)
    assert failing(torch.nn.BatchNorm1d(6, momentum=0.2), torch.nn.BatchNorm1d(6), **options)


def test_a_second_moment_that_starts_at_zero_stays_positive():
    def step(grad, moment):
        return grad / (moment.sqrt() + 1e-3)

    result = passes(step, step, example=(torch.randn(4, 9), torch.zeros(4, 9)), samples="layout/*")
    assert result.summary["skip"] == 0


def test_an_index_reaches_the_end_of_a_vocabulary():
    def loss(x, target):
        return F.cross_entropy(x, target)

    example = torch.randn(6, 50), torch.randint(50, (6,))
    assert failing(
        lambda x, target: loss(x, target % 128000), loss, example=example, samples="large_tail/*=128256"
    )


def test_a_kernel_without_its_models_optional_number_keeps_the_samples():
    result = passes(
        lambda x, weight: F.rms_norm(x, x.shape[-1:], weight),
        like=F.rms_norm,
        samples="size/*",
        settings={"gradients": False},
    )
    assert result.summary["pass"] > 20


def test_a_module_behind_a_method_or_a_lambda_has_its_parameters_varied():
    class Unweighted(torch.nn.LayerNorm):
        def forward(self, x):
            return F.layer_norm(x, self.normalized_shape, None, self.bias)

    sound, faulty, reference = torch.nn.LayerNorm(16), Unweighted(16), torch.nn.LayerNorm(16)
    options = {"example": torch.randn(4, 16), "samples": "layout/usual/*"}
    passes(lambda x: sound(x), lambda x: reference(x), **options)
    assert failing(faulty.forward, reference.forward, **options)
    assert failing(lambda x: faulty(x), reference, **options)


def test_a_keyword_of_the_example_reaches_kwargs():
    def scaled(x, **kwargs):
        return x * kwargs["factor"]

    options = {"example": {"x": torch.randn(4, 16), "factor": 3.0}, "samples": "argument/*"}
    passes(scaled, scaled, **options)
    assert failing(lambda x, **kwargs: x * 3, scaled, **options)


def test_a_size_that_stands_twice_in_a_tensor_keeps_the_trial_calls_small():
    def reference(x):
        assert x.numel() < 1 << 25 or largest.append(x.numel())
        return x * 2

    largest = []
    passes(double, reference, example=torch.randn(2, 2, 7, 16), samples="layout/usual/*")
    assert not largest


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.masked_fill(x < 0, torch.finfo(x.dtype).min),
        lambda x: x + torch.finfo(x.dtype).eps,
        lambda x: F.rms_norm(x, x.shape[-1:]),
    ],
)
def test_the_limits_of_a_dtype_are_those_of_the_tested_one(function, dtype):
    passes(function, function, dtypes=dtype, samples=["small/*", "tiny/*"], settings={"gradients": False})
