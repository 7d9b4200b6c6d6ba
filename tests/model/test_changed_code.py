"""A stored run against other code of the model."""

import torch
from support import ProgramTest
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    """With a factor, its norm is written out by hand."""

    def __init__(self, factor):
        super().__init__()
        self.linear = nn.Linear(16, 16)
        self.factor = factor

    def forward(self, x):
        if self.factor is None:
            return x + self.linear(functional.layer_norm(x, (16,)))
        scale = (x.var(-1, keepdim=True, correction=0) + 1e-5).rsqrt()
        return x + self.linear(self.factor * (x - x.mean(-1, keepdim=True)) * scale)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class ChangedCode(ProgramTest):
    def export(self, name, *parts):
        """Each part is a function, or the factor of a block."""
        torch.manual_seed(0)
        x = torch.randn(1, 2, 8, 16)
        model = nn.Sequential(*(Function(part) if callable(part) else Block(part) for part in parts))
        torch.export.save(torch.export.export(model, (x,)), self.folder / name)
        return name

    def store(self, *parts):
        """As it is stored now, and as the first release did."""
        self.call(0, "model", self.export("old.pt2", *parts), "--save-run", "run.json")
        run = self.read("run.json")
        del run["graph"]
        for entry in run["outputs"] + run["values"]:
            for key in ("module", "sizes", "value"):
                entry.pop(key, None)
        return "run.json", self.write("older.json", run)

    def test_another_argument_is_no_fault_of_the_stored_run(self):
        def attention(scale):
            return lambda x: functional.scaled_dot_product_attention(x, x, x, scale=scale)

        runs = self.store(None, attention(0.35))
        new = self.export("new.pt2", None, attention(0.7))
        for run in runs:
            report = self.report(1, "bisect", new, "--baseline", run)
            self.assertEqual([each["node"] for each in report["culprits"]], ["scaled_dot_product_attention"])
            self.assertNotIn("that run was wrong", self.out)

    def test_a_stored_run_of_the_same_graph_can_be_the_wrong_one(self):
        self.store(torch.sin, torch.tanh)
        run = self.read("run.json")
        run["values"][-1]["reference"]["sums"][0] += 1
        self.call(0, "bisect", "old.pt2", "--baseline", self.write("run.json", run))
        self.assertIn("From tanh (aten::tanh) on", self.out)

    def test_a_rewrite_fails_in_the_block_that_is_wrong(self):
        runs = self.store(None, None, None)
        sound, wrong = self.export("sound.pt2", 1, 1, 1), self.export("wrong.pt2", 1, 2, 1)
        for run in runs:
            self.call(0, "model", sound, "--baseline", run)
            self.call(1, "model", wrong, "--baseline", run)
        report = self.report(1, "bisect", wrong, "--baseline", "run.json")
        (culprit,) = report["culprits"]
        modules = {node["node"]: node["module"] for node in report["model"]["nodes"]}
        self.assertEqual({modules[node] for node in culprit["region"]}, {"1", "1.linear"})

    def test_outputs_of_the_same_size_are_told_apart(self):
        runs = self.store(None, torch.neg)
        new = self.export("new.pt2", 1)
        for run in runs:
            self.call(1, "model", new, "--baseline", run)

    def test_an_output_that_an_older_run_cannot_judge_is_refused(self):
        self.store(None, lambda x: x.argmax(-1))
        new = self.export("new.pt2", 1, lambda x: x.argmin(-1))
        self.call(1, "model", new, "--baseline", "run.json")
        self.call(2, "model", new, "--baseline", "older.json")
        self.assertIn("Store the run again", self.err)

    def test_a_small_output_may_come_from_other_tensors(self):
        self.store(None, lambda x: x.square().mean())
        sound = self.export(
            "new.pt2", None, lambda x: (x[:, 0] ** 2 / 256).sum() + (x[:, 1] ** 2 / 256).sum()
        )
        self.call(0, "model", sound, "--baseline", "run.json")
