"""The `gradient` check on backward passes that are written in Python."""

import copy
import functools

import pytest
import torch
from programs import failed_checks
from torch_crossref import CheckFailed, InputError, check


def slope(x, *, whole):
    s = x.double().sigmoid()
    return s * (1 + x * (1 - s)) if whole else s


def custom_op(whole):
    @torch.library.custom_op(f"gradients::silu_{int(whole)}", mutates_args=())
    def silu(x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(x)

    silu.register_autograd(
        lambda ctx, grad: (grad * slope(*ctx.saved_tensors, whole=whole)).to(grad.dtype),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    return silu


def autograd_function(whole):
    class Silu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return torch.nn.functional.silu(x)

        @staticmethod
        def backward(ctx, grad):
            return (grad * slope(*ctx.saved_tensors, whole=whole)).to(grad.dtype)

    return lambda x: Silu.apply(x)


def plain_function(whole):
    return lambda x: x * (x.sigmoid() if whole else x.sigmoid().detach())


@pytest.mark.parametrize("make", [custom_op, autograd_function, plain_function])
@pytest.mark.parametrize("standard", [{"like": "aten::silu"}, {"reference": lambda x: x * x.sigmoid()}])
def test_a_missing_term_is_caught_and_the_whole_formula_passes(make, standard):
    options = {"dtypes": torch.float32, "samples": ["layout/*", "size/*"], **standard}
    results = check(make(whole=True), **options).results
    assert sum("gradient" in result["passed"] for result in results) > 10
    with pytest.raises(CheckFailed) as caught:
        check(make(whole=False), **options)
    assert failed_checks(caught.value.report.failures) == {"gradient"}


def test_a_wrong_gradient_is_caught_whatever_its_argument_is_called():
    def reference(x, running_max):
        return (x - running_max).exp()

    def kernel(sign):
        apply = with_backward(reference, lambda g, *args: (g * reference(*args), sign * g * reference(*args)))
        return lambda x, running_max: apply(x, running_max)

    sizes = {"x": ["rows", "n"], "running_max": ["rows", "n"]}
    assert not run(kernel(-1), reference, sizes).failures
    assert "the gradient of 'running_max'" in messages(run(kernel(1), reference, sizes))


def triple_in_place(slope):
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(3)

        @staticmethod
        def backward(ctx, grad):
            return grad * slope

    return Triple.apply


@pytest.mark.parametrize("slope", [2, 3])
def test_a_backward_pass_is_checked_where_the_op_writes_into_a_view(slope):
    def kernel(x):
        out = x.clone()
        triple_in_place(slope)(out[:, :1])
        return out

    report = run(kernel, lambda x: torch.cat([x[:, :1] * 3, x[:, 1:]], 1), {"x": ["rows", "n"]})
    assert is_checked(report) if slope == 3 else "the gradient of 'x'" in messages(report)


@pytest.mark.parametrize(
    ("module", "dtype", "samples"),
    [
        (torch.nn.GRUCell(12, 20), "float32", "large_tail/*"),
        (torch.nn.GRUCell(12, 20), "bfloat16", "large_tail/*"),
        (torch.nn.LayerNorm(12), "bfloat16", "size/*=4099"),
    ],
)
def test_a_module_of_pytorchs_own_is_not_accused_of_what_its_reference_does_too(module, dtype, samples):
    example = [torch.randn(3, 12), *[torch.randn(3, 20)] * isinstance(module, torch.nn.GRUCell)]
    assert check(module, copy.deepcopy(module), example=tuple(example), dtypes=dtype, samples=samples).passed


def test_a_sum_that_stalls_in_the_reference_too_is_no_pass_and_excuses_no_handwritten_one():
    def look_up(table):
        return table[torch.zeros(4099, dtype=torch.long)]

    def backward(grad, table):
        return torch.zeros_like(table).index_put_(
            (torch.zeros(4099, dtype=torch.long),), grad, accumulate=True
        )

    options = {"sizes": {"table": [2, 32]}, "dtype": torch.bfloat16}
    shared = run(look_up, look_up, **options)
    assert not shared.failures and not any("gradient" in each["passed"] for each in shared.results)
    assert "Not covered: gradients: PyTorch's own backward pass is wrong in bfloat16" in str(shared)
    apply = with_backward(look_up, backward)
    assert "'table'" in messages(run(lambda table: apply(table), look_up, **options))
    assert "'table'" in messages(
        run(look_up, lambda table: look_up(table.float()).to(table.dtype), **options)
    )
    assert "'table'" in messages(run(look_up, look_up, rounding="once", **options))


def test_an_attention_module_gets_no_nan_in_its_projections():
    layer = torch.nn.TransformerEncoderLayer(16, 2, 24, dropout=0.0, batch_first=True)
    options = {
        "example": (torch.randn(3, 5, 16),),
        "dtypes": "float32",
        "samples": "special_values/nan_body/usual/*",
    }
    samples = " ".join(each["sample"] for each in check(layer, copy.deepcopy(layer), **options).results)
    assert "linear1_weight" in samples and "in_proj" not in samples


def test_the_callers_no_grad_does_not_turn_it_off():
    with torch.no_grad(), pytest.raises(CheckFailed, match="gradient"):
        check(autograd_function(whole=False), like="aten::silu", dtypes=torch.float32, samples="layout/*")


def test_a_custom_op_without_a_formula_is_neither_accused_nor_passed():
    @torch.library.custom_op("gradients::forward_only", mutates_args=())
    def silu(x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(x)

    results = check(silu, like="aten::silu", dtypes=torch.float32, samples="layout/*").results
    assert not any("gradient" in result["passed"] for result in results)


def with_backward(forward, backward):
    """`backward` takes the incoming gradient and the arguments."""

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *args):
            ctx.save_for_backward(*args)
            return forward(*args)

        @staticmethod
        def backward(ctx, grad):
            return backward(grad, *ctx.saved_tensors)

    return Function.apply


def triple(backward):
    apply = with_backward(lambda x: x * 3, lambda grad, x: backward(grad))
    return lambda x: apply(x)


def run(kernel, reference, sizes, dtype=torch.float32, samples="layout/*/contiguous", **options):
    """`sizes` are those of each argument, by its name."""
    spec = {"args": sizes, **options.pop("spec", {})}
    return check(
        kernel, reference=reference, spec=spec, dtypes=dtype, samples=samples, raises=False, **options
    )


def messages(report):
    assert failed_checks(report.failures) == {"gradient"}
    return "\n".join(failure["message"] for result in report.failures for failure in result["failures"])


def is_checked(report):
    return report.passed and any("gradient" in result["passed"] for result in report.results)


MATRIX = {"x": [5, 64]}
WEIGHTED = {"x": [5, 64], "weight": [64]}
QKV = {"q": [2, 9, 16], "k": [2, 11, 16], "v": [2, 11, 16]}


def times_three(x):
    return x * 3


def rms_norm(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight


def attention(q, k, v):
    return (q @ k.mT / 4).softmax(-1) @ v


def test_a_large_case_gets_the_check():
    assert "the gradient of 'x'" in messages(run(triple(lambda grad: grad), times_three, {"x": [3, 100000]}))


def test_a_written_argument_is_a_result():
    def scale(right):
        def kernel(x):
            triple_in_place(3 if right else 1)(x)

        return kernel

    assert is_checked(run(scale(True), lambda x: x.mul_(3), MATRIX, mutates="x"))
    assert "the gradient of 'x'" in messages(run(scale(False), lambda x: x.mul_(3), MATRIX, mutates="x"))


def test_the_reference_may_overwrite_what_it_has_read():
    def reference(x):
        squares = (x * x).sum(-1)
        x.mul_(2)
        return squares

    def loss(factor):
        def kernel(x):
            squares = with_backward(lambda x: (x * x).sum(-1), lambda grad, x: grad[:, None] * x * factor)
            result = squares(x.clone())
            x.data.mul_(2)
            return result

        return kernel

    options = {"dtype": torch.bfloat16, "mutates": "x", "spec": {"returns": [{}]}}
    assert is_checked(run(loss(2), reference, MATRIX, **options))
    assert "the gradient of 'x'" in messages(run(loss(1), reference, MATRIX, **options))


@pytest.mark.parametrize(
    "backward",
    [lambda grad: grad.no_such_method(), lambda grad: (grad, grad), lambda grad: grad.view(7, -1)],
)
def test_a_backward_pass_that_raises_fails(backward):
    assert "the backward pass raises" in messages(run(triple(backward), times_three, MATRIX))


class ForwardOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.exp() * 3


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x: torch.from_numpy(x.numpy() * 1).exp() * 3,
        lambda x: torch.exp(x, out=torch.empty(x.shape)) * 3,
        lambda x: x.exp().mul_(3),
        lambda x: ForwardOnly.apply(x),
    ],
)
def test_a_function_without_a_backward_pass_is_skipped(kernel):
    report = run(kernel, lambda x: x.exp() * 3, MATRIX)
    assert report.passed and not is_checked(report)
    assert "no backward pass" in str(report)


def test_the_domain_holds_for_incoming_gradients():
    def backward(grad):
        assert grad.is_contiguous(), "must be contiguous"
        return grad * 3

    assert "with the incoming gradient" in messages(run(triple(backward), times_three, MATRIX))
    assert is_checked(run(triple(backward), times_three, MATRIX, refuses="must be contiguous"))
    assert is_checked(run(triple(backward), times_three, MATRIX, accepts="contiguous"))
    assert is_checked(run(triple(backward), times_three, {"x": {"sizes": [5, 64], "layouts": "aligned"}}))


def test_a_backward_pass_that_works_in_place_has_its_values_checked():
    right, wrong = triple(lambda grad: grad.mul_(3)), triple(lambda grad: grad.mul_(4.5))
    assert is_checked(run(right, times_three, MATRIX, inplace_backward=True))
    assert "the gradient of 'x'" in messages(run(wrong, times_three, MATRIX, inplace_backward=True))
    undeclared = messages(run(right, times_three, MATRIX))
    assert "inplace_backward" in undeclared and "the gradient of 'x'" not in undeclared
    both = messages(run(wrong, times_three, MATRIX))
    assert "writes into its incoming gradient" in both and "the gradient of 'x'" in both


def test_nan_is_no_subgradient():
    def norm(at_zero):
        apply = with_backward(
            lambda x: x.norm(dim=-1),
            lambda grad, x: grad[:, None] * (x / x.norm(dim=-1, keepdim=True)).nan_to_num(at_zero),
        )
        return run(
            lambda x: apply(x), lambda x: x.norm(dim=-1), {"x": {"sizes": [1, 4], "values": [0.0] * 4}}
        )

    assert "got nan" in messages(norm(torch.nan))
    assert norm(0.25).passed


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_gradient_of_zero_has_the_noise_of_its_terms(dtype):
    def step(leak):
        apply = with_backward(
            lambda q, k, gate: q * k,
            lambda grad, q, k, gate: (grad * k, grad * q, q * (grad * k) - k * (grad * q) + leak * grad),
        )
        return run(
            lambda q, k, gate: apply(q, k, gate),
            lambda q, k, gate: q * (torch.zeros_like(k) * gate.exp() + k),
            {name: [5, 64] for name in ("q", "k", "gate")},
            dtype,
        )

    assert is_checked(step(0))
    assert "the gradient of 'gate'" in messages(step(0.2))


def test_a_saturated_softmax_is_not_accused():
    fused = torch.nn.functional.scaled_dot_product_attention
    sizes = {name: {"sizes": [1, *each], "range": [-30, 30]} for name, each in QKV.items()}
    assert run(lambda q, k, v: fused(q, k, v), attention, sizes).passed


@pytest.mark.parametrize(
    ("reference", "sizes"),
    [
        (lambda x: x * x.sigmoid(), MATRIX),
        (rms_norm, WEIGHTED),
        (lambda x: x.softmax(-1), MATRIX),
        (lambda a, b: a @ b, {"a": [9, 32], "b": [32, 12]}),
        (attention, QKV),
        (lambda x: torch.nn.functional.cross_entropy(x, torch.arange(len(x))), {"x": [40, 64]}),
    ],
)
def test_five_percent_is_caught_in_bfloat16_and_eager_steps_pass(reference, sizes):
    def scaled(factor):
        @functools.wraps(reference)
        def kernel(*args, **named):
            first, *rest = *args, *named.values()
            return reference(with_backward(torch.clone, lambda grad, x: grad * factor)(first), *rest)

        return run(kernel, reference, sizes, torch.bfloat16)

    assert is_checked(scaled(1))
    assert "the gradient of" in messages(scaled(1.05))


def test_a_detached_weight_fails_unless_the_reference_detaches_it_too():
    def frozen(x, weight):
        return rms_norm(x, weight.detach())

    assert "the gradient of 'weight' is missing" in messages(run(frozen, rms_norm, WEIGHTED))
    assert is_checked(run(frozen, frozen, WEIGHTED))


times_constant = with_backward(torch.mul, lambda grad, x, factor: (grad * factor, None))


def test_a_table_of_cosines_needs_no_gradient_and_the_report_says_so():
    def rotate(**spec):
        sizes = {"x": [5, 64], "cos": [64]}
        return run(lambda x, cos: times_constant(x, cos), lambda x, cos: x * cos, sizes, spec=spec)

    report = rotate()
    assert is_checked(report)
    assert "Not covered: some gradients: the op gives no gradient to 'cos'" in str(report)
    assert "the gradient of 'cos' is missing" in messages(rotate(trainable="cos"))
    with pytest.raises(InputError, match="there is no tensor 'sin'"):
        rotate(trainable="sin")


def test_no_name_excuses_what_is_trained():
    class Scaled(torch.nn.Module):
        def __init__(self, multiply):
            super().__init__()
            self.logit_scale = torch.nn.Parameter(torch.tensor(2.0))
            self.multiply = multiply

        def forward(self, x):
            return self.multiply(x, self.logit_scale)

    x = torch.randn(5, 8)
    options = {"dtypes": torch.float32, "samples": "layout/*/contiguous", "raises": False}
    module = check(Scaled(times_constant), Scaled(torch.mul), example=(x,), **options)
    assert "the gradient of 'logit_scale' is missing" in messages(module)
    example = (x, torch.randn(8, requires_grad=True))
    given = check(lambda x, pos: times_constant(x, pos), lambda x, pos: x * pos, example=example, **options)
    assert "the gradient of 'pos' is missing" in messages(given)
    sizes = {"x": [5, 64], "scale": [1]}
    alone = run(lambda x, scale: times_constant(x, scale), lambda x, scale: x * scale, sizes)
    assert "the gradient of 'scale' is missing" in messages(alone)


def test_each_argument_alone_requires_a_gradient():
    def product(asks_x, saves_always=True):
        class Product(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, weight):
                ctx.save_for_backward(x if saves_always or x.requires_grad else None, weight)
                return x * weight

            @staticmethod
            def backward(ctx, grad):
                x, weight = ctx.saved_tensors
                needs = ctx.needs_input_grad
                return grad * weight if needs[asks_x] else None, (grad * x).sum(0) if needs[1] else None

        return run(Product, lambda x, weight: x * weight, WEIGHTED)

    assert is_checked(product(0))
    assert "when only 'x' requires a gradient, the gradient of 'x' is missing" in messages(product(1))
    assert "when only 'weight' requires a gradient, the backward pass raises" in messages(product(0, False))


def test_what_is_saved_must_outlast_the_next_forward_pass():
    def square(is_shared):
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                (Square if is_shared else ctx).kept = x.detach().clone()
                return x * x

            @staticmethod
            def backward(ctx, grad):
                return 2 * grad * (Square if is_shared else ctx).kept

        return run(Square, lambda x: x * x, MATRIX, samples="state/*")

    assert is_checked(square(False))
    assert "after a second forward pass" in messages(square(True))


def test_an_output_buffer_is_not_the_input_of_the_model():
    def into(whole):
        silu = autograd_function(whole)
        options = {"dtypes": torch.bfloat16, "samples": "layout/*/contiguous", "raises": False}
        return check(lambda out, x: out.copy_(silu(x)), like="aten::silu", mutates="out", **options)

    assert is_checked(into(True))
    assert "the gradient of 'x'" in messages(into(False))


def test_a_tie_in_one_row_may_go_either_way():
    def top(values, factor=1):
        scaled = with_backward(torch.clone, lambda grad, x: grad * factor)
        return run(
            lambda x: scaled(x).flip(-1).softmax(-1).topk(2).values,
            lambda x: x.softmax(-1).topk(2).values,
            {"x": {"sizes": [2, 200], "values": [*values, *(i / 50 for i in range(200))]}},
        )

    assert top([0.0] * 200).passed
    assert "the gradient of 'x'" in messages(top([i / 70 for i in range(200)], 1.1))


def test_an_input_that_goes_through_raw_memory_needs_no_gradient():
    def kernel(x, weight):
        return torch.from_numpy(x.detach().numpy() * 2) * weight

    assert run(kernel, lambda x, weight: x * 2 * weight, WEIGHTED).passed


def test_a_surrogate_gradient_is_not_accused():
    apply = with_backward(torch.round, lambda grad, x: grad)
    assert is_checked(run(lambda x: apply(x), lambda x: x + (x.round() - x).detach(), MATRIX))
    spike = with_backward(lambda x: (x > 0).to(x.dtype), lambda grad, x: grad)
    report = run(lambda x: spike(x), lambda x: (x > 0).to(x.dtype), MATRIX)
    assert report.passed and not is_checked(report)


@pytest.mark.parametrize("offset", [0, 0.1])
def test_the_result_of_a_path_for_training_is_checked(offset):
    def kernel(x):
        return x * 3 + offset * x.requires_grad

    result = check(kernel, lambda x: x * 3, dtypes="float32", samples="layout/usual/*", raises=False)
    assert result.passed == (offset == 0)
    assert offset == 0 or "the result itself is wrong" in str(result)
