"""Runs an op on fake tensors, which is how torch.compile learns its results' sizes and strides."""

import functools
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import fake_tensor

from ._calls import bind, find_op, flatten
from ._report import Declined

_NEEDS_DATA = (fake_tensor.DynamicOutputShapeException, fake_tensor.DataDependentOutputException)


@functools.cache
def _mode() -> fake_tensor.FakeTensorMode:
    # With fallback kernels, an op without a meta kernel would be compared with itself.
    return fake_tensor.FakeTensorMode(allow_fallback_kernels=False)


def run_on_fake(name: str, device: str, values: list[Any]) -> list[Any]:
    """`values` holds meta tensors, and the fake ones share their storages."""
    mode = _mode()

    def fake(value: Any) -> Any:
        if isinstance(value, list):
            return [fake(item) for item in value]
        if isinstance(value, torch.Tensor):
            return fake_tensor.FakeTensor(mode, value, torch.device(device))
        return torch.device(device) if isinstance(value, torch.device) else value

    op = find_op(name)
    args, kwargs = bind(op, fake(values))
    try:
        with mode, enable_python_dispatcher():
            result = op(*args, **kwargs)
    except _NEEDS_DATA:
        raise Declined("the data decides the result's sizes") from None
    except fake_tensor.UnsupportedOperatorException:
        raise Declined("PyTorch has no meta kernel for the op") from None
    return flatten(result) if op._schema.returns else []
