"""`crossref compare` on two .pt2 files."""

import json
import shlex
import zipfile
from pathlib import Path

import pytest
import torch
from programs import CROSSREF, call, report
from torch import nn
from torch_crossref import InputError
from torch_crossref._comparison.exported.files import compare_files
from torch_crossref._comparison.session import Options

X = torch.randn(16, 32, generator=torch.Generator().manual_seed(0))


class Block(nn.Module):
    """With a factor, its norm is written by hand."""

    def __init__(self, factor=None):
        super().__init__()
        self.linear, self.factor = nn.Linear(32, 32), factor

    def forward(self, x):
        if self.factor is None:
            return x + self.linear(nn.functional.layer_norm(x, (32,)))
        scale = (x.var(-1, keepdim=True, correction=0) + 1e-5).rsqrt()
        return x + self.linear(self.factor * (x - x.mean(-1, True)) * scale)


class Net(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def blocks(*factors):
    torch.manual_seed(1)
    return nn.Sequential(*map(Block, factors))


def save(name, model, x=X, **options):
    torch.export.save(torch.export.export(model, (x,), **options), name)
    return name


def compare(old, new, inputs="", backward=False, **options):
    return compare_files(old, new, inputs, backward, Options(**options))


def culprits(findings):
    return [(each["module"], each["call"], each["confirmed"]) for each in findings["culprits"]]


def is_clean(findings):
    return {each["status"] for each in findings["results"]} == {"pass"}


def write_inputs(**tensors):
    header, content = {}, b""
    for name, tensor in tensors.items():
        start, content = len(content), content + bytes(tensor.flatten().view(torch.uint8).tolist())
        header[name] = {"dtype": "F32", "shape": list(tensor.shape), "data_offsets": [start, len(content)]}
    text = json.dumps(header).encode()
    Path("inputs.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + content)
    return "inputs.safetensors"


def edited(path, ending, change):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile("edited.pt2", "w") as target:
        for name in source.namelist():
            target.writestr(name, change(source.read(name)) if name.endswith(ending) else source.read(name))
    return "edited.pt2"


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return save(str(tmp_path_factory.mktemp("old") / "old.pt2"), blocks(None, None, None, None))


def test_the_one_wrong_block_among_rewritten_ones_is_named_and_its_command_fails_too(old):
    (culprit,) = report(1, "compare", old, save("it's new.pt2", blocks(1, 1, 1, 2)))["culprits"]
    assert (culprit["module"], culprit["class"], culprit["confirmed"]) == ("3", "Block", True)
    assert culprit["source"].startswith(f"{__file__}:")
    assert "Only these layers were searched: 3" in call(1, *shlex.split(culprit["replay"]))


def test_a_rewritten_and_decomposed_graph_is_clean_forwards_and_backwards(old):
    torch.export.save(torch.export.export(blocks(1, 1, 1, 1), (X,)).run_decompositions(), "new.pt2")
    findings = compare(old, "new.pt2", backward=True)
    assert is_clean(findings)
    assert {"input.grad", "0.linear.weight.grad"} <= {each["sample"] for each in findings["results"]}


def test_a_module_that_is_called_twice_is_one_module_and_the_ops_own_line_is_given():
    class Act(nn.Module):
        late = 0.5

        def forward(self, x):
            y = nn.functional.gelu(x)
            return y * (self.late if len(x) == 8 else 0.5)

    model = Net(lambda net, x: net.act(net.act(x)[:8]), act=Act())
    first = save("old.pt2", model)
    model.act.late = 0.6
    findings = compare(first, save("new.pt2", model))
    assert culprits(findings) == [("act", 1, True)]
    assert findings["culprits"][0]["source"].endswith("return y * (self.late if len(x) == 8 else 0.5)")


def test_results_pair_whatever_the_order_in_which_they_are_made():
    def rotate(net, x):
        cos, sin = net.angles(x)
        return x * cos - sin

    def sine_first(_, x):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            sin = x.float().sin()
            return x.cos(), sin

    first = save("old.pt2", Net(rotate, angles=Net(lambda _, x: (x.cos(), x.sin()))))
    findings = compare(first, save("new.pt2", Net(rotate, angles=Net(sine_first))))
    assert is_clean(findings)
    assert findings["model"]["unpaired"] == []


def test_a_mapping_pairs_renamed_modules_and_a_changed_weight_is_named():
    torch.manual_seed(0)
    linear = nn.Linear(32, 32)
    first = save("old.pt2", Net(lambda net, x: net.a(x), a=linear))
    linear.bias.data[3] += 1
    findings = compare(first, save("new.pt2", Net(lambda net, x: net.b(x), b=linear)), mapping={"a": "b"})
    assert culprits(findings) == [("b", 0, True)]
    assert [each["name"] for each in findings["model"]["weights"]] == ["b.bias"]


def test_other_inputs_may_have_any_size_that_the_export_allows():
    rows = {"dynamic_shapes": [{0: torch.export.Dim("rows", max=64)}]}
    first = save("old.pt2", Net(lambda _, x: x.view(2 * x.shape[0], 16).clamp(max=9)), **rows)
    second = save("new.pt2", Net(lambda _, x: x.view(2 * x.shape[0], 16).clamp(max=8)), **rows)
    assert is_clean(compare(first, second))
    assert culprits(compare(first, second, write_inputs(x=10 * X[:5]))) == [("", 0, True)]
    with pytest.raises(InputError, match=r"'x' from inputs.safetensors has a size of 80, which is outside"):
        compare(first, second, write_inputs(x=X.repeat(5, 1)))
    with pytest.raises(InputError, match="has no input 'y'. It has x"):
        compare(first, second, write_inputs(x=X, y=X))


def test_wrong_files_get_clear_errors(old):
    Path("text.pt2").write_text("no archive")
    torch.save({}, "state.pt2")
    for name, message in {
        "absent.pt2": "absent.pt2: cannot read it: No such file",
        "text.pt2": "text.pt2: it is not a whole .pt2 file",
        "state.pt2": "state.pt2: the archive has no models/model.json",
        save("short.pt2", nn.ReLU(), X[:3]): r"is float32 \[16, 32\], and the model takes float32 \[3, 32\]",
        save("half.pt2", blocks(None).half(), X.half()): "export the old model in float16 too",
    }.items():
        with pytest.raises(InputError, match=message):
            compare(old, name)
    for ending, change, message in (
        ("model.json", lambda text: text[:100], "model.json: it is damaged"),
        ("weight_0", lambda content: content[:8], "the weight '0.linear.weight': it is damaged"),
        ("model.json", lambda text: text.replace(b"aten.linear", b"my.linear"), "given with --import"),
    ):
        with pytest.raises(InputError, match=message):
            compare(old, edited(old, ending, change))
    assert "text.pt2: it is not a whole" in call(2, CROSSREF, "compare", "text.pt2", old)


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


def test_nothing_in_a_file_is_run_as_code(old):
    def pickled(_):
        torch.save(((Touches(),), {}), "sample.pt", pickle_protocol=2)
        return Path("sample.pt").read_bytes()

    path = edited(old, "sample_inputs/model.pt", pickled)
    with pytest.raises(InputError, match="without running pickled code. Give input with --inputs"):
        compare(path, path)
    assert is_clean(compare(path, path, write_inputs(any_name=X)))
    for ending, before, after, message in (
        ("weights_config.json", b'"use_pickle": false', b'"use_pickle": true', "it is a pickled object"),
        ("model.json", b"torch.ops.aten.linear.default", b"os.getcwd", "does not know this function"),
        ("model.json", b"aten.linear", b"_crossref.records", "does not run this op"),
    ):
        with pytest.raises(InputError, match=message):
            compare(old, edited(old, ending, lambda text, pair=(before, after): text.replace(*pair)))
    assert not Path("touched").exists()
    torch.load("sample.pt", weights_only=False)
    assert Path("touched").exists()
