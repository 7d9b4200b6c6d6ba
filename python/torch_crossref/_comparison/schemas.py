"""What the comparison needs to know of each of the dispatcher's ops."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

Arguments = dict[str, Any]

#: These give elements as they are, so they neither round nor say much about what a module computes.
_MOVES = frozenset(
    "_local_scalar_dense _unsafe_view arange cat clone constant_pad_nd copy embedding fill flip full "
    "full_like gather index index_copy index_select lift_fresh lift_fresh_copy masked_fill new_full new_ones "
    "new_zeros ones ones_like repeat roll scalar_tensor stack tril triu where zero zeros zeros_like".split()
)
_ALLOCATIONS = frozenset("empty empty_like empty_permuted empty_strided new_empty new_empty_strided".split())
#: Their schemas do not say that they update the running statistics.
_BATCH_NORMS = frozenset("native_batch_norm cudnn_batch_norm miopen_batch_norm".split())


@dataclass(frozen=True)
class Facts:
    name: str  #: Such as "aten::add.Tensor".
    family: str  #: Such as "add", also for `add_`.
    parameters: tuple[str, ...]
    defaults: Arguments
    written: tuple[str, ...]
    is_aten: bool
    is_view: bool
    allocates: bool  #: Its result is left unset.
    computes: bool
    is_random: bool
    #: Under inference mode, an op arrives before it is split into those that have kernels.
    is_composite: bool

    def bind(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        return {**self.defaults, **dict(zip(self.parameters, args)), **kwargs}

    def targets(self, args: tuple[Any, ...], kwargs: Arguments) -> list[torch.Tensor]:
        """The tensors that this call writes."""
        bound = self.bind(args, kwargs) if self.written else {}
        if self.family in _BATCH_NORMS and not bound["training"]:
            return []
        return list(tensors_in([bound.get(name) for name in self.written]))


@functools.cache
def facts_of(op: Any) -> Facts:
    schema = op._schema
    family = schema.name.partition("::")[2].removesuffix("_")
    written = tuple(each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write)
    is_view = op.is_view or torch.Tag.inplace_view in op.tags or family == "set"
    allocates = family in _ALLOCATIONS
    is_aten = op.namespace in ("aten", "prim", "profiler")
    return Facts(
        name=op.name(),
        family=family,
        parameters=tuple(each.name for each in schema.arguments),
        defaults={each.name: each.default_value for each in schema.arguments if each.has_default_value()},
        written=() if is_view else ("running_mean", "running_var") if family in _BATCH_NORMS else written,
        is_aten=is_aten,
        is_view=is_view,
        allocates=allocates,
        computes=not (is_view or allocates or family in _MOVES or family == "_to_copy")
        and (bool(written) or any("Tensor" in str(each.type) for each in schema.returns)),
        is_random=torch.Tag.nondeterministic_seeded in op.tags,
        is_composite=op.namespace == "aten"
        and torch._C._dispatch_has_kernel(op.name())
        and op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
        and not op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CPU),
    )


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """Of an op's arguments or results."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def map_tensors(function: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [map_tensors(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value
