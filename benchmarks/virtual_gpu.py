"""Times two Triton kernels on the virtual GPU, with every check on, beside Triton's interpreter and ttsem.

    python benchmarks/virtual_gpu.py build/bin/crossref [PEER_PYTHON]

This Python needs a CUDA build of PyTorch. PEER_PYTHON, by default the same, runs the peers. It needs Triton,
and ttsem if that is to be timed. Each time is the CPU time of one launch of a kernel that is already
compiled.
"""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

KERNELS = ("add of 16M", "add of 16M in bfloat16, unaligned", "softmax of 4096x1024")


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


def prepare(
    kernel: str, device: str
) -> tuple[Callable[[int], Any], int, list[torch.Tensor], Callable[[], Any]]:
    """A function that launches so many programs, the whole grid, the tensors, and the right result."""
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
    before, start = peak_bytes(), time.process_time()
    launch(grid)
    seconds, size = time.process_time() - start, sum(each.nbytes for each in tensors)
    memory = 1 + (peak_bytes() - before) / size
    torch.testing.assert_close(tensors[-1], expected())
    print("measured", json.dumps({"seconds": seconds, "memory": memory}))


def in_child(command: list[str], kernel: str, device: str, **env: str) -> dict[str, float] | None:
    env = os.environ | env | {"MEASURED_KERNEL": kernel, "MEASURED_DEVICE": device}
    child = subprocess.run([*command, __file__], env=env, stdout=subprocess.PIPE, text=True, check=False)
    lines = [line for line in child.stdout.splitlines() if line.startswith("measured ")]
    return json.loads(lines[0].partition(" ")[2]) if lines else None


def compare(crossref: str, peer: str = sys.executable) -> None:
    for kernel in KERNELS:
        own = in_child([crossref, "simulate", "--", sys.executable], kernel, "cuda")
        if own is None:
            sys.exit(f"{kernel}: the virtual GPU gave no result")
        print(f"{kernel}: {own['seconds']:.3f} s, and {own['memory']:.1f} times the tensors' memory")
        # The interpreter has no bfloat16.
        if "bfloat16" in kernel:
            continue
        for name, theirs in {
            "Triton's interpreter": in_child([peer], kernel, "cpu", TRITON_INTERPRET="1"),
            "ttsem": in_child([peer, "-m", "ttsem.sanitize"], kernel, "cpu"),
        }.items():
            if theirs:
                ratio = theirs["seconds"] / own["seconds"]
                print(f"  {name}: {theirs['seconds']:.2f} s, or {ratio:.0f} times as long")
            else:
                print(f"  {name}: no result")


def main() -> None:
    """ttsem imports this file, and calls this function with its own arguments."""
    if "MEASURED_KERNEL" in os.environ:
        measure(os.environ["MEASURED_KERNEL"], os.environ["MEASURED_DEVICE"])
    else:
        compare(*sys.argv[1:])


if __name__ == "__main__":
    main()
