"""Times each fused kernel on the virtual GPU and on sim32. It needs nvcc and a finished build.

python benchmarks/simulators.py build
"""

import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).absolute().with_name("sim_fused.cu")


def output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout


def times(*command: object) -> dict[str, float]:
    return {name: float(seconds) for name, seconds in map(str.split, output(*command).splitlines())}


def main(build: Path, folder: Path) -> None:
    simulate, lib = (build / "bin/crossref", "simulate", "--"), build / "lib"
    flags = ("-std=c++20", "-O2", f"-I{SOURCE.parents[1]}")
    # sim32's build of the kernels has this limit on their grids too.
    kernels = ("-DFUSED_MAX_BLOCKS=3", lib / "crossref/gpu-source/fused.cu")
    output(
        *simulate,
        "nvcc",
        *flags,
        "-arch=compute_80",
        "-code=compute_80",
        SOURCE,
        *kernels,
        "-o",
        folder / "device",
    )
    libraries = (f"-L{lib}", f"-Wl,-rpath,{lib}", "-lcrossref-kernels-sim32", "-lcrossref-sim")
    output("g++", *flags, "-x", "c++", SOURCE, *libraries, "-o", folder / "source")
    device, source = times(*simulate, folder / "device"), times(folder / "source")
    print(f"{'':22} virtual GPU     sim32")
    for name, seconds in device.items():
        print(
            f"{name:22} {seconds * 1e3:8.1f} ms {source[name] * 1e3:6.1f} ms  {source[name] / seconds:5.1f}x"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).absolute(), Path(temporary))
