"""What lets `model` and `bisect` take a large model: layers, shared workers, mapped weights and progress."""

import os
import pty
import shutil
import subprocess
import zipfile
from unittest import mock

from models import LOAD, ModelTest, model, named
from support import PROGRAM


def checked_modules(report):
    return {node["module"] for node in report["model"]["nodes"] if node["status"]}


class Layers(ModelTest):
    def test_a_glob_selects_modules_with_all_that_is_inside_them(self):
        report = self.bisect(0, "transformer", "--layer", "*.1.mlp", "--layer", "head")
        self.assertEqual(checked_modules(report), {"head", *(f"blocks.1.mlp.{i}" for i in range(3))})
        self.assertEqual(report["model"]["layers"], ["*.1.mlp", "head"])

    def test_a_glob_that_selects_nothing_is_an_error(self):
        words = ("bisect", model("transformer"), "--layer", "head", "--layer")
        self.refused("'blocks.1'", *words, "block.1")
        self.refused("whole path, such as 'blocks.0.mlp'", *words, "mlp")

    def test_a_fault_inside_them_is_found_and_confirmed(self):
        words = ("--replace", "@gelu_1=scaled::gelu", "--layer", "blocks.1")
        (culprit,) = self.bisect(1, "transformer", *words)["culprits"]
        self.assertEqual((culprit["node"], culprit["confirmed"]), ("gelu_1", True))

    def test_a_fault_outside_them_fails_the_model_and_is_laid_at_none_of_their_nodes(self):
        words = ("--replace", "gelu=sound::gelu", "--replace", "@gelu_2=scaled::gelu", "--layer", "blocks.1")
        report = self.bisect(1, "transformer", *words)
        self.assertEqual((report["culprits"], report["model"]["amplifies"]), ([], False))
        self.assertIn("the fault lies there", self.out)

    def test_a_culprit_is_not_confirmed_while_another_lies_outside_them(self):
        report = self.bisect(1, "transformer", "--replace", "gelu=scaled::gelu", "--layer", "blocks.1")
        self.assertEqual(
            [(each["node"], each["confirmed"]) for each in report["culprits"]], [("gelu_1", False)]
        )
        self.assertIn("another fault lies there", self.out)

    def test_a_region_inside_them_is_found(self):
        words = ("--replace", "gelu=faults::forgetful_gelu", "--layer", "blocks.1", "--layer", "blocks.2")
        report = self.bisect(1, "transformer", *words)
        self.assertEqual([culprit["region"] for culprit in report["culprits"]], [["gelu_1", "gelu_2"]])


class Calls(ModelTest):
    def test_culprits_say_which_call_of_their_module_they_are_in(self):
        words = [
            word for node in ("gelu", "gelu_4", "gelu_5") for word in ("--replace", f"@{node}=scaled::gelu")
        ]
        culprits = self.bisect(1, "repeated", *words)["culprits"]
        self.assertEqual(
            [(each["module"], each["call"]) for each in culprits], [("cell", 0), ("cell", 2), ("cell", 2)]
        )


class SharedWorkers(ModelTest):
    def test_a_fault_in_one_of_atens_kernels_is_laid_at_its_own_node(self):
        with mock.patch.dict(os.environ, FAULTY_RELU="1"):
            report = self.bisect(1, "relus")
        self.assertEqual(named(report), [("relu_2", "crash"), ("relu_4", "element")])
        statuses = [node["status"] for node in report["model"]["nodes"] if node["op"] == "aten::relu"]
        self.assertEqual(statuses, ["pass", "pass", "fail", "pass", "fail", "pass"])


class MappedWeights(ModelTest):
    def test_a_large_weight_keeps_what_is_written_to_it_between_its_uses(self):
        (output, *_) = self.bisect(0, "rewritten_weights")["model"]["outputs"]
        self.assertLess(output["baseline"], 1e-5)

    def test_a_repacked_archive_holds_the_same_weights(self):
        outputs = self.judge(0, "transformer")["model"]["outputs"]
        for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with (
                zipfile.ZipFile(model("transformer")) as old,
                zipfile.ZipFile(self.folder / "net.pt2", "w", method) as new,
            ):
                for entry in old.namelist():
                    new.writestr(entry, old.read(entry))
            self.assertEqual(self.report(0, "model", "net.pt2")["model"]["outputs"], outputs)

    def test_a_file_that_changes_during_the_run_gives_no_verdict(self):
        shutil.copy(model("transformer"), self.folder / "net.pt2")
        words = ("model", "net.pt2", *LOAD, "--replace", "gelu=faults::appending_gelu")
        self.refused("net.pt2: the file has changed during the run", *words)


class Progress(ModelTest):
    def test_a_terminal_shows_it_and_a_log_does_not(self):
        words = (
            "bisect",
            model("transformer"),
            *LOAD,
            "--replace",
            "gelu=faults::hanging_gelu",
            "--timeout",
            "0.5",
        )
        ours, theirs = pty.openpty()
        environment = os.environ | {"TERM": "xterm"}
        subprocess.run(
            [PROGRAM, *words],
            stdout=subprocess.DEVNULL,
            stderr=theirs,
            env=environment,
            cwd=self.folder,
            check=False,
        )
        shown = os.read(ours, 1 << 16).decode()
        os.close(ours)
        os.close(theirs)
        self.assertRegex(shown, r"\r +\d+%  run 3, candidate  blocks.1.mlp.1\x1b")
        self.bisect(0, "rms")
        self.assertEqual(self.err, "")
