"""Plants faults in models, and checks that `crossref bisect` names each and accuses nothing sound.

    python examples/models/plant.py --faults 3 MODEL...

Each model is bisected as it is, with sound replacements at every node that has one, and then with one fault
at a time, at a seeded node. All of this is done in float32 and bfloat16, unless --dtype says otherwise.
"""

import argparse
import json
import math
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

Report = dict[str, Any]

FAULTS = ["scaled", "one_wrong", "no_tail", "makes_nan", "transposed"]
# The last three elements of these may really be zero, in which case the planted bug would have no effect.
SPARSE = {"relu", "relu_", "threshold_backward", "max_pool2d", "max_pool2d_with_indices_backward", "softmax"}


class Trials:
    def __init__(self, build: Path, model: Path, dtype: str) -> None:
        self.program = str(build / "bin/crossref")
        self.flags = ["--load", str(build / "lib/libmodel-stand-ins.so")]
        self.model = model
        self.dtype = dtype
        self.wrong = 0
        self.known: set[str] = set()  # The nodes that fail even without a planted bug.

    def bisect(self, what: str, replacements: list[str], culprits: list[str]) -> Report:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            command = [
                self.program,
                "bisect",
                str(self.model),
                "--json",
                "-",
                "--failures",
                folder,
                *self.flags,
            ]
            command += [f"--replace={pair}" for pair in replacements]
            command += [] if self.dtype == "own" else ["--dtype", self.dtype]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode > 1:
            sys.exit(done.stderr)
        report: Report = json.loads(done.stdout)
        named = {culprit["node"] for culprit in report["culprits"] if culprit["confirmed"]}
        cheap = report["runs"] <= 2 * math.log2(len(report["model"]["nodes"])) + 6
        right = named - self.known == set(culprits) and done.returncode == bool(named) and cheap
        self.wrong += not right
        found = ", ".join(f"{culprit['node']} ({culprit['check']})" for culprit in report["culprits"])
        print(
            "ok   " if right else "WRONG",
            f"{self.model.stem} {self.dtype} {what}: {found or 'no culprit'};",
            f"{report['runs']} runs, {time.monotonic() - start:.1f} s",
            flush=True,
        )
        return report

    def run(self, faults: int, seed: int) -> None:
        listing = subprocess.check_output(
            [self.program, "list", "--op", "sound::*", "--json", "-", *self.flags]
        )
        available = {op["op"].removeprefix("sound::") for op in json.loads(listing)["ops"]}
        plain = self.bisect("as it is", [], [])
        self.known = {culprit["node"] for culprit in plain["culprits"]}
        nodes = {node["node"]: node["op"] for node in plain["model"]["nodes"]}
        short = {op: op.removeprefix("aten::").split(".")[0] for op in nodes.values()}
        places = [node for node, op in nodes.items() if short[op] in available]
        self.bisect("sound", sorted({f"{nodes[node]}=sound::{short[nodes[node]]}" for node in places}), [])
        draw = random.Random(f"{seed} {self.model.stem} {self.dtype}")
        for node in draw.sample([node for node in places if node not in self.known], faults):
            op = short[nodes[node]]
            # An op that works in place has no strides of its own to get wrong.
            unfit = {"no_tail"} if op in SPARSE else set()
            unfit |= {"transposed"} if op.endswith("_") else set()
            fault = draw.choice([fault for fault in FAULTS if fault not in unfit])
            self.bisect(f"{fault} at {node}", [f"@{node}={fault}::{op}"], [node])


def main() -> int:
    parser = argparse.ArgumentParser(
        description="Plants faults in models, and checks that bisect names each."
    )
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--dtype", action="append", help="a dtype, or 'own' for no cast")
    parser.add_argument("--faults", type=int, default=3, help="for each model and dtype")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    wrong = 0
    for model in options.models:
        for dtype in options.dtype or ["float32", "bfloat16"]:
            trials = Trials(options.build, model, dtype)
            trials.run(options.faults, options.seed)
            wrong += trials.wrong
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
