"""Writes the fuzzer's first inputs: seeds.py READER BUILD FOLDER."""

import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/formats/1"


def cases(_):
    for path in (STORED / "cases.jsonl", *(ROOT / "tests/faults").glob("*.jsonl")):
        yield from path.read_bytes().splitlines()
    yield b'\xef\xbb\xbf// a list\r\n[{"Format": 1, "op": "relu", /* */ "args": {"self": None,},}] # end'


def tables(_):
    yield (STORED / "table.json").read_bytes()
    yield b"// comment\r\n" + (STORED / "table.json").read_bytes().replace(b"},\n", b"}, # why\r\n") * 2
    entries = json.loads((ROOT / "ci/expectations/cpu.json").read_text())["expect"]
    for start in range(0, len(entries), 10):
        yield json.dumps({"format": 1, "backend": "cpu", "expect": entries[start : start + 2]}).encode()


def specs(_):
    return map(Path.read_bytes, (ROOT / "examples/specs").glob("*.json"))


def reports(_):
    return map(Path.read_bytes, [*STORED.glob("*report.json"), *STORED.glob("shard*.json")])


def models(build):
    for path in (STORED / "region.pt2", *(build / "tests/model").glob("*.pt2")):
        if path.stat().st_size < 13_000:
            yield path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            records = {
                name.split("/", 1)[1]: json.loads(archive.read(name))
                if name.endswith(".json")
                else len(archive.read(name))
                for name in archive.namelist()
                if "/models/" in name or "/weights/" in name or "/constants/" in name
            }
        if len(content := json.dumps(records, separators=(",", ":")).encode()) < 40_000:
            yield content


def ptx(_):
    """The modules of tests/ptx, the long ones in pieces, with offsets that fit the fuzzer's buffers."""
    packages = os.pathsep.join(map(str, (ROOT / ".deps").glob("testing-*")))
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-B", "-m", "pytest", "-qq", "-p", "no:cacheprovider", ROOT / "tests/ptx"]
        subprocess.run(
            [*command, f"--save-ptx={folder}"], env=os.environ | {"PYTHONPATH": packages}, check=True
        )
        texts = [path.read_text() for path in sorted(Path(folder).iterdir())]
    for text in texts:
        text = re.sub(r"(?<=\[%in\+)\d+|(?<=%out[+,]) ?\d+", lambda offset: str(int(offset[0]) % 1024), text)
        start, *forms = text.removesuffix("ret;\n}\n").split("\n{\n")
        for form in forms[:: 1 + len(forms) // 40]:
            yield f"{start}\n{{\n{form}\n}}".encode()
        if not forms:
            lines = start.splitlines()
            yield "\n".join(lines[:20] + lines[20 :: 1 + len(start) // 2500] + ["}"]).encode()
    yield b"""\xef\xbb\xbf// comment\r\n.version 8.3 /* */ .file 1 "a", "b\\303.py", 0, 0
    .visible .entry k(.param .u64 .ptr .global .align 16 p) .reqntid 34, 1 { .pragma "nounroll";
    .loc 1 2 3\n.loc 1 4 5, function_name $L+1, inlined_at 1 2 3\ntrap; } .section .debug_str { .b8 0 }"""


if __name__ == "__main__":
    reader, build, folder = sys.argv[1:]
    make = {"case": cases, "table": tables, "spec": specs, "report": reports, "pt2": models, "ptx": ptx}[
        reader
    ]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(make(Path(build))):
        (Path(folder) / f"seed-{number}").write_bytes(content)
