"""compare() on generation, on training steps, and against stored runs."""

import copy
import json
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from small_models import IDS, Apply, Attention, Cache, Model, named, only_culprit, pair, train
from torch import nn
from torch_crossref import InputError, compare, save_run


def generate(model):
    return model.generate(IDS)


class WrongAtOneStep(Attention):
    """At decode step 5, it leaves a wrong key in the cache, and returns the right result."""

    def forward(self, x, mask, cache=None):
        result = super().forward(x, mask, cache)
        if len(cache) == IDS.shape[1] + 5:
            cache.keys[self.layer] = cache.keys[self.layer].roll(1, 2)
        return result


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_fault_at_one_decode_step_is_named_with_that_step(dtype):
    old, new = pair(dtype)
    report = compare(old, new, run=generate)
    assert report.passed and [each["step"] for each in report.data["model"]["steps"]] == list(range(7))
    new.blocks[1].attention.__class__ = WrongAtOneStep
    culprit = only_culprit(old, new, run=generate)
    assert (culprit["module"], culprit["call"], culprit["steps"]) == ("blocks.1.attention", 5, [5])


def test_a_module_whose_cache_another_spoils_is_not_accused():
    def spoil(module, args, result):
        args[2].keys[0] = -args[2].keys[0]
        return 2 * result

    old, new = pair()
    new.blocks[1].attention.register_forward_hook(spoil)
    assert only_culprit(old, new, run=lambda model: model.generate(IDS, 3))["module"] == "blocks.1.attention"


def test_a_replayed_draw_does_not_hide_other_probabilities():
    def sample(model):
        return torch.multinomial((model(IDS)["logits"][:, -1].float() / model.temperature).softmax(-1), 1)

    old, new = pair(torch.bfloat16)
    old.temperature, new.temperature = 0.7, 0.8
    assert only_culprit(old, new, run=sample)["check"] == "random"
    assert not compare(torch.bernoulli, lambda x: torch.bernoulli(1 - x), IDS / 50).passed


@pytest.mark.parametrize("how", ["module", "forward"])
def test_a_compiled_model_runs_compiled_in_every_step(how):
    def backend(graph, inputs):
        return lambda *args: [each * 1.01 if each.is_floating_point() else each for each in graph(*args)]

    old, new = pair()
    torch._dynamo.reset()
    if how == "module":
        new.head.compile(backend=backend)
    else:
        new.head.forward = torch.compile(new.head.forward, backend=backend)
    culprit = only_culprit(old, new, run=lambda model: model.generate(IDS, 2))
    assert (culprit["module"], culprit["steps"]) == ("head", [0, 1])
    report = compare(old, torch.compile(new), run=lambda model: model.generate(IDS, 1))
    assert report.status == 2 and "bypass torch.compile" in str(report)


def test_a_function_that_takes_another_batch_each_time_is_refused():
    batches = iter(IDS.roll(shift) for shift in range(100))
    with pytest.raises(InputError, match="another `ids` the second time"):
        compare(*pair(), run=lambda model: model(next(batches)))


def test_two_methods_stand_for_that_use_of_their_models():
    old, new = pair()
    new.blocks[0].mlp.act = nn.GELU("tanh")
    assert only_culprit(old.generate, new.generate, (IDS, 2))["module"] == "blocks.0.mlp.act"


def test_generation_under_inference_mode():
    old, new = pair()
    assert compare(old, new, run=torch.inference_mode()(generate)).passed
    new.blocks[0].attention.__class__ = WrongAtOneStep
    assert only_culprit(old, new, run=torch.inference_mode()(generate))["steps"] == [5]


