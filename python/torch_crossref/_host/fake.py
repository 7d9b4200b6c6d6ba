"""Runs an op on fake tensors, which is how torch.compile learns its results' sizes and strides."""

import functools
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import fake_tensor
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, ShapeEnv

from .._calls import bind, find_op, flatten
from .._report import Declined

_NEEDS_DATA = (
    fake_tensor.DynamicOutputShapeException,
    fake_tensor.DataDependentOutputException,
    GuardOnDataDependentSymNode,
)


def _mode(shapes: ShapeEnv | None) -> fake_tensor.FakeTensorMode:
    # With fallback kernels, an op without a meta kernel would be compared with itself.
    return fake_tensor.FakeTensorMode(allow_fallback_kernels=False, shape_env=shapes)


_static_mode = functools.cache(lambda: _mode(None))


def _run(mode: fake_tensor.FakeTensorMode, name: str, device: str, values: list[Any]) -> list[Any]:
    def fake(value: Any) -> Any:
        if isinstance(value, list):
            return [fake(item) for item in value]
        if isinstance(value, torch.Tensor):
            return fake_tensor.FakeTensor(mode, value, torch.device(device))
        return torch.device(device) if isinstance(value, torch.device) else value

    op = find_op(name)
    args, kwargs = bind(op, fake(values))
    with mode, enable_python_dispatcher():
        result = op(*args, **kwargs)
    return flatten(result) if op._schema.returns else []


def _at_real_sizes(results: list[Any], real_sizes: list[list[int]]) -> list[Any]:
    """Gives each symbol the value that it has in the real result."""
    if not all(isinstance(result, torch.Tensor) for result in results):
        raise Declined("the data decides the result")
    known: dict[Any, int] = {}
    for result, sizes in zip(results, real_sizes):
        for size, real in zip(result.shape, sizes):
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                known.setdefault(size.node.expr, real)

    def number(size: Any) -> int:
        value = size.node.expr.subs(known) if isinstance(size, torch.SymInt) else size
        if getattr(value, "free_symbols", None):
            raise Declined("the data decides the result's sizes")
        return int(value)

    return [
        torch.empty_strided(
            [*map(number, each.shape)], [*map(number, each.stride())], dtype=each.dtype, device="meta"
        )
        for each in results
    ]


def run_on_fake(name: str, device: str, values: list[Any], real_sizes: list[list[int]]) -> list[Any]:
    """`values` holds meta tensors, and the fake ones share their storages."""
    try:
        try:
            return _run(_static_mode(), name, device, values)
        except fake_tensor.DynamicOutputShapeException:
            return _at_real_sizes(_run(_mode(ShapeEnv()), name, device, values), real_sizes)
    except _NEEDS_DATA:
        raise Declined("the data decides the result's sizes") from None
    except fake_tensor.UnsupportedOperatorException:
        raise Declined("PyTorch has no meta kernel for the op") from None
