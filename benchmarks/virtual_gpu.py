"""Times Triton kernels on the virtual GPU, with every check on, beside Triton's interpreter and ttsem.

    python benchmarks/virtual_gpu.py build/bin/crossref [PEER_PYTHON] [--only product]

This Python needs a CUDA build of PyTorch. PEER_PYTHON, by default the same, runs the peers. It needs Triton,
and ttsem if that is to be timed. Each time is that of one launch of a kernel that is already compiled: the
CPU time on one core, and the wall-clock time on all.
"""

import argparse
import json
import math
import os
import resource
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

PRODUCT = "product of 1024^3 in float16"
KERNELS = ("add of 16M", "add of 16M in bfloat16, unaligned", "softmax of 4096x1024", PRODUCT)
#: A peer's idle threads would spin, and count as its time.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@triton.jit
def add_kernel(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:  # noqa: N803
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def softmax_kernel(x: tl.tensor, out: tl.tensor, columns: tl.tensor, BLOCK: tl.constexpr) -> None:  # noqa: N803
    start, i = tl.program_id(0) * columns, tl.arange(0, BLOCK)
    row = tl.load(x + start + i, i < columns, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + start + i, powers / tl.sum(powers), i < columns)


@triton.jit
def product_kernel(a: tl.tensor, b: tl.tensor, out: tl.tensor, n: tl.tensor) -> None:
    tiles = n // 128
    rows = tl.program_id(0) // tiles * 128 + tl.arange(0, 128)[:, None]
    columns = tl.program_id(0) % tiles * 128 + tl.arange(0, 128)[None, :]
    k = tl.arange(0, 32)
    a, b = a + rows * n + k[None, :], b + k[:, None] * n + columns
    total = tl.zeros((128, 128), tl.float32)
    for done in range(0, n, 32):
        total = tl.dot(tl.load(a, k[None, :] < n - done, 0), tl.load(b, k[:, None] < n - done, 0), total)
        a, b = a + 32, b + 32 * n
    tl.store(out + rows * n + columns, total.to(tl.float16))


def prepare(
    kernel: str, device: str
) -> tuple[Callable[[int], Any], int, list[torch.Tensor], Callable[[], Any]]:
    """A function that launches so many programs, the whole grid, the tensors, and the right result."""
    if kernel == PRODUCT:
        a, b, c = (torch.empty(1024, 1024, device=device, dtype=torch.float16).normal_() for _ in range(3))
        return (
            lambda grid: product_kernel[(grid,)](a, b, c, 1024, num_warps=4, num_stages=4),
            64,
            [a, b, c],
            lambda: (a.float() @ b.float()).half(),
        )
    if kernel.startswith("softmax"):
        x = torch.randn(4096, 1024, device=device)
        out = torch.empty_like(x)
        return lambda grid: softmax_kernel[(grid,)](x, out, 1024, 1024), 4096, [x, out], lambda: x.softmax(1)
    # Triton accesses one element at a time unless the length is a multiple of 16.
    dtype, n = (torch.bfloat16, 2**24 - 1) if "bfloat16" in kernel else (torch.float32, 2**24)
    x, y = (torch.empty(n, device=device, dtype=dtype).normal_() for _ in range(2))
    out = torch.empty_like(x)
    return lambda grid: add_kernel[(grid,)](x, y, out, n, 1024), 2**14, [x, y, out], lambda: x + y


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(kernel: str, device: str) -> None:
    launch, grid, tensors, expected = prepare(kernel, device)
    launch(1)
    before, seconds, wall = peak_bytes(), math.inf, math.inf
    # A single run of the product is short enough to vary by half, on the peers too.
    for _ in range(5 if kernel == PRODUCT else 1):
        start, wall_start = time.process_time(), time.perf_counter()
        launch(grid)
        seconds, wall = min(seconds, time.process_time() - start), min(wall, time.perf_counter() - wall_start)
    memory = 1 + (peak_bytes() - before) / sum(each.nbytes for each in tensors)
    tolerances: dict[str, Any] = {"rtol": 1e-3, "atol": 1e-2} if kernel == PRODUCT else {}
    torch.testing.assert_close(tensors[-1], expected(), **tolerances)
    print("measured", json.dumps({"seconds": seconds, "wall": wall, "memory": memory}))


def in_child(command: list[str], kernel: str, device: str, **env: str) -> dict[str, float] | None:
    env = os.environ | env | {"MEASURED_KERNEL": kernel, "MEASURED_DEVICE": device}
    child = subprocess.run([*command, __file__], env=env, stdout=subprocess.PIPE, text=True, check=False)
    lines = [line for line in child.stdout.splitlines() if line.startswith("measured ")]
    return json.loads(lines[0].partition(" ")[2]) if lines else None


def aten_seconds() -> float:
    torch.set_num_threads(1)
    a = torch.randn(1024, 1024)
    return min(timeit.repeat(lambda: a @ a, timer=time.process_time, number=1, repeat=10))


def simulate(crossref: str, arch: str, kernel: str, threads: int) -> dict[str, float]:
    command = [crossref, "simulate", "--arch", arch, "--", sys.executable]
    found = in_child(command, kernel, "cuda", CROSSREF_SIM_THREADS=str(threads))
    if found is None:
        sys.exit(f"{kernel}: the virtual GPU gave no result")
    return found


def compare(crossref: str, peer: str, kernel: str) -> None:
    print(kernel)
    own, cores = {}, len(os.sched_getaffinity(0))
    for arch in ("sm_80", "sm_90") if kernel == PRODUCT else ("sm_80",):
        one, every = (simulate(crossref, arch, kernel, threads) for threads in (1, cores))
        own[arch] = one["seconds"]
        for found, how in ((one, "on one core"), (every, f"on {cores}")):
            taken = found["seconds" if found is one else "wall"]
            print(f"  {arch} {how}: {taken:.3f} s, and {found['memory']:.1f} times the tensors' memory")
    if kernel == PRODUCT:
        seconds = aten_seconds()
        ratios = ", ".join(f"{arch} takes {each / seconds:.0f} times as long" for arch, each in own.items())
        print(f"  ATen in float32 on one core: {seconds:.4f} s; {ratios}")
    # The interpreter has no bfloat16.
    if "bfloat16" in kernel:
        return
    for name, theirs in {
        "Triton's interpreter": in_child([peer], kernel, "cpu", TRITON_INTERPRET="1", **ONE_THREAD),
        "ttsem": in_child([peer, "-m", "ttsem.sanitize"], kernel, "cpu", **ONE_THREAD),
    }.items():
        if theirs:
            ratios = ", ".join(f"{theirs['seconds'] / each:.1f} times {arch}'s" for arch, each in own.items())
            print(f"  {name}: {theirs['seconds']:.2f} s, or {ratios}")
        else:
            print(f"  {name}: no result")


def main() -> None:
    """ttsem imports this file, and calls this function with its own arguments."""
    if "MEASURED_KERNEL" in os.environ:
        measure(os.environ["MEASURED_KERNEL"], os.environ["MEASURED_DEVICE"])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("crossref")
        parser.add_argument("peer", nargs="?", default=sys.executable)
        parser.add_argument("--only", default="", help="the start of a kernel's name")
        options = parser.parse_args()
        for kernel in KERNELS:
            if kernel.startswith(options.only):
                compare(options.crossref, options.peer, kernel)


if __name__ == "__main__":
    main()
