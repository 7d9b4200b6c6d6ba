"""The recipe for `git bisect run`, in a repository whose build picks one of two kernels."""

import subprocess
from pathlib import Path

from models import LOAD, ModelTest, model
from support import PROGRAM

STEP = Path(__file__).parents[2] / "ci/git-bisect"


class GitBisect(ModelTest):
    def git(self, *words):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=True).stdout

    def test_commits_that_cannot_be_judged_are_skipped(self):
        self.git("init")
        sound, wrong = "echo sound::gelu >kernel", "echo faults::tanh_gelu >kernel"
        builds = [sound, sound, "false", "echo missing::gelu >kernel", "false", sound, wrong, wrong]
        for number, build in enumerate(builds):
            self.write("build.sh", f"{build} # {number}")
            self.git("add", "build.sh")
            self.git("commit", "-m", f"commit {number}")
        self.git("bisect", "start", "HEAD", "HEAD~7")
        judge = ["sh", "-c", '"$@" --replace "gelu=$(cat kernel)"', "sh", PROGRAM, "model"]
        self.git("bisect", "run", STEP, "sh build.sh", *judge, model("transformer"), *LOAD)
        self.assertEqual(self.git("log", "-1", "--format=%s", "refs/bisect/bad"), "commit 6\n")
        self.assertRegex(self.git("bisect", "log"), r"# skip: \S+ commit 3")
