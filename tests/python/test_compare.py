"""compare() on one call of a model: whom it names, whom it spares, and what it says."""

import copy
import ctypes
import dataclasses
import random

import pytest
import torch
import torch.nn.functional as F
from small_models import IDS, WIDTH, Apply, Block, Cache, Mlp, named, only_culprit, pair
from torch import nn
from torch_crossref import InputError, compare

DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
X = torch.randn(16, WIDTH, generator=torch.Generator().manual_seed(0))


def unpaired(report):
    return {(each["side"], each["kind"], each["name"]) for each in report.data["model"]["unpaired"]}


def around(old, new):
    """Two models that differ in their middle module, "1"."""
    torch.manual_seed(0)
    first, last = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
    return [nn.Sequential(first, m if isinstance(m, nn.Module) else Apply(m), last) for m in (old, new)]


@DTYPES
def test_eager_and_fused_attention_agree_in_both_directions(dtype):
    old, new = pair(dtype)
    for report in compare(old, new, IDS), compare(new, old, {"ids": IDS}):
        assert report.passed and report.summary["skip"] == 0, report
        assert len(str(report).splitlines()) <= 15
        assert report.data["model"]["outputs"][0]["name"] == "logits"


def test_eager_attention_may_round_large_scores_and_must_still_have_the_right_scale():
    generator = torch.Generator().manual_seed(0)
    x = (torch.randn(2, 32, 64, generator=generator) + 6).bfloat16()[None]
    values = torch.randn(1, 2, 32, 64, generator=generator).bfloat16()

    def fused(x):
        return F.scaled_dot_product_attention(x, x, values)

    def eager(scale):
        return lambda x: (x @ x.mT * scale).softmax(-1) @ values

    exact = F.scaled_dot_product_attention(x.double(), x.double(), values.double())
    assert (eager(0.125)(x) - exact).norm() > 30 * (fused(x) - exact).norm()
    assert compare(fused, eager(0.125), x).passed
    assert not compare(fused, eager(0.126), x).passed


@DTYPES
def test_another_epsilon_is_named_with_its_op_and_line(dtype):
    old, new = pair(dtype)
    new.blocks[1].norm2.eps = 1e-6
    culprit = only_culprit(old, new, IDS)
    assert (culprit["module"], culprit["class"], culprit["call"]) == ("blocks.1.norm2", "Norm", 0)
    assert culprit["op"] == "aten::add.Tensor" and "+ self.eps" in culprit["source"]
    assert "other=1e-06, where the old module calls aten::add.Tensor with other=1e-05" in culprit["message"]


def test_a_changed_constant_is_named_even_if_no_bit_of_the_result_changes():
    old, new = around(lambda x: 1e3 * x + 1e-9, lambda x: 1e3 * x + 1e-8)
    assert torch.equal(old(X), new(X))
    assert only_culprit(old, new, X)["module"] == "1"
    small = X.bfloat16() / 64
    assert torch.equal(F.gelu(small), F.gelu(small, approximate="tanh"))
    assert "approximate='tanh'" in only_culprit(nn.GELU(), nn.GELU("tanh"), small)["message"]


def test_a_constant_that_changes_nothing_is_no_fault():
    assert compare(*around(lambda x: x.clamp(min=-1e9), lambda x: x.clamp(min=-1e4)), X).passed


@DTYPES
def test_another_variant_of_an_activation_is_named_and_another_spelling_is_not(dtype):
    old, new = pair(dtype)
    new.blocks[0].mlp.act = Apply(lambda x: 0.5 * x * (1 + torch.erf(x * 0.70710678)))
    assert compare(old, new, IDS).passed
    new.blocks[0].mlp.act = nn.GELU("tanh")
    assert only_culprit(old, new, IDS)["module"] == "blocks.0.mlp.act"


def test_a_wrong_mask_is_blamed_on_the_module_that_makes_it():
    old, new = pair()
    new.lookahead = 1
    culprit = only_culprit(old, new, IDS)
    assert culprit["module"] == "" and "`mask` that it passes to blocks.0" in culprit["message"]


