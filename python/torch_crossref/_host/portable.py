"""Keeps eager code on a GPU to ops that the CPU has too, since the float64 reference runs there.

This changes PyTorch's settings and kernels, and is therefore only for a worker.
"""

from typing import Any

import torch

_libraries: list[torch.library.Library] = []


def avoid_fused_attention() -> None:
    for kernel in ("flash", "mem_efficient", "cudnn"):
        getattr(torch.backends.cuda, f"enable_{kernel}_sdp")(False)
    torch.backends.cuda.enable_math_sdp(True)


def _convert_first(library: torch.library.Library, name: str) -> None:
    usual = torch.library.get_kernel(f"aten::{name}", "AutogradCUDA")

    def softmax(keys: Any, tensor: torch.Tensor, dim: int, half_to_float: bool) -> Any:
        return usual.call_boxed(keys, tensor.float() if half_to_float else tensor, dim, False)

    library.impl(name, softmax, "AutogradCUDA", with_keyset=True)


def _rms_norm(*args: Any) -> Any:
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    return torch.ops.aten._fused_rms_norm.default._op_dk(composite, *args)


def avoid_gpu_only_ops() -> None:
    torch.backends.cudnn.enabled = False
    torch.backends.mha.set_fastpath_enabled(False)
    avoid_fused_attention()
    library = torch.library.Library("aten", "IMPL")
    _libraries.append(library)
    library.impl("_fused_rms_norm", _rms_norm, "AutogradCUDA")
    for name in ("_softmax", "_log_softmax"):
        _convert_first(library, name)
