"""What is read of a .pt2, and what is refused."""

import pickle
import zipfile
from io import BytesIO
from pathlib import Path

from models import LOAD, ModelTest, model


def rewritten(archive, change):
    with zipfile.ZipFile(archive) as old, zipfile.ZipFile(content := BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return content.getvalue()


class Loading(ModelTest):
    def test_wrappers_buffers_tuples_and_symbolic_sizes(self):
        report = self.bisect(0, "features")
        errors = {output["name"]: output["candidate"] for output in report["model"]["outputs"]}
        self.assertIn("b_calls", errors)
        self.assertLess(errors["output 0"], 1e-6)
        self.assertGreater(errors["output 1"], 1e-4, "autocast computes this one in bfloat16")
        self.assertEqual(report["summary"]["fail"], 0)

    def test_a_decomposed_graph(self):
        self.assertGreater(self.bisect(0, "decomposed")["summary"]["pass"], 100)

    def test_inputs_of_other_sizes_bind_the_symbols(self):
        self.bisect(
            0, "transformer", "--inputs", self.safetensors(anything=[3, 20, 16]), "--harvest", "calls.jsonl"
        )
        self.assertIn("[3,2,20,8]", (self.folder / "calls.jsonl").read_text())
        self.judge(0, "features", "--inputs", self.safetensors(X=[4, 9, 8]))

    def test_complex_scalars(self):
        self.assertLess(self.bisect(0, "complex")["model"]["outputs"][0]["candidate"], 1e-6)

    def test_shifts_and_masks_of_sizes(self):
        self.bisect(0, "shifts", "--inputs", self.safetensors(x=[2, 13, 16]), "--harvest", "calls.jsonl")
        calls = (self.folder / "calls.jsonl").read_text()
        self.assertIn("[2,6,16]", calls)
        self.assertIn("[52,4]", calls)

    def test_inputs_that_were_saved_on_a_gpu(self):
        def on_gpu(name, content):
            if name.endswith("sample_inputs/model.pt"):
                return rewritten(BytesIO(content), on_gpu)
            if name.endswith("data.pkl"):
                self.assertIn(b"X\3\0\0\0cpu", content)
            return content.replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:0")

        (self.folder / "gpu.pt2").write_bytes(rewritten(model("convnet"), on_gpu))
        moved, original = (self.report(0, "model", each)["model"] for each in ("gpu.pt2", model("convnet")))
        self.assertEqual((moved["notes"], moved["outputs"]), (original["notes"], original["outputs"]))

    def test_inputs_that_do_not_fit(self):
        for name, shapes, cause in [
            ("transformer", {"x": [9, 7, 16]}, "of at most 8"),
            ("transformer", {"x": [2, 7, 15]}, "in dimension 2 the model takes 16"),
            ("transformer", {"x": [2, 7]}, "takes 3 dimensions"),
            ("features", {"x": [2, 6, 8]}, "in dimension 1"),
            ("features", {"extra_bais": [8]}, "did you mean 'extra_bias'"),
        ]:
            self.refused(cause, "model", model(name), "--inputs", self.safetensors(**shapes))
            self.assertIn("inputs.safetensors", self.err)

    def test_what_cannot_be_run_is_refused_by_node_and_name(self):
        self.refused("(torch.ops.higher_order.cond): of the higher-order ops", "model", model("cond"))
        self.refused(
            "the node dropout (torch.ops.aten.dropout.default): it draws random", "model", model("dropout")
        )
        self.refused(
            "the node tanh_gelu (torch.ops.faults.tanh_gelu.default): no such op",
            "model",
            model("custom_value"),
        )
        self.refused("give this with --package", "model", model("sound.package"))

    def test_a_broken_archive(self):
        whole = Path(model("convnet")).read_bytes()
        middle = whole.index(b"aten.conv2d")
        for content, cause in [
            (b"", "no zip archive"),
            (whole[: len(whole) // 2], "corrupt or cut off"),
            (whole[:middle] + b"\0" + whole[middle + 1 :], "models/model.json"),
        ]:
            (self.folder / "broken.pt2").write_bytes(content)
            self.refused(cause, "model", "broken.pt2")
            self.assertIn("broken.pt2", self.err)

    def test_broken_records(self):
        def swap(old, new):
            return lambda content: content.replace(old, new, 1)

        for record, edit, cause in [
            ("model.json", lambda content: content[:-9], "parse error"),
            ("model.json", lambda _: b"[" * 100000, "nested more than"),
            ("model.json", lambda _: b" " * (300 << 20), "the limit is"),
            ("model.json", swap(b'"major": 8', b'"major": 9'), "version 9 of the export schema"),
            ("model.json", swap(b'{"name": "batch_norm"}', b'{"name": "later"}'), "nothing before it makes"),
            ("model.json", swap(b'"inputs": [{"name"', b'"inptus": [{"name"'), "the node conv2d"),
            ("weight_0", lambda content: content[:8], "need more than the 8 bytes"),
            ("weight_0", lambda _: bytes(200 << 20), "times its size"),
            ("weights_config.json", swap(b'"as_int": 8', b'"as_int": -8'), "negative"),
            ("weights_config.json", swap(b'"use_pickle": false', b'"use_pickle": true'), "pickled object"),
        ]:
            with self.subTest(cause):
                self.refused(cause, "model", self.edited("convnet", record, edit))

    def test_no_code_in_a_pickle_runs(self):
        class Trap:
            def __reduce__(trap):
                return Path.touch, (self.folder / "sprung",)

        def with_trap(content):
            changed = BytesIO()
            with zipfile.ZipFile(BytesIO(content)) as old, zipfile.ZipFile(changed, "w") as new:
                for entry in old.namelist():
                    new.writestr(
                        entry, pickle.dumps(Trap(), 2) if entry.endswith(".pkl") else old.read(entry)
                    )
            return changed.getvalue()

        for path in (self.edited("convnet", "model.pt", with_trap), model("pickled_input")):
            self.call(0, "model", path)
            self.assertIn("they are made up", self.out)
        self.assertFalse((self.folder / "sprung").exists())

    def test_flags_that_do_not_fit_the_model(self):
        for flags, cause in [
            (("--replace", "aten::gleu=sound::gelu"), "did you mean 'aten::gelu'"),
            (("--replace", "gelu=sound::gleu"), "did you mean 'sound::gelu'"),
            (("--replace", "@gelu_7=sound::gelu"), "unknown node"),
            (("--replace", "gelu=sound::conv2d"), "no argument to match 'weight'"),
            (("--replace", "gelu"), "expected OP=OTHER_OP"),
            (("--dtype", "int8"), "not int8"),
            (("--backend", "sim32"), "a kernel for no op of this model"),
            (("--memory-format", "chanels_last"), "did you mean 'channels_last'"),
        ]:
            self.refused(cause, "model", model("transformer"), *LOAD, *flags)