class Halved(Block):
    def forward(self, x, mask, cache=None):
        x = x + 0.5 * self.attention(self.norm1(x), mask, cache)
        return x + self.mlp(self.norm2(x))


def test_each_of_several_faults_is_named_also_one_around_another():
    old, new = pair()
    new.blocks[0].mlp.act = nn.SiLU()
    new.blocks[1].__class__ = Halved
    new.blocks[1].norm1.eps = 1e-2
    report = compare(old, new, IDS)
    assert named(report) == ["blocks.0.mlp.act", "blocks.1", "blocks.1.norm1"]
    assert all(culprit["confirmed"] for culprit in report.culprits)


def test_a_later_call_of_a_shared_module_is_counted():
    right, wrong = Apply(torch.tanh), Apply(lambda x: x.tanh() if x.abs().max() > 1 else x)
    old, new = (nn.Sequential(each, each, each) for each in (right, wrong))
    culprit = only_culprit(old, new, X)
    assert (culprit["module"], culprit["call"]) == ("0", 1)


def spoil(value):
    def function(x):
        x = x.clone()
        x[-1, -1] = value(x[-1, -1])
        return x

    return function


@pytest.mark.parametrize(
    ("wrong", "check"),
    [
        (spoil(lambda x: x + 0.1), "element"),
        (spoil(lambda x: torch.nan), "nonfinite"),
        (lambda x: x[:, :5] @ x, "error"),
        (lambda x: x.to(torch.float8_e4m3fn).to(x.dtype), "rmse"),
    ],
)
def test_kinds_of_wrong_result(wrong, check):
    old, new = (each.bfloat16() for each in around(torch.clone, wrong))
    culprit = only_culprit(old, new, X.bfloat16())
    assert (culprit["module"], culprit["check"]) == ("1", check)


def test_a_half_type_inside_a_float32_model_is_a_fault():
    assert only_culprit(*around(torch.tanh, lambda x: x.half().tanh().float()), X)["module"] == "1"


def test_another_dtype_of_the_output_is_pointed_out():
    report = compare(torch.tanh, lambda x: x.double().tanh(), X)
    assert report.passed and "output is float64, and the old one's float32" in str(report)


def test_other_sizes_of_the_output_fail():
    assert only_culprit(Apply(torch.tanh), Apply(lambda x: x.tanh().T), X)["check"] == "shape"


@DTYPES
def test_a_single_number_whose_terms_cancel_is_not_accused(dtype):
    for seed in range(12):
        x = torch.randn(257, generator=torch.Generator().manual_seed(seed)).to(dtype)
        assert compare(lambda x: (x * x - 1).mean(), lambda x: (x.flip(0).square() - 1).sum() / 257, x).passed
    assert not compare(lambda x: (x * x).mean(), lambda x: (x * x).sum() / 200, x).passed


def test_a_result_that_rounding_swamps_is_no_pass():
    assert compare(lambda x: (x + 2e7) - 2e7, lambda x: 1.3 * x, X).status == 2


class FusedMlp(nn.Module):
    def __init__(self, mlp, activation):
        super().__init__()
        self.w1, self.b1, self.w2, self.b2 = copy.deepcopy(mlp).parameters()
        self.activation = activation

    def forward(self, hidden):
        return F.linear(self.activation(F.linear(hidden, self.w1, self.b1)), self.w2, self.b2)


def test_a_fused_module_is_compared_at_its_boundary():
    old, new = pair()
    new.blocks[0].mlp = FusedMlp(old.blocks[0].mlp, F.gelu)
    report = compare(old, new, IDS)
    assert report.passed
    assert {("old", "module", "blocks.0.mlp.up"), ("new", "weight", "blocks.0.mlp.w1")} <= unpaired(report)
    new.blocks[0].mlp.activation = F.relu
    assert only_culprit(old, new, IDS)["module"] == "blocks.0.mlp"


