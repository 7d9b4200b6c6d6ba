"""Stands in for `_scaled_mm` and `_grouped_mm` in trial calls, whose dtypes and strides ATen would refuse."""

from collections.abc import Sequence
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from .._library import ops

#: For each op, what its kernels for CUDA need K and N to be multiples of.
STEPS = {"aten::_scaled_mm": 16, "aten::_grouped_mm": 8}


class Products(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.is_used = False
        #: Whether sizes must suit CUDA. The first call decides, since it has the example's sizes.
        self._is_aligned: bool | None = None

    def run(self, func: Any, args: Sequence[Any], kwargs: Any) -> Any:
        """Calls any op."""
        if func.name() not in STEPS:
            return func(*args, **kwargs)
        self.is_used = True
        is_aligned = all(size % STEPS[func.name()] == 0 for size in args[1].shape[-2:])
        if self._is_aligned is None:
            self._is_aligned = is_aligned
        if self._is_aligned and not is_aligned:
            raise ValueError("no kernel for CUDA takes these sizes")
        named = {each.name: value for each, value in zip(func._schema.arguments, args)} | kwargs
        tensors = [named.get(each.name) for each in func._schema.arguments if "Tensor" in str(each.type)]
        return ops.portable_product(func.name(), tensors, named.get("out_dtype"))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.run(func, args, kwargs or {})
