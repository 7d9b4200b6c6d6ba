"""Trial calls of a user's reference, which show what it takes and what it does with each argument."""

import contextlib
import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from .._packed import has_floats, is_encoded
from .._report import Json
from .products import Products

#: Takes a call's arguments by name, and gives its results.
Reference = Callable[[Json], Sequence[Any]]
Results = list[torch.Tensor]

#: The ops that pass a masked element on unchanged.
_KEEP_MASKS = {
    "_to_copy",
    "clone",
    "_unsafe_view",
    "add",
    "sub",
    "masked_fill",
    "where",
    "cat",
    "slice_scatter",
}
_PRODUCTS = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1, "_scaled_mm": 0, "_grouped_mm": 0}
#: A multiply-add within a matrix product costs about this much of an element of any other op.
_PRODUCT_COST = 1 / 32
#: Results that differ by less may be the same sum in another order.
ROUNDING = 1e-4


@dataclass
class Trace:
    """The ops that one call made."""

    calls: int = 0
    total_cost: float = 0  #: The elements of all its calls.
    divides_by_zero: bool = False
    #: By an op's name, the elements of its largest call.
    costs: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    #: The sizes of all intermediate tensors.
    sizes: set[int] = field(default_factory=set)
    #: By an argument's name, the ops that get its elements, or a pointwise function of them.
    reached: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    #: The arguments of the matrix products that come before an attention.
    projections: set[str] = field(default_factory=set)
    #: All arguments that are used before an attention.
    before_attention: set[str] = field(default_factory=set)
    #: Like `reached`, but only for elements that have just been moved or added to.
    reached_as_mask: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


def _positions(args: Sequence[Any], result: torch.Tensor) -> float:
    """The positions of a convolution's window. A wide one shrinks the result, so the input counts too."""
    images, strides, is_transposed = args[0].shape, args[3], args[6]
    in_input = math.prod(images[2:]) / (1 if is_transposed else math.prod(strides))
    return float(images[0] * max(in_input, math.prod(result.shape[2:])))


def _cost(name: str, args: Sequence[Any], results: Sequence[torch.Tensor]) -> float:
    elements = max((each.numel() for each in results), default=0)
    if name in _PRODUCTS:
        return elements * max(1.0, args[_PRODUCTS[name]].shape[-1] * _PRODUCT_COST)
    if name == "convolution":
        return _positions(args, results[0]) * int(args[1].numel()) * _PRODUCT_COST
    if "attention" in name:
        return float(math.prod(args[0].shape[:-1]) * args[1].shape[-2])
    return elements


class _Tracer(TorchDispatchMode):
    def __init__(self, args: Json, products: Products) -> None:
        super().__init__()
        self._products = products
        self.trace = Trace()
        #: For each tensor, the arguments that it comes from, and whether it still holds their masks.
        self._sources = WeakIdKeyDictionary(
            {each: {name: True} for name, each in args.items() if torch.is_tensor(each)}
        )

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = self._products.run(func, args, kwargs or {})
        name = func.overloadpacket.__name__.rstrip("_")
        results = [each for each in _pytree.tree_leaves(result) if torch.is_tensor(each)]
        trace = self.trace
        trace.calls += 1
        if name == "convolution":
            # A kernel may pad both sides, and so have a result that is as wide as the filter.
            padded = args[1].numel() * math.prod(args[1].shape[2:]) * _PRODUCT_COST
            trace.costs["padded convolution"] = max(trace.costs["padded convolution"], padded)
            # In float64, each window is copied.
            windows = _positions(args, result) * args[0].shape[1] * math.prod(args[1].shape[2:])
            trace.costs["windows"] = max(trace.costs["windows"], windows)
        trace.divides_by_zero |= name == "div" and not torch.is_tensor(args[1]) and args[1] == 0
        trace.sizes.update(size for each in results for size in each.shape)
        if not func.is_view:
            cost = _cost(name, args, results)
            trace.costs[name] = max(trace.costs[name], cost)
            trace.total_cost += cost
        if "attention" in name or (name == "_softmax" and "bmm" in trace.costs):
            trace.projections |= {source for source, ops in trace.reached.items() if ops & {"mm", "addmm"}}
            trace.before_attention |= set(trace.reached)
        keeps_masks = func.is_view or name in _KEEP_MASKS
        sources: dict[str, bool] = {}
        for tensor in filter(torch.is_tensor, _pytree.tree_leaves((args, kwargs))):
            for source, is_mask in self._sources.get(tensor, {}).items():
                trace.reached[source].add(name)
                if is_mask:
                    trace.reached_as_mask[source].add(name)
                sources[source] = sources.get(source, False) or (is_mask and keeps_masks)
        for each in results:
            if (
                keeps_masks
                or torch.Tag.pointwise in func.tags
                or name == "cumsum"
                or not each.is_floating_point()
            ):
                self._sources[each] = sources
        return result