class Renamed(Block):
    def forward(self, x, mask, cache=None):
        x = x + self.attention(self.norm1(x), mask, cache)
        return x + self.ffn(self.norm2(x))


def test_a_renamed_module_is_compared_at_its_parent_or_by_a_mapping():
    old, new = pair()
    for block in new.blocks:
        block.__class__, block.ffn = Renamed, block._modules.pop("mlp")
    new.blocks[1].ffn.act = nn.ReLU()
    assert only_culprit(old, new, IDS)["module"] == "blocks.1"
    report = compare(old, new, IDS, mapping={"blocks.*.mlp": "blocks.*.ffn"})
    assert named(report) == ["blocks.1.ffn.act"] and not unpaired(report)
    with pytest.raises(InputError, match="the new model has no module or weight 'blocks.0.fnn'"):
        compare(old, new, IDS, mapping={"blocks.0.mlp": "blocks.0.fnn"})


def test_a_tuple_that_has_lost_an_entry_pairs_only_its_first():
    old = nn.Sequential(Apply(lambda x: (x.tanh(), x.sin(), x.cos())), Apply(lambda all: all[0] * all[2]))
    new = nn.Sequential(Apply(lambda x: (x.tanh(), x.cos())), Apply(lambda all: all[0] * all[1]))
    assert compare(old, new, X).passed


class Wrapper(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, ids):
        return self.inner.forward(ids)


def test_a_wrapper_around_either_model_needs_no_mapping():
    old, new = pair()
    new.blocks[1].norm1.eps = 1.0
    assert only_culprit(Wrapper(Wrapper(old)), new, IDS)["module"] == "blocks.1.norm1"
    assert only_culprit(old, Wrapper(new), IDS)["module"] == "inner.blocks.1.norm1"
    report = compare(Wrapper(old), new, run=lambda model: getattr(model, "inner", model).generate(IDS, 2))
    assert named(report) == ["blocks.1.norm1"] and not unpaired(report)


def test_weights_that_were_merged_and_rounded_are_not_another_formula():
    weight = torch.randn(WIDTH, WIDTH, generator=torch.Generator().manual_seed(0)).bfloat16()
    merged = weight * 0.3
    assert compare(lambda x: x @ weight * 0.3, lambda x: x @ merged, X.bfloat16()).passed


def test_a_forgotten_eval_is_pointed_out():
    old, new = pair()
    culprits = compare(old, new.train(), IDS).culprits
    assert "The new module is in training mode and the old one is not" in culprits[0]["message"]


class Flipping(Mlp):
    def forward(self, x):
        return self.down(self.act(self.up(x)).flip(-1))


class Scaling(Mlp):
    def forward(self, x):
        return self.down(self.act(2 * self.up(x)) / 2)


def test_modules_that_divide_the_work_in_another_way_are_not_accused():
    old, new = pair()
    new.blocks[0].mlp.__class__, new.blocks[0].mlp.act = Flipping, Apply(lambda x: F.gelu(x).flip(-1))
    new.blocks[1].mlp.__class__, new.blocks[1].mlp.act = Scaling, nn.ReLU()
    old.blocks[1].mlp.act = nn.ReLU()
    report = compare(old, new, IDS)
    assert report.passed and ("both", "module", "blocks.0.mlp.act") in unpaired(report)


def test_a_weight_that_differs_is_named_even_if_no_input_reads_it():
    old, new = pair()
    with torch.no_grad():
        new.embed.weight[next(i for i in range(50) if i not in IDS)] += 1
    report = compare(old, new, IDS)
    assert report.status == 1 and not report.culprits
    assert [(w["name"], w["message"]) for w in report.data["model"]["weights"]] == [
        ("embed.weight", "32 of 1,600 values differ")
    ]