def test_a_fault_of_the_loop_around_the_model_is_the_models():
    class Forgetful(Model):
        @torch.no_grad()
        def generate(self, ids):
            cache, tokens = Cache(), [ids]
            for step in range(7):
                logits = self(tokens[-1] if step != 3 else (tokens[-1] + 1) % 50, cache)["logits"]
                tokens.append(torch.multinomial(logits[:, -1].softmax(-1), 1))
            return torch.cat(tokens, 1)

    old, new = pair()
    new.__class__ = Forgetful
    culprit = only_culprit(old, new, run=generate)
    assert (culprit["module"], culprit["steps"][0]) == ("", 3) and "`ids`" in culprit["message"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_one_model_may_compute_the_logits_of_only_the_last_position(dtype):
    old, new = pair(dtype)
    new.register_forward_hook(lambda *call: {"logits": call[2]["logits"][:, -1:]})
    assert compare(old, new, run=generate).passed and compare(new, old, run=generate).passed
    new.register_forward_hook(lambda *call: {"logits": call[2]["logits"] * (call[1][0].shape[1] == 1)})
    assert only_culprit(old, new, run=generate)["steps"] == [0]


def test_a_module_that_raises_in_one_step_is_the_only_culprit():
    old, new = pair()
    new.blocks[1].attention.register_forward_hook(lambda *call: 1 / (len(call[1][2]) - 11) and None)
    for side in old, save_run(old, "old.safetensors", run=lambda model: model.generate(IDS, 3)):
        report = compare(side, new, run=lambda model: model.generate(IDS, 3))
        assert "ZeroDivisionError" in report.culprits[0]["message"]
        assert named(report) == ["blocks.1.attention"] and report.culprits[0]["steps"] == [2]
        assert report.culprits[0]["confirmed"] == (side is old)


def test_a_cache_that_the_function_refers_to_is_the_same_in_every_run():
    old, new = pair()
    cache = Cache()
    assert compare(old, new, run=lambda model: [model(IDS, cache), model(IDS[:, :1], cache)]).passed
    assert compare(old, new, run=torch.no_grad()(lambda model: [model(IDS, cache) for _ in "ab"])).passed
    assert len(cache) == 0


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return 1.2 * gradient


@pytest.mark.parametrize("checkpoints", [None, False, True])
def test_a_training_step_replays_its_dropout_and_names_a_wrong_gradient(checkpoints):
    old, new = pair()
    old.checkpoints = new.checkpoints = checkpoints
    # It takes the generator out of step with the old model's.
    new.embed.register_forward_hook(lambda *_: torch.rand(3) is None or None)
    report = compare(old, new, run=train)
    assert report.passed and "head.weight.grad" in [each["sample"] for each in report.results], report
    new.blocks[0].mlp.act = Apply(lambda x: F.gelu(Scaled.apply(x)))
    culprit = only_culprit(old, new, run=train)
    assert (culprit["module"], culprit["check"]) == ("blocks.0.mlp.act", "gradient")
    assert not new.training and all(each.grad is None for each in (*old.parameters(), *new.parameters()))


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: F.linear(x, Scaled.apply(self.weight), self.bias),
        lambda self, x: F.linear(x, self.weight, self.bias.detach()),
        lambda self, x: F.linear(x.detach(), self.weight, self.bias),
        lambda self, x: F.linear(x, self.weight, self.bias).detach(),
    ],
    ids=["weight", "no_bias_gradient", "no_input_gradient", "detached"],
)
def test_kinds_of_wrong_gradient_and_their_replay(forward):
    old, new = pair()
    new.blocks[1].mlp.up.__class__ = type("Wrong", (nn.Linear,), {"forward": forward})
    assert compare(old, new, IDS).passed
    culprit = only_culprit(old, new, IDS, backward=True)
    assert (culprit["module"], culprit["check"]) == ("blocks.1.mlp.up", "gradient")
    assert not eval(culprit["replay"], globals(), {"old": old, "new": new}).passed


@pytest.mark.parametrize("dropout", [nn.Dropout(0.2), nn.Identity()], ids=["rate", "none"])
def test_another_dropout_is_a_fault(dropout):
    old, new = pair()
    new.blocks[0].mlp.drop = dropout
    culprit = only_culprit(old, new, run=train)
    assert culprit["module"] == "blocks.0.mlp.drop"
    assert not eval(culprit["replay"], globals(), {"old": old, "new": new}).passed


def test_no_replay_line_is_given_for_a_fault_that_its_case_cannot_show():
    old, new = pair()
    head = new.head
    head.calls = 0

    def forward(x):
        head.calls += 1
        return F.linear(x, head.weight, head.bias if head.calls != 3 else None)

    head.forward = forward
    culprit = only_culprit(old, new, run=generate)
    assert culprit["steps"] == [2] and culprit["case"] and not culprit["replay"]


def test_draws_that_cannot_be_replayed_are_neither_accused_nor_passed():
    old, new = pair()
    new.blocks[0].mlp.drop = Apply(lambda x: x * (torch.randn(x.shape) > -1.2816) / 0.9)
    report = compare(old, new, run=train)
    assert report.status == 2 and not report.culprits and "cannot be replayed" in str(report)
    new.blocks[1].norm1.eps = 1.0
    [culprit] = compare(old, new, run=train).culprits
    assert (culprit["module"], culprit["confirmed"]) == ("blocks.1.norm1", False)


