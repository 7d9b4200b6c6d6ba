"""The reports, `list` and `env`, as scripts read them."""

import json
import os
import pty
import re
import subprocess
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from support import PROGRAM, ProgramTest, plugin, unruly


class Reports(ProgramTest):
    def test_json_junit_and_terminal_agree(self):
        words = ("picky_softmax", "aten::_softmax", "--dtype", "float16", "--junit", "out/junit.xml")
        report = self.run_planted(1, *words)
        results, summary = report["results"], report["summary"]
        self.assertEqual(+Counter(summary), Counter(result["status"] for result in results))
        self.assertEqual(len({(result["dtype"], result["sample"]) for result in results}), len(results))
        self.assertTrue(all(("case" in result) == bool(result["failures"]) for result in results))
        self.assertIn(f"{len(results)} cases: {summary['pass']} pass, {summary['fail']} fail", self.out)
        suites = ElementTree.parse(self.folder / "out/junit.xml").getroot()
        self.assertEqual(len(suites.findall("*/testcase")), len(results))
        messages = [failure.get("message") for failure in suites.findall("*/testcase/failure")]
        self.assertEqual(len(messages), summary["fail"])
        self.assertTrue(any("only <float32> & nothing else" in message for message in messages))

    def test_a_stored_report_reads_back_whole(self):
        report = self.run_planted(1, "lying_meta", "relu")
        printed = self.out
        self.assertEqual(self.report(1, "report", "show", "report.json"), report)
        self.assertEqual(self.out, printed)
        (self.folder / "pretty.json").write_text(json.dumps(report, indent=2), encoding="utf-8-sig")
        self.assertEqual(self.report(1, "report", "show", "pretty.json"), report)

    def test_users_words_stay_text_in_every_format(self):
        cases = self.write_cases([unruly("raises_markup", sample="a|b `c` <i>\n# d")])
        self.report(1, "replay", cases, "--load", plugin("unruly"), "--junit", "r.xml", "--markdown", "r.md")
        self.assertNotIn("\x1b", self.out)
        self.assertIn("<script>", ElementTree.parse(self.folder / "r.xml").find("*/*/failure").text)
        markdown = (self.folder / "r.md").read_text()
        self.assertIn("## crossref: 1 cause of failure", markdown)
        (row,) = [line for line in markdown.splitlines() if line.startswith("| `unruly")]
        self.assertEqual(row.count("|"), 7)
        outside_code = re.sub(r"(?s)(`+)(?!`).*?(?<!`)\1(?!`)", "", markdown)
        for markup in ("<script>", "@all", "[a](b)", "<i>", "# d"):
            self.assertIn(markup, markdown)
            self.assertNotIn(markup, outside_code)

    def test_results_do_not_depend_on_the_number_of_workers(self):
        def results(workers):
            report = self.report(0, "run", "--op", "relu", "--op", "view", "--backend", "cpu", "-j", workers)
            return [{**result, "seconds": 0} for result in report["results"]]

        self.assertEqual(results("1"), results("3"))

    def test_a_replay_command_survives_an_odd_path(self):
        library = self.folder / "it's a $lib.so"
        library.write_bytes(Path(plugin("planted")).read_bytes())
        words = (
            "--load",
            library.name,
            "--op",
            "planted::lying_meta",
            "--like",
            "relu",
            "--dtype",
            "float32",
        )
        self.call(1, "run", *words, "--failures", "a b")
        command = self.out.split("To run every failure again: ")[1]
        again = subprocess.run(
            command, shell=True, cwd=self.folder, capture_output=True, text=True, check=False
        )
        self.assertEqual(again.returncode, 1, again.stderr)
        self.assertIn(" 0 pass,", again.stdout)

    def test_a_terminal_shows_progress_and_a_log_does_not(self):
        words = ["run", "--op", "relu", "--dtype", "float32", "--backend", "cpu"]
        self.call(0, *words)
        self.assertEqual(self.err, "")
        self.assertNotIn("\x1b", self.out)
        ours, theirs = pty.openpty()
        environment = {**os.environ, "TERM": "xterm"}
        subprocess.run(
            [PROGRAM, *words], stdout=subprocess.DEVNULL, stderr=theirs, env=environment, check=True
        )
        self.assertRegex(os.read(ours, 4096).decode(), r"\r +\d+% .*aten::relu")
        os.close(ours)
        os.close(theirs)

    def test_a_report_on_dev_stdout_is_added_to_a_log(self):
        log = self.folder / self.write("log", "before\n")
        with log.open("a") as out:
            subprocess.run(
                [PROGRAM, "run", "--op", "round", "--markdown", "/dev/stdout"], stdout=out, check=True
            )
        self.assertRegex(log.read_text(), "(?s)^before\n.*## crossref")

    def test_list_names_references_and_backends(self):
        ops = {op["op"]: op for op in self.report(0, "list", "--load", plugin("planted"))["ops"]}
        self.assertEqual(ops["aten::add.Tensor"]["reference"], "eigen")
        self.assertNotIn("sim32", ops["aten::add.Tensor"]["backends"])
        self.assertIn("sim64", ops["fused::add_rms_norm"]["backends"])
        self.assertEqual(ops["planted::hang"]["reference"], "none")

    def test_every_core_overload_has_an_independent_reference(self):
        listing = self.report(0, "list", "--backend", "cpu")
        self.assertEqual(listing["left_out"], {})
        core = [op["reference"] for op in listing["ops"] if op["core"]]
        self.assertGreater(len(core), 180)
        self.assertEqual(set(core), {"eigen"})

    def test_env_says_how_to_build_a_plug_in(self):
        env = self.report(0, "env")
        self.assertTrue(any((Path(folder) / "torch/library.h").exists() for folder in env["torch_include"]))
        self.assertTrue((Path(env["torch_lib"]) / "libtorch_cpu.so").exists())
        self.assertTrue(env["backends"]["cpu"]["available"])
