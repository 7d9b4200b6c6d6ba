"""Checks the `#include` lines of the sources against the architecture in docs/architecture.md.

python ci/layers.py [ROOT]
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# What each top folder may include, besides itself.
LAYERS = {
    "base": set(),
    "sim": {"base"},
    "reference": {"base"},
    "opinfo": {"base", "reference"},
    "reports": {"base", "reference", "opinfo"},
    "harness": {"base", "reference", "opinfo", "reports", "sim"},
    "models": {"base", "reference", "opinfo", "reports", "harness"},
    "commands": {"base", "reference", "opinfo", "reports", "harness", "models"},
    "cli": {"base", "sim", "reference", "opinfo", "reports", "harness", "models", "commands"},
    "python": {"base", "reference", "opinfo", "reports", "harness", "models", "commands"},
    "kernels": {"base", "reference", "opinfo"},
}
# Within a top folder, the first subfolder may not include the others.
BELOW = {
    "sim/memory/": ("sim/source/", "sim/ptx/", "sim/device/"),
    "sim/ptx/": ("sim/source/", "sim/device/"),
    "opinfo/case/": ("opinfo/samples/", "opinfo/spec/", "opinfo/graph/", "opinfo/ops/"),
    "harness/cases/": ("harness/checks/", "harness/run/", "harness/tools/"),
    "harness/checks/": ("harness/tools/",),
    "harness/backends/": ("harness/checks/", "harness/run/", "harness/tools/"),
    "harness/run/": ("harness/tools/",),
}
# Only these may include LibTorch, directly or through another header.
ADAPTER = ("harness/torch/", "models/torch/", "python/", "kernels/")
# The simulator's stand-ins for CUDA's and HIP's headers are compiled into users' kernels only.
NOT_OURS = "sim/source/include/"
MOST_MODULES = 25
LISTS_OF_FAMILIES = {"reference", "opinfo/ops"}

INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)
LIBTORCH = ("ATen/", "c10/", "caffe2/", "torch/")

Includes = dict[str, list[str]]


def read_includes(root: Path) -> Includes:
    files = (
        path
        for folder in LAYERS
        for path in sorted((root / folder).rglob("*"))
        if path.suffix in (".h", ".cpp", ".cu", ".cuh")
    )
    named = ((path.relative_to(root).as_posix(), path) for path in files)
    return {name: INCLUDE.findall(path.read_text()) for name, path in named if not name.startswith(NOT_OURS)}


def module(file: str) -> str:
    """A header and the source of the same name are one module."""
    return str(PurePosixPath(file).with_suffix(""))


def wrong_layers(includes: Includes) -> Iterator[str]:
    for file, headers in includes.items():
        own = file.split("/")[0]
        for header in headers:
            other = header.split("/")[0]
            if other in LAYERS and other != own and other not in LAYERS[own]:
                yield f"{file} includes {header}, but {own}/ may not use {other}/"
            for lower, higher in BELOW.items():
                if file.startswith(lower) and header.startswith(higher):
                    yield f"{file} includes {header}, which lies above {lower}"


def libtorch_in_the_core(includes: Includes) -> Iterator[str]:
    reaches = {
        file: header
        for file, headers in includes.items()
        for header in headers
        if header.startswith(LIBTORCH)
    }
    while more := {
        file: header
        for file, headers in includes.items()
        if file not in reaches
        for header in headers
        if header in reaches
    }:
        reaches |= more
    for file, header in sorted(reaches.items()):
        if not file.startswith(ADAPTER):
            yield f"{file} includes LibTorch through {header}, but is not in {' or '.join(ADAPTER)}"


def cycles(includes: Includes) -> Iterator[str]:
    uses: dict[str, set[str]] = defaultdict(set)
    for file, headers in includes.items():
        uses[module(file)] |= {module(header) for header in headers if header in includes} - {module(file)}
    while True:
        try:
            graphlib.TopologicalSorter({name: sorted(used) for name, used in uses.items()}).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            yield "these modules include each other: " + " -> ".join(cycle)
            uses[cycle[-2]].remove(cycle[-1])


def crowded_folders(includes: Includes) -> Iterator[str]:
    modules: dict[str, set[str]] = defaultdict(set)
    for file in includes:
        modules[str(PurePosixPath(file).parent)].add(module(file))
    for folder, held in modules.items():
        if len(held) > MOST_MODULES and folder not in LISTS_OF_FAMILIES:
            yield f"{folder}/ has {len(held)} modules, and the limit is {MOST_MODULES}"


def faults(root: Path) -> list[str]:
    includes = read_includes(root)
    return [
        fault
        for rule in (wrong_layers, libtorch_in_the_core, cycles, crowded_folders)
        for fault in rule(includes)
    ]


if __name__ == "__main__":
    sys.exit(
        "\n".join(faults(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent)) or None
    )