def test_an_optimizer_takes_the_same_steps_and_leaves_no_trace():
    def steps(model):
        optimizer = torch.optim.AdamW(model.parameters(), 1e-2, foreach=True)
        for _ in range(2):
            train(model)
            optimizer.step()
            optimizer.zero_grad()

    old, new = pair()
    for model in old, new:
        model.large = nn.Parameter(torch.ones(1 << 19))
        model.register_forward_hook(lambda self, _, out: {"logits": out["logits"] + self.large[:50]})
    before = copy.deepcopy(old.state_dict())
    assert compare(old, new, run=steps).passed
    new.blocks[0].norm1.eps = 0.1
    assert only_culprit(old, new, run=steps)["steps"] == [0, 1]
    for model in old, new:
        torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_stored_run_stands_for_either_side():
    old, new = pair(torch.bfloat16)
    path = save_run(old, "old.safetensors", run=lambda model: model.generate(IDS, 3))
    assert compare(path, new, run=lambda model: model.generate(IDS, 3)).passed
    new.blocks[0].mlp.act = nn.GELU("tanh")
    for sides in (path, new), (new, path):
        culprit = only_culprit(*sides, run=lambda model: model.generate(IDS, 3))
        assert culprit["module"] == "blocks.0.mlp.act"


def test_a_stored_training_step_brings_its_draws_and_its_weights_fingerprints():
    old, new = pair()
    path = save_run(old, "old.safetensors", run=train)
    assert compare(path, new, run=train).passed
    new.head.bias.data[0] += 1
    report = compare(path, new, run=train)
    assert named(report) == ["head"] and report.data["model"]["weights"][0]["name"] == "head.bias"


def test_inputs_that_another_machine_rounded_otherwise_are_taken_for_the_stored_ones():
    x = IDS / 7
    assert compare(save_run(torch.exp, "old.safetensors", x), torch.exp, x * (1 + 1e-5)).passed


def test_a_stored_run_refuses_other_inputs_and_another_dtype():
    old, new = pair()
    path = save_run(old, "old.safetensors", IDS)
    with pytest.raises(InputError, match="old.safetensors: the run was stored with other inputs: `ids`"):
        compare(path, new, IDS.flip(0))
    with pytest.raises(InputError, match="stored in float32, and the model is bfloat16"):
        compare(path, new.bfloat16(), IDS)


def test_a_stored_run_and_a_case_of_format_1_still_open():
    folder = Path(__file__).parents[1] / "formats/compare"
    x = (torch.arange(64).view(4, 16) * 37 % 29 - 14) / 8
    old, new = (nn.Sequential(nn.Dropout(), nn.LayerNorm(16, eps)) for eps in (1e-5, 1e-2))
    assert compare(folder / "run-1.safetensors", old, x, backward=True).passed
    assert named(compare(folder / "run-1.safetensors", new, x, backward=True)) == ["1"]
    assert compare(old[1], copy.deepcopy(old[1]), folder / "case-1.safetensors").passed
    assert named(compare(old[1], new[1], folder / "case-1.safetensors")) == [""]


def with_content(data, change):
    size = int.from_bytes(data[:8], "little")
    header = json.loads(data[8 : 8 + size])
    header["__metadata__"]["crossref"] = json.dumps(json.loads(header["__metadata__"]["crossref"]) | change)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data[8 + size :]


def test_a_damaged_stored_run_is_refused_with_the_cause():
    path = save_run(nn.Tanh(), "old.safetensors", IDS.float())
    data = path.read_bytes()
    for damaged, cause in [
        (b"", "it is not a stored run"),
        (b"PK\3\4" + data, "it is not a stored run"),
        (data[:-1], "the file ends before"),
        (data[:-1] + bytes([data[-1] ^ 1]), "the tensor .* is damaged"),
        (with_content(data, {"format": 2}), "it has format 2"),
        (with_content(data, {"kind": "case"}), "it holds a case"),
        (with_content(data, {"calls": [{}]}), "the stored run is damaged"),
        (with_content(data, {"calls": []}), "the stored run is damaged"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=f"old.safetensors: {cause}"):
            compare(path, nn.Tanh(), IDS.float())
