"""Measures time and memory for as many cases as the default run has, and for ten times as many.

python benchmarks/growth.py build/bin/crossref

The cases are small, so that what a run keeps for each one is not hidden by the kernels' work.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

OPS = ("relu", "neg", "abs", "sigmoid", "exp", "floor", "sum", "clone")
DTYPES = ("float32", "float64", "bfloat16")


def write_cases(path: Path, seeds: range) -> None:
    with path.open("w") as file:
        for seed in seeds:
            tensor = {"dtype": DTYPES[seed % len(DTYPES)], "sizes": [1 + seed % 5, 1 + seed % 7]}
            case = {"format": 1, "op": OPS[seed % len(OPS)], "seed": seed, "args": {"self": tensor}}
            print(json.dumps(case), file=file)


def measure(program: str, files: list[Path], count: int) -> None:
    reports = ["--json", str(files[0].with_name("r.json")), "--html", str(files[0].with_name("r.html"))]
    command = ["time", "-qf", "%e %M", program, "replay", "--backend", "cpu", *reports, *map(str, files)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stdout + done.stderr)
    seconds, kib = done.stderr.split()[-2:]
    print(f"{count:>10,} cases {float(seconds):6.1f} s {int(kib) * 1024 / 1e6:6.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures how time and memory grow with the cases.")
    parser.add_argument("crossref")
    parser.add_argument("--cases", type=int, default=430_000, help="the smaller number")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / f"{part}.jsonl" for part in range(10)]
        for part, path in enumerate(files):
            write_cases(path, range(part * options.cases, (part + 1) * options.cases))
        for parts in (1, 10):
            measure(options.crossref, files[:parts], parts * options.cases)


if __name__ == "__main__":
    main()