class Probe:
    """Makes trial calls of a reference. Without one, each call counts as valid and has no results."""

    def __init__(self, reference: Reference | None, written: Sequence[str], example: Json) -> None:
        self._reference = reference
        self.written = written
        self.dtype = torch.float32
        self._products = Products()
        # A trace shows whether the reference needs the stand-ins for products. Some are written for float64
        # alone.
        if self.results(example) is None and (self.trace(example) is None or not self._products.is_used):
            self.dtype = torch.float64
            if self.results(example) is None:
                self._reference = None

    def __bool__(self) -> bool:
        return self._reference is not None

    def _copies(self, args: Json) -> Json:
        return {
            name: each.detach().to(
                "cpu",
                self.dtype if has_floats(each) else None,
                copy=True,
                memory_format=torch.contiguous_format,
            )
            if torch.is_tensor(each)
            else each
            for name, each in args.items()
        }

    def _call(self, args: Json) -> Results | None:
        if self._reference is None:
            return []
        try:
            with torch.no_grad(), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                results = [*self._reference(args), *(args.get(name) for name in self.written)]
                tensors = [torch.as_tensor(each) for each in results if each is not None]
                return [each.view(torch.uint8) if is_encoded(each) else each for each in tensors]
        except Exception:
            return None

    def results(self, args: Json) -> Results | None:
        """What the reference returns and writes, or None if it raises."""
        args = self._copies(args) if self else args
        with self._products if self._products.is_used else contextlib.nullcontext():
            return self._call(args)

    def is_repeatable(self, args: Json) -> bool:
        if not self or same(self.results(args), self.results(args)):
            return True
        # ATen's `_grouped_mm` leaves rows unset, and a trace brings in its stand-in.
        self.trace(args)
        return self._products.is_used and same(self.results(args), self.results(args))

    def trace(self, args: Json) -> Trace | None:
        """The ops that the reference calls, or None if it raises."""
        if not self:
            return Trace()
        args = self._copies(args)
        # Without gradients, a transformer layer may run as one op, which would hide its attention.
        fuses = torch.backends.mha.get_fastpath_enabled()
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            with _Tracer(args, self._products) as tracer:
                results = self._call(args)
        finally:
            torch.backends.mha.set_fastpath_enabled(fuses)
        return None if results is None else tracer.trace


def shapes_of(results: Results | None) -> list[torch.Size]:
    return [each.shape for each in results or []]


def same(one: Results | None, other: Results | None, tolerance: float = ROUNDING) -> bool:
    """Whether both calls were valid, and gave the same but for rounding."""
    if one is None or other is None or shapes_of(one) != shapes_of(other):
        return False
    for a, b in zip(one, other):
        a, b = (torch.view_as_real(each) if each.is_complex() else each.double() for each in (a, b))
        size = a.nan_to_num(0, 0, 0).abs().mean().nan_to_num().item()
        if not torch.allclose(a, b.to(a.dtype), rtol=tolerance, atol=tolerance * size / 10, equal_nan=True):
            return False
    return True


def is_finite(results: Results | None) -> bool:
    return results is not None and all(bool(each.to(torch.complex128).isfinite().all()) for each in results)