def test_a_transposed_weight_is_a_fault_unless_the_module_means_it():
    old, new = pair()
    out = new.blocks[0].attention.out
    out.weight.data = out.weight.data.T.contiguous()
    assert "attention.out.weight differs: it is transposed" in only_culprit(old, new, IDS)["message"]
    out.forward = lambda x: x @ out.weight + out.bias
    assert compare(old, new, IDS).passed


@DTYPES
def test_a_quantised_copy_is_ranked_by_the_error_that_each_module_adds(dtype):
    old, new = pair(dtype)
    levels = {"blocks.0.mlp.up": 31, "blocks.1.attention.qkv": 3, "head": 7}
    for path, count in levels.items():
        weight = new.get_submodule(path).weight.data
        step = weight.abs().max() / count
        weight.copy_((weight / step).round() * step)
    report = compare(old, new, IDS)
    assert named(report) == sorted(levels, key=levels.get) and report.data["model"]["ranked"]


def test_a_copy_in_a_half_type_is_judged_in_that_type():
    old = around(nn.LayerNorm(WIDTH), None)[0]
    new, before = copy.deepcopy(old).bfloat16(), copy.deepcopy(old.state_dict())
    assert compare(old, new, X).passed and compare(new, old, X).passed
    torch.testing.assert_close(old.state_dict(), before, rtol=0, atol=0)
    new[1].eps = 1e-2
    assert only_culprit(old, new, X)["module"] == "1"


class Residual(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x) + x


def test_working_in_place_is_a_fault_only_where_the_input_is_still_needed():
    assert compare(*around(nn.ReLU(), nn.ReLU(inplace=True)), X).passed
    assert compare(*around(nn.ReLU(inplace=True), nn.ReLU()), X, backward=True).passed
    culprit = only_culprit(*around(Residual(nn.ReLU()), Residual(nn.ReLU(inplace=True))), X)
    assert (culprit["module"], culprit["check"]) == ("1.inner", "mutation")
    x = X.clone()
    assert only_culprit(nn.ReLU(), nn.ReLU(inplace=True), x)["check"] == "mutation"
    assert torch.equal(x, X)


def test_a_wrong_update_of_a_buffer_is_named():
    old, new = around(nn.BatchNorm1d(WIDTH), nn.BatchNorm1d(WIDTH, momentum=0.2))
    culprit = only_culprit(old, new, X)
    assert culprit["module"] == "1" and "running_" in culprit["message"]
    assert not old[1].running_mean.any() and new[1].num_batches_tracked == 0


def test_the_models_the_inputs_and_the_generators_are_left_as_they_were():
    old, new = pair()
    cache = Cache()
    with torch.no_grad():
        old(IDS, cache)
    new.blocks[1].norm1.eps = 1.0
    keys, attributes = dict(cache.keys), [set(vars(each)) for each in new.modules()]
    state, python_state = torch.get_rng_state(), random.getstate()
    assert only_culprit(old, new, (IDS[:, :1],), {"cache": cache})["module"] == "blocks.1.norm1"
    assert len(cache) == 9 and all(cache.keys[layer] is keys[layer] for layer in keys)
    assert [set(vars(each)) for each in new.modules()] == attributes
    assert torch.equal(torch.get_rng_state(), state) and random.getstate() == python_state
    assert "data_ptr" not in vars(torch.Tensor) and torch.get_default_dtype() is torch.float32


def test_results_pair_across_containers():
    @dataclasses.dataclass
    class Output:
        hidden: torch.Tensor
        extra: torch.Tensor | None = None

    assert compare(lambda x: (x.tanh(), x.exp()), lambda x: Output(x.tanh(), x.exp()), X).passed
    assert not compare(lambda x: (x.tanh(), x.exp()), lambda x: Output(x.tanh(), x.sin()), X).passed
    report = compare(lambda x: Output(x.tanh(), x.exp()), lambda x: Output(x.tanh()), X)
    assert report.status == 2 and ("old", "output", "extra") in unpaired(report)
    assert compare(lambda x: (x.tanh(), x.exp()), lambda x: (x.tanh(), None), X).status == 2
    assert compare(lambda x: (x.tanh(), x[None, None].exp()), lambda x: (x.tanh(), None), X).passed
    assert compare(lambda x: {"a": x, "b": x.exp()}, lambda x: {"a": x, "c": x.sin()}, X).status == 1


