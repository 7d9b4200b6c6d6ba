"""The job-array recipe, on a Slurm cluster of one node that the test starts on loopback."""

import os
import shutil
import socket
import subprocess
import time
import unittest
from pathlib import Path

from support import PROGRAM, ProgramTest, plugin, timeless

RECIPE = Path(__file__).parents[2] / "ci/recipes/slurm.sh"
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=3
PartitionName=all Nodes=node Default=YES State=UP
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Requests(ProgramTest):
    def of_jobs(self, **variables):
        """The names of sbatch's variables for the array and for the merge."""
        sbatch = self.folder / "sbatch"
        sbatch.write_text('#!/bin/bash\necho "${!SBATCH_@}" >>requests\necho 1\n')
        sbatch.chmod(0o755)
        environment = {"PATH": f"{self.folder}:{os.defpath}", "CROSSREF": str(PROGRAM), **variables}
        subprocess.run(
            [RECIPE, "2", "out"], cwd=self.folder, env=environment, capture_output=True, check=True
        )
        return [set(line.split()) for line in (self.folder / "requests").read_text().splitlines()[-2:]]

    def test_the_merge_asks_for_no_gpu(self):
        names = ["GPUS_PER_TASK", "GPUS_PER_SOCKET", "MEM_PER_GPU", "GRES", "PARTITION", "ACCOUNT"]
        asked = {f"SBATCH_{name}": "1" for name in names}
        self.assertEqual(self.of_jobs(**asked), [set(asked), {"SBATCH_ACCOUNT"}])
        self.assertEqual(self.of_jobs(SBATCH_PARTITION="a", SHARD_OPTIONS="--gpus=1")[1], set())
        self.assertEqual(self.of_jobs(SBATCH_PARTITION="a")[1], {"SBATCH_PARTITION"})


@unittest.skipUnless(
    os.geteuid() == 0 and shutil.which("slurmctld"), "it needs root, slurmctld, slurmd and munge"
)
class Slurm(ProgramTest):
    def start(self, *words):
        with (self.folder / f"{words[0]}.log").open("w") as log:
            daemon = subprocess.Popen(words, env=self.environment, stdout=log, stderr=log)
        self.addCleanup(daemon.wait)
        self.addCleanup(daemon.terminate)

    def await_true(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(
                time.monotonic(), deadline, [log.read_text()[-1000:] for log in self.folder.glob("*.log")]
            )
            time.sleep(0.1)

    def setUp(self):
        super().setUp()
        host = socket.gethostname().partition(".")[0]
        self.write(
            "slurm.conf",
            CONFIGURATION.format(host=host, ports=[free_port(), free_port()], folder=self.folder),
        )
        self.environment = {
            **os.environ,
            "SLURM_CONF": str(self.folder / "slurm.conf"),
            "CROSSREF": PROGRAM,
            "WAIT": "1",
        }
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        self.start(
            "munged", "-F", "-f", *(f"--{flag}={self.folder}/munge.{end}" for flag, end in files.items())
        )
        self.await_true((self.folder / "munge.socket").exists)
        self.start("slurmctld", "-D")
        self.start("slurmd", "-D", "-N", "node")
        state = ["sinfo", "-h", "-o", "%t"]
        self.await_true(
            lambda: (
                subprocess.run(state, env=self.environment, capture_output=True, check=False).stdout
                == b"idle\n"
            )
        )

    def test_the_merged_array_equals_the_whole_run(self):
        stale = {"op": "planted::honest_meta", "check": "element", "dtype": "float32", "reason": "mended"}
        words = [
            "--load",
            plugin("planted"),
            "--op",
            "planted::*_meta",
            "--like",
            "relu",
            "--dtype",
            "float32",
        ]
        words += ["--expect", self.table("cpu", stale), "--refuses", "it's a $word"]
        done = subprocess.run(
            [RECIPE, "3", "the run", *words],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            check=False,
            timeout=600,
        )
        self.assertEqual(done.returncode, 1, done.stderr)
        whole = self.report(1, "run", *words, "--failures", self.folder / "the run/failures")
        self.assertGreater(whole["summary"]["xpass"], 0)
        self.assertEqual(timeless(self.read("the run/report.json")), timeless(whole))
        self.assertIn("unexpected success", (self.folder / "the run/report.html").read_text())
