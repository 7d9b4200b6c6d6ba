"""Which of an example's tensors hold packed codes, and which are the scales of quantised ones."""

import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._packed import PackedCall, has_floats, is_encoded, recorded
from .._report import Json
from .probe import Reference, Results, Trace, is_finite

_SCALES = re.compile(r"scale|alpha|^s_?[abxw]?$|^[abxw]_?sf?$", re.I)
_UNPACK = re.compile(r"shift|bitwise_and|^__and$|remainder|floor_divide")
#: A byte that changes the result by this factor is an exponent.
_EXPONENTIAL = 2**24


def _blocks(call: PackedCall) -> tuple[int, ...]:
    """The sizes of a block, unless the scales lack a dimension or have a layout of their own."""
    scales = call.keys.get("scales")
    if scales is None or scales.dim() != call.values.dim() or call.keys.get("swizzled"):
        return ()
    return tuple(size // max(count, 1) for size, count in zip(call.values.shape, scales.shape))


class Quantised:
    """What the example and the reference's calls of `dequantize` and `pack` show."""

    def __init__(self, example: Json, reference: Reference | None) -> None:
        self._reference = reference
        tensors = {name: each for name, each in example.items() if torch.is_tensor(each)}
        self._dtypes = {name: each.dtype for name, each in tensors.items() if is_encoded(each)}
        self._has_float8 = any(each.is_floating_point() and each.itemsize == 1 for each in tensors.values())
        self._blocks: set[tuple[int, ...]] | None = None
        #: By an argument's name, the spec's "packed".
        self._packed: dict[str, Json] = {}
        #: The arguments that those name.
        self._parts: set[str] = set()
        #: The spec's "returns", if the reference packs any.
        self.returns: list[Json] = []

    @staticmethod
    def as_bytes(example: Json) -> Json:
        """The example with uint8 for the dtypes that few ops take."""
        return {
            name: each.view(torch.uint8) if torch.is_tensor(each) and is_encoded(each) else each
            for name, each in example.items()
        }

    def __call__(self, args: Json) -> Sequence[Any]:
        """Calls the reference with those dtypes restored. It refuses other blocks than the first call's."""
        assert self._reference is not None
        args = args | {
            name: args[name].view(dtype) for name, dtype in self._dtypes.items() if args.get(name) is not None
        }
        with recorded() as calls:
            results = self._reference(args)
        blocks = {_blocks(call) for call in calls} - {()}
        if self._blocks is None:
            self._blocks = blocks
            self._learn(args, results, calls)
        if not blocks <= self._blocks:
            raise ValueError("a kernel may be written for one size of blocks")
        return results

    def _learn(self, args: Json, results: Sequence[Any], calls: Sequence[PackedCall]) -> None:
        names = {id(each): name for name, each in args.items() if torch.is_tensor(each)}
        for call in calls:
            if id(call.words) not in names:
                continue
            keys: Json = {
                key: names.get(id(each)) if torch.is_tensor(each) else each for key, each in call.keys.items()
            }
            zeros, scales = call.keys.get("zeros"), call.keys.get("scales")
            if keys.get("zeros") and scales is not None and zeros is not None and zeros.shape != scales.shape:
                dim = next(i for i in range(zeros.dim()) if zeros.shape[i] != scales.shape[i])
                self._packed[keys["zeros"]] = {"format": keys["format"], "order": keys["order"], "dim": dim}
            if not keys.get("scales"):
                keys.pop("swizzled", None)
            self._packed[names[id(call.words)]] = {
                key: each for key, each in keys.items() if each is not None
            }
            self._parts |= {keys[key] for key in ("scales", "zeros", "global_scale") if keys.get(key)}
        made = {id(call.words): call for call in calls if id(call.words) not in names}
        if any(id(each) in made for each in results):
            self.returns = [
                {"packed": made[id(each)].keys, "dtype": str(each.dtype)} if id(each) in made else {}
                for each in results
            ]

    def is_scale(self, name: str, tensor: torch.Tensor) -> bool:
        """Whether it is a float32 scale of float8 or float4 values, which kernels take in no other dtype."""
        is_float4 = any(keys["format"].endswith("fp4") for keys in self._packed.values())
        if not (self._has_float8 or is_float4) or tensor.dtype != torch.float32:
            return False
        return bool(_SCALES.search(name)) or tensor.numel() == 1

    def own_dtype(self, name: str) -> Json:
        """The spec's key for a dtype that `as_bytes` hides."""
        return {"dtype": str(self._dtypes[name]).removeprefix("torch.")} if name in self._dtypes else {}

    def describe(
        self,
        name: str,
        tensor: torch.Tensor,
        trace: Trace,
        with_fill: Callable[[Callable[[torch.Tensor], torch.Tensor]], Results | None],
    ) -> Json | None:
        """The spec's keys for the tensor's dtype and values, or None if it is an ordinary tensor."""
        keys: Json = {}
        if not has_floats(tensor) or tensor.itemsize == 1:
            keys = {"dtype": str(tensor.dtype).removeprefix("torch.")} | self.own_dtype(name)
        if name in self._packed:
            return keys | {"packed": self._packed[name]}
        if name in self._parts or name in self._dtypes:
            return keys
        if tensor.numel() < 2 or tensor.is_complex() or tensor.dtype == torch.bool:
            return None
        low, high = map(float, tensor.detach().cpu().double().aminmax())
        if has_floats(tensor):
            is_scale = self.is_scale(name, tensor) or (tensor.itemsize == 1 and _SCALES.search(name))
            widened = [low / 2, 2 * high] if low == high else [low, high]
            return {"range": widened} if is_scale and 0 < low <= high < float("inf") else None
        unpacked = {each for each, ops in trace.reached.items() if any(map(_UNPACK.search, ops))}
        is_quantised = unpacked or self._packed or self._dtypes or self._has_float8
        if is_quantised and tensor.dtype == torch.uint8 and self._is_exponent(int(high), with_fill):
            return keys | {"range": [max(int(low) - (low == high) * 4, 0), int(high)]}
        limits = torch.iinfo(tensor.dtype)
        if high - low > (limits.max - limits.min) / 2 and name in unpacked:
            return keys | {"range": [limits.min, limits.max]}
        return None

    @staticmethod
    def _is_exponent(
        high: int, with_fill: Callable[[Callable[[torch.Tensor], torch.Tensor]], Results | None]
    ) -> bool:
        """Whether the largest bytes, which the example lacks, stand for NaN or for huge numbers."""
        usual = with_fill(lambda each: torch.full_like(each, high))
        top = with_fill(lambda each: torch.full_like(each, 255))
        if not usual or not top or not is_finite(usual):
            return False
        with contextlib.suppress(RuntimeError):
            sizes = [float(each[0].double().abs().max()) for each in (usual, top)]
            return not is_finite(top) or sizes[1] > _EXPONENTIAL * sizes[0] > 0
        return False
