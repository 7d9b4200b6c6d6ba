"""The two kernels of `crossref doctor`, in Triton. The faulty one is off by one, and reads past the end."""

import torch
import triton
import triton.language as tl

BLOCK = 128


@triton.jit
def negate(x: tl.tensor, y: tl.tensor, count: int, shift: int, block: tl.constexpr) -> None:
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + i, -tl.load(x + i + shift, mask=i < count), mask=i < count)


def define(name: str, shift: int) -> None:
    def launch(self: torch.Tensor) -> torch.Tensor:
        result = torch.empty_like(self)
        negate[(triton.cdiv(self.numel(), BLOCK),)](self, result, self.numel(), shift, BLOCK)
        return result

    op = torch.library.custom_op(f"doctor::{name}", launch, mutates_args=(), device_types="cuda")
    op.register_fake(lambda self: torch.empty_like(self))


define("sound_neg", 0)
define("faulty_neg", 1)
