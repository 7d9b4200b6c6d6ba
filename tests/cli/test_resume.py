"""Runs that are stopped, killed or out of disk, and `--resume`."""

import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

from support import PROGRAM, ProgramTest, plugin, timeless, unruly

HABITS = ["is_wrong", "crashes", "exits", "corrupts_a_value", "raises_markup"]


def members_of(session):
    """Its processes, but those that are dead and only wait to be reaped."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if int(fields[3]) == session and fields[0] != "Z":
            found.append(int(stat.parent.name))
    return found


class Resume(ProgramTest):
    def prepare(self, habits, count=640):
        cases = [unruly("dawdles", 10 + i % 50, sample=f"case/{i}") for i in range(count)]
        for i, habit in enumerate(habits):
            cases[60 + 128 * i] = unruly(habit)
        self.words = [
            "replay",
            self.write_cases(cases),
            "--load",
            plugin("unruly"),
            "--backend",
            "cpu",
            "-j",
            "2",
        ]
        self.words += ["--json", "report.json", "--junit", "report.xml"]
        self.journal = self.folder / "report.json.journal"

    def start(self, *words, **options):
        return subprocess.Popen(
            [PROGRAM, *self.words, *words],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            **options,
        )

    def await_journal(self, run, size):
        while run.poll() is None:
            try:
                if self.journal.stat().st_size >= size:
                    return
            except FileNotFoundError:
                pass
            time.sleep(0.001)

    def assert_no_process_is_left(self, run):
        deadline = time.monotonic() + 60
        while members_of(run.pid) and time.monotonic() < deadline:
            time.sleep(0.005)
        self.assertEqual(members_of(run.pid), [])

    def stall(self, stop):
        """Stops a run whose other units are done, while one of its cases hangs."""
        self.prepare(["is_wrong", "none", "none", "none", "hangs"])
        run = self.start("--timeout", "600", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        self.await_journal(run, 70_000)
        stop(run)
        status = run.wait()
        self.assert_no_process_is_left(run)
        return status

    def test_100_seeded_kills_lose_nothing(self):
        self.prepare(HABITS)
        self.call(1, *self.words)
        whole = timeless(self.read("report.json"))
        self.assertEqual(whole["summary"]["fail"], len(HABITS))
        draws = random.Random(7)
        kills = resumed = 0
        while kills < 100:
            run = self.start("--resume")
            known = self.journal.stat().st_size if self.journal.exists() else 0
            self.await_journal(run, known + draws.randrange(1, 150_000))
            time.sleep(draws.random() / 200)
            # The program alone, or all of its processes at once.
            (
                run.kill
                if draws.random() < 0.5 or run.poll() is not None
                else lambda run=run: os.killpg(run.pid, signal.SIGKILL)
            )()
            kills += run.wait() == -signal.SIGKILL
            resumed += run.returncode == 1 and known > 0
            self.assert_no_process_is_left(run)
            self.assertEqual(timeless(self.read("report.json")), whole)
            ElementTree.parse(self.folder / "report.xml")
            if run.returncode != -signal.SIGKILL:
                self.assertEqual(run.returncode, 1)
                self.assertFalse(self.journal.exists())
        self.assertGreater(resumed, 5)

    def test_ctrl_c_leaves_a_report_that_says_that_it_is_partial(self):
        self.assertEqual(self.stall(lambda run: os.killpg(run.pid, signal.SIGINT)), 130)
        report = self.read("report.json")
        self.assertRegex(report["partial"], r"^SIGINT stopped the run after \d of 5 units of work")
        self.assertEqual([result["sample"] for result in self.failed(report)], ["is_wrong/7"])
        self.assertIn('type="partial"', (self.folder / "report.xml").read_text())
        entries = [
            {"op": "unruly::relu", "check": check, "reason": "known"} for check in ("element", "timeout")
        ]
        self.call(2, "report", "show", "report.json", "--expect", self.table("cpu", *entries))
        self.assertIn("This report is partial", self.out)

    def test_a_stopped_run_goes_on_only_with_the_same_cases(self):
        self.assertEqual(self.stall(lambda run: run.terminate()), 143)
        self.call(2, *self.words, "--timeout", "600", "--resume", "--set", "threads=2")
        self.assertRegex(
            self.err,
            "report.json.journal: the journal is that of another run: .*threads is '1' in the one and '2' in",
        )
        self.call(1, *self.words, "--timeout", "1", "--resume")
        self.assertRegex(self.err, "[1-4] of 5 units of work came from the journal")
        resumed = self.read("report.json")
        self.call(1, *self.words, "--timeout", "1")
        self.assertEqual(timeless(resumed), timeless(self.read("report.json")))

    def test_a_full_disk_replaces_no_good_file(self):
        self.prepare(["is_wrong"])
        self.call(1, *self.words)
        good = (self.folder / "report.json").read_bytes()
        for limit in (0, 30, 50_000):
            run = self.start(
                preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            )
            self.assertEqual(run.wait(), 2)
            self.assertEqual((self.folder / "report.json").read_bytes(), good)
            self.assertEqual(list(self.folder.glob("*.part")), [])
        whole = timeless(self.read("report.json"))
        self.call(1, *self.words, "--resume")
        self.assertEqual(timeless(self.read("report.json")), whole)

    def test_another_file_is_not_taken_for_a_journal(self):
        self.call(2, "run", "--op", "relu", "--journal", self.write("notes.txt", "mine"))
        self.assertIn("notes.txt: this file is no journal", self.err)
        self.assertEqual((self.folder / "notes.txt").read_text(), "mine")
