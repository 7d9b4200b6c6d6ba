"""Dot products that Khattak and Mikaitis recorded on cards, through mma and wgmma.

CROSSREF_TENSOR_CORE_DATA names a folder of files such as h100-fp16.tsv. A row has the vectors a and b, c, and
a . b + c, as float32 words in hexadecimal, with tabs between the four.
"""

import os
from pathlib import Path

import pytest
from fragments import c_place
from tensor_cores import FLOAT8, TYPES, Product, width
from test_mma import run_mma
from test_wgmma import Layout, run_wgmma, sum_place
from values import F32

pytestmark = pytest.mark.each_architecture
SETS = {80: "a100 fp16 bf16 tf32", 89: "ada e4m3 e5m2", 90: "h100 fp16 bf16 tf32 e4m3 e5m2"}


def cases():
    for architecture, names in SETS.items():
        card, *types = names.split()
        for name in types:
            if not (architecture == 90 and TYPES.get(name) in FLOAT8):
                yield architecture, f"{card}-{name}", "mma"
            if architecture == 90:
                yield architecture, f"{card}-{name}", "wgmma"


def read_rows(path, type):
    def code(word):
        return word if width(type) == 32 else type.round(F32.value(word))

    for line in path.read_text().splitlines():
        a, b, (c,), (d,) = ([int(word, 16) for word in field.split()] for field in line.split("\t"))
        yield list(map(code, a)), list(map(code, b)), c, d


def on_diagonal(rows, m, n, k):
    """A product whose element (i, i) is that of rows[i]."""
    padded = rows + [([], [], 0, 0)] * m
    a, b = ([row[side] + [0] * (k - len(row[side])) for row in padded] for side in (0, 1))
    return a[:m], b[:n], [[row[2]] * n for row in padded[:m]]


def diagonal(threads, place):
    found = {place(t, i): x for t, own in enumerate(threads) for i, x in enumerate(own)}
    return [x for (row, column), x in sorted(found.items()) if row == column]


@pytest.mark.parametrize(("architecture", "name", "opcode"), list(cases()))
def test_every_row_matches(gpu, architecture, name, opcode):
    folder = os.environ.get("CROSSREF_TENSOR_CORE_DATA")
    if not folder or gpu.architecture != architecture:
        pytest.skip(f"it needs CROSSREF_TENSOR_CORE_DATA and sm_{architecture}")
    type = TYPES[name.split("-")[1].replace("fp", "f")]
    model, rows = (
        Product(opcode, architecture, type, type, F32, F32),
        [*read_rows(Path(folder, f"{name}.tsv"), type)],
    )
    got = []
    if opcode == "mma":
        problems = [on_diagonal(rows[i : i + 8], 16, 8, len(rows[0][0])) for i in range(0, len(rows), 8)]
        threads = run_mma(gpu, model, problems)
        for first in range(0, len(threads), 32):
            got += diagonal(threads[first : first + 32], c_place)
    else:
        for first in range(0, len(rows), 64):
            problem = on_diagonal(rows[first : first + 64], 64, 64, 256 // width(type))
            got += diagonal(run_wgmma(gpu, model, problem, Layout(128), Layout(128)), sum_place)
    matched = sum(x == row[3] for x, row in zip(got, rows))
    print(f"{name} through {opcode}: {matched} of {len(rows)} rows match")
    assert matched == len(rows) > 0