class Shifting(nn.Module):
    """It changes the positions from the sixth on."""

    def __init__(self, shift, pools=False):
        super().__init__()
        self.shift, self.pools = shift, pools

    def forward(self, x, attention_mask, decoder_input_ids=None):
        x = torch.cat([x[:, :5], x[:, 5:] + self.shift], 1)
        return x.mean(-1) if self.pools else x


def test_padding_is_left_out_only_of_the_sequences_that_it_marks():
    inputs = {"x": X.view(2, 8, WIDTH), "attention_mask": (torch.arange(8) < 5).expand(2, 8).long()}
    report = compare(Shifting(0), Shifting(1), inputs)
    assert report.passed and "Padded positions were not compared" in str(report)
    assert not compare(Shifting(0, True), Shifting(1, True), inputs).passed
    assert not compare(Shifting(0), Shifting(1), inputs, {"decoder_input_ids": IDS}).passed


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_a_fault_in_the_fast_path_of_a_padded_transformer_encoder_is_found():
    old = nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, 4, 16, batch_first=True), 2).eval()
    new = copy.deepcopy(old)
    inputs = {"src": X.view(2, 8, WIDTH), "src_key_padding_mask": torch.arange(8) >= torch.tensor([[5], [8]])}
    assert compare(old, new, inputs).passed
    new.layers[1].norm2.eps = 1e-2
    assert compare(old, new, inputs).status == 1


def test_a_query_that_sees_no_key_is_not_compared():
    old, new = (each.blocks[0] for each in pair())
    x, mask = X.view(2, 8, WIDTH), torch.ones(2, 1, 8, 8, dtype=torch.bool).tril()
    mask[0, :, :, :3] = False
    mask = torch.zeros(mask.shape).masked_fill(~mask, torch.finfo().min)
    new.attention.register_forward_pre_hook(lambda _, args: (args[0], args[1] == 0))
    assert not torch.allclose(old(x, mask), new(x, mask), atol=0.01)
    assert compare(old, new, (x, mask)).passed
    # Such rows still reach a loss, whose limit they must not widen.
    assert (
        compare(
            lambda *a: old(*a).square().mean(), lambda *a: old(*a).square().mean() * 1.001, (x, mask)
        ).status
        == 1
    )
    new.attention.register_forward_pre_hook(lambda _, args: (args[0], args[1].roll(1, -1)))
    assert only_culprit(old, new, (x, mask))["module"] == "attention"


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_torchscript_module_is_one_step():
    old, new = around(nn.BatchNorm1d(WIDTH), nn.BatchNorm1d(WIDTH, eps=0.1))
    assert compare(old, torch.jit.script(old), X).passed and compare(torch.jit.script(old), old, X).passed
    new[1] = torch.jit.script(new[1])
    assert only_culprit(old, new, X)["module"] == "1"
    assert not new[1].running_mean.any()


