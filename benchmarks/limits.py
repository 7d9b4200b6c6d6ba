"""Measures how soon, and in how much memory, each reader refuses a file that is past a limit.

python benchmarks/limits.py build/bin/crossref
"""

import argparse
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

MIB = 1 << 20
COMMANDS = {
    "case": ["replay", "--backend", "cpu"],
    "table": ["run", "--op", "relu", "--backend", "cpu", "--expect"],
    "spec": ["run", "--op", "relu", "--backend", "cpu", "--spec"],
    "report": ["report", "show"],
}


def texts() -> Iterator[tuple[str, bytes]]:
    start = b'{"format": 1, "comment": '
    yield "nesting", start + b"[" * (250 * MIB)
    yield "a long string", start + b'"' + b"x" * (250 * MIB)
    yield "a long list", start + b"[" + b"0," * (125 * MIB)
    yield "a long number", start + b"1" * (250 * MIB)
    yield "many keys", b"{" + b"".join(b'"%d": 0,' % key for key in range(MIB))
    yield "nesting in UTF-16", (start.decode() + "[" * (125 * MIB)).encode("utf-16")


def measure(label: str, command: list[str], feed: bytes = b"") -> None:
    # A child of this process would count its memory too, so GNU time stands between.
    done = subprocess.run(["time", "-qf", "%e %M", *command], input=feed, capture_output=True, check=False)
    *message, figures = done.stderr.decode().splitlines()
    seconds, kib = figures.split()
    megabytes = int(kib) * 1024 / 1e6
    print(f"{label:28} exit {done.returncode} {seconds:>5} s {megabytes:4.0f} MB  {message[-1][-70:]}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the refusal of files that are past a limit.")
    parser.add_argument("crossref")
    program = parser.parse_args().crossref
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "input"
        for name, content in texts():
            path.write_bytes(content)
            for reader, words in COMMANDS.items():
                measure(f"{reader}: {name}", [program, *words, str(path)])
        with path.open("wb") as file:
            file.truncate(5000 * MIB)
        for reader, words in COMMANDS.items():
            measure(f"{reader}: a large file", [program, *words, str(path)])
        measure("case: a long pipe", [program, *COMMANDS["case"], "-"], b" " * (100 * MIB))
        for name, method, size in (
            ("nesting", zipfile.ZIP_STORED, 250),
            ("a large graph", zipfile.ZIP_STORED, 300),
            ("a zip bomb", zipfile.ZIP_DEFLATED, 250),
        ):
            with zipfile.ZipFile(path, "w", method) as archive:
                archive.writestr("model/.data/version", "6")
                archive.writestr("model/models/model.json", b"[" * (size * MIB))
            measure(f"pt2: {name}", [program, "model", str(path)])


if __name__ == "__main__":
    main()