class Convolving(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Conv1d(8, 4, 3)

    def forward(self, x):
        return F.conv1d(x, self.inner.weight, self.inner.bias)


@pytest.mark.parametrize(
    "make",
    [
        Convolving,
        lambda: nn.ConvTranspose1d(8, 4, 3),
        lambda: nn.LSTM(WIDTH, 8),
        lambda: nn.GRU(WIDTH, 8),
        lambda: nn.TransformerEncoderLayer(WIDTH, 4, 16, batch_first=True).eval(),
        lambda: nn.Sequential(nn.BatchNorm1d(8), nn.GroupNorm(2, 8), nn.PReLU(), nn.RMSNorm(WIDTH)),
    ],
    ids=["conv", "transposed", "lstm", "gru", "transformer", "norms"],
)
def test_pytorchs_own_modules_get_a_float64_reference(make):
    old = make()
    for backward in False, True:
        report = compare(old, copy.deepcopy(old), X.view(2, 8, WIDTH), backward=backward)
        assert report.passed and not report.data["model"]["notes"], report
        assert 1e-9 < report.data["rmse"]["baseline"] < 1e-6


@pytest.mark.parametrize("function", [lambda x: None, lambda x: x * torch.nan, lambda x: x[:0]])
def test_a_model_with_nothing_to_compare_is_no_pass(function):
    assert compare(function, function, X).status == 2


def copy_by_address(x, rows):
    """It bypasses the dispatcher, as a Triton kernel does, and takes only float32."""
    assert x.dtype is torch.float32
    result = torch.zeros_like(x)
    ctypes.memmove(result.data_ptr(), x.data_ptr(), x[:rows].nbytes)
    return result


def test_a_kernel_outside_the_dispatcher_may_be_on_either_side():
    sound, wrong = (lambda x: copy_by_address(x, 16) / 3), (lambda x: copy_by_address(x, 15) / 3)
    assert "as 1 calls a kernel that is not ATen's" in str(compare(*around(sound, sound), X))
    for old in sound, lambda x: x * (1 / 3):
        assert compare(*around(old, lambda x: copy_by_address(x, 16) * (1 / 3)), X).passed
        assert only_culprit(*around(old, wrong), X)["module"] == "1"


def test_a_compiled_module_runs_compiled():
    def backend(graph, inputs):
        return lambda *args: [each * 1.01 for each in graph(*args)]

    old, _ = pair()
    assert compare(old, torch.compile(old, backend="eager"), IDS).passed
    new = copy.deepcopy(old)
    new.blocks[1].mlp = torch.compile(new.blocks[1].mlp, backend=backend)
    culprit = only_culprit(old, new, IDS)
    assert (culprit["module"], culprit["class"]) == ("blocks.1.mlp", "Mlp")


def test_a_flipped_choice_at_a_tie_is_not_a_fault_and_a_wrong_choice_is():
    table, scores = torch.randn(WIDTH, 8), X.clone()
    scores[:, :2] = 5

    def route(shift):
        return lambda x: table[(x + shift * (torch.arange(WIDTH) == 1)).topk(1).indices[:, 0]] * x[:, :1]

    assert compare(route(-1e-6), route(1e-6), scores).passed
    assert not compare(route(-1e-6), route(0.5), scores).passed


def test_only_the_selected_layers_are_searched():
    old, new = pair()
    new.blocks[1].norm1.eps = 1.0
    report = compare(old, new, IDS, layers="blocks.1")
    assert named(report) == ["blocks.1.norm1"]
    assert not any(result["sample"].startswith("blocks.0") for result in report.results)
    culprit = only_culprit(old, new, IDS, layers=["blocks.0.*"])
    assert culprit["module"] == "" and "The selected layers pass" in culprit["message"]
    with pytest.raises(InputError, match="'block.1' matches no path"):
        compare(old, new, IDS, layers="block.1")


def test_the_replay_line_fails_again_with_the_saved_cache():
    old, new = pair(torch.bfloat16)
    cache = Cache()
    with torch.no_grad():
        old(IDS, cache)
    attention = new.blocks[1].attention
    attention.layer = 0
    culprit = only_culprit(old, new, (IDS[:, :1], cache))
    assert culprit["module"] == "blocks.1.attention"
    assert named(eval(culprit["replay"], globals(), {"old": old, "new": new})) == [""]
    attention.layer = 1
    assert eval(culprit["replay"], globals(), {"old": old, "new": new}).passed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give either inputs="),
        ({"inputs": IDS, "run": print}, "give either inputs="),
        ({"run": lambda model: None}, "it called no module"),
        ({"inputs": "absent.safetensors"}, "absent.safetensors: cannot read it"),
        ({"inputs": IDS, "settings": {"fast": 1}}, "takes only tf32"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        compare(*pair(), **options)
