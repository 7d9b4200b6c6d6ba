"""A spec for a callable that comes with none, from example calls and from what its reference does."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .._report import InputError, Json
from .._triton import interprets_triton
from .floats import describe_floats, kind_of_rows
from .integers import SENTINEL, Slot, is_integer, range_of, structures_of
from .probe import Probe, Reference, Results, Trace, same
from .quantised import Quantised
from .scalars import TILE, Hints, choices_of, is_dimension, is_uniform, large_choices
from .sizes import Sizes

_SAMPLED = (torch.float32, torch.float16, torch.bfloat16)
#: An integer of such a name that equals a size is that size.
_SIZE_NAMES = re.compile(r"size|shape|cols|rows|len|width|(?<!rotary_)dim|^n(um)?_(?!groups)|^[mn]$", re.I)
_TRIAL_VALUES = 4099
_WIDEST_WINDOW = 65
#: Triton's interpreter takes milliseconds for a row. At this cost, a sample has 600 rows at most.
_INTERPRETED_ROW_COST = 8000


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _trial_values(tensor: torch.Tensor) -> torch.Tensor:
    """Values for trial calls: the tensor's own, unless they are too alike to show what the reference does."""
    values = tensor.detach().flatten()[:_TRIAL_VALUES].cpu()
    if not tensor.is_floating_point():
        return values if len(values) else values.new_zeros(1)
    values = values.double()
    if values.unique().numel() > 1 and not bool(values.isnan().any()):
        return values
    size = float(values[0]) if len(values) and 1e-6 < abs(values[0]) < 1e6 else 1.0
    return size * (0.5 + 0.5 * torch.rand(_TRIAL_VALUES, generator=torch.Generator().manual_seed(0)).double())


@dataclass(frozen=True)
class Roles:
    """The names of the arguments that are more than inputs."""

    written: Sequence[str]
    outputs: Collection[str]  #: The written arguments that are not read.
    state: Collection[str]  #: A module's tensors, which keep their sizes.
    defaults: Collection[str]  #: Those that the user did not give, and so cannot be sizes.


def describe_state(tensor: torch.Tensor) -> Json:
    """Describes a module's tensor. A matrix gets values as small as those of a fresh initialisation."""
    keys: Json = {"sizes": list(tensor.shape), "moderate": True}
    if tensor.dim() > 1:
        keys["scale"] = 2.0 ** round(math.log2(max(math.prod(tensor.shape[1:]), 1)) / -2)
    return keys


class Derivation:
    """Finds which sizes, values and arguments can vary around the first example."""

    def __init__(self, examples: Sequence[Json], reference: Reference | None, roles: Roles) -> None:
        self.examples = examples
        self.quantised = Quantised(examples[0], reference)
        self.example = example = self.quantised.as_bytes(examples[0])
        self.roles = roles
        outputs = roles.outputs
        tensors = {name: each for name, each in example.items() if torch.is_tensor(each)}
        if not tensors:
            raise InputError("example: it holds no tensor")
        self.probe = Probe(self.quantised if reference else None, roles.written, example)
        floating = [name for name, each in tensors.items() if each.is_floating_point() and each.itemsize > 1]
        #: The tensor whose dtype is the one under test.
        self.main = self._main(tensors, floating)
        self.tensors = {self.main: tensors[self.main], **tensors}
        if not self.probe.is_repeatable(example):
            raise InputError("the reference gives another result each time. Turn dropout off, as eval() does")
        self._values = {name: _trial_values(each) for name, each in tensors.items()}
        integers = [
            name
            for name, each in tensors.items()
            if is_integer(each) and each.numel() and name not in outputs
        ]
        self.structures = structures_of(self._varied_example(), integers, self.probe)
        given = self._given(example)
        #: Integers that may be indices of a kind that is not known, and so keep their values.
        self.kept: list[str] = []
        if self.probe.results(self.call(given)) is None:
            self.structures = {}
        if not self.probe or self.probe.results(self.call(given)) is None:
            self.kept = [name for name in integers if floating and tensors[name].itemsize > 1]
        long = {
            slot
            for each in self.structures.values()
            if each.kind != "indices" and len(each.bound) == 1
            for slot in each.bound
        }
        self.sizes = Sizes(
            given,
            {name: each.dim() for name, each in self.tensors.items()},
            lambda sizes: self.probe.trace(self.call(sizes)) if self.probe else Trace(),
            long,
            self.structures,
            {
                (name, each.dim() - 1)
                for name, each in tensors.items()
                if kind_of_rows(each) in ("equal_halves", "equal_pairs")
            },
            {name for name, each in tensors.items() if self._may_hold_block_scales(each)},
        )
        self.sizes.learn(*self._slots())
        self._limit_windows()

    def _may_hold_block_scales(self, tensor: torch.Tensor) -> bool:
        codes = [each for each in self.tensors.values() if each.itemsize == 1 or is_integer(each)]
        return bool(self.probe) and any(8 * tensor.numel() <= each.numel() for each in codes)

    def _main(self, tensors: Mapping[str, torch.Tensor], floating: Sequence[str]) -> str:
        data = [name for name in floating if not self.quantised.is_scale(name, tensors[name])]
        float8 = [name for name, each in tensors.items() if each.is_floating_point() and each.itemsize == 1]
        # Beside two float8 factors, a bias has the result's dtype.
        if len(float8) > 1 and all(tensors[name].dim() < 2 for name in data):
            return float8[0]
        return ([name for name in data if name not in self.roles.outputs] or data or [*tensors])[0]

    def _limit_windows(self) -> None:
        """Keeps a convolution's window from growing as wide as a hidden size."""
        trace = self.probe.trace(self.call(self.sizes.values())) or Trace()
        weights = [
            name for name in self.tensors if name != self.main and "convolution" in trace.reached[name]
        ]
        for size in self.sizes.free:
            if self.sizes.is_last(size) and all(name in weights for name, _ in size.slots):
                size.most = size.most or max(size.given, _WIDEST_WINDOW)

    def _varied_example(self) -> Json:
        """The example with distinct values, so that changing an index changes the result."""
        call = self.call(self._given(self.example), structured=False)
        return {
            name: call[name] if torch.is_tensor(each) and each.is_floating_point() else each
            for name, each in self.example.items()
        }

    @staticmethod
    def _given(example: Json) -> dict[Slot, int]:
        sizes: dict[Slot, int] = {}
        for name, each in example.items():
            if type(each) is int:
                sizes[name, None] = each
            elif torch.is_tensor(each) or (
                isinstance(each, list | tuple) and all(type(item) is int for item in each)
            ):
                sizes |= {
                    (name, i): size for i, size in enumerate(each.shape if torch.is_tensor(each) else each)
                }
        return sizes

    def _slots(self) -> tuple[list[list[Slot]], list[Slot], list[Slot]]:
        """The groups that are equal in every example, the dimensions of 1, and integers that may be sizes."""
        given = self.sizes.given
        alike = [sizes for sizes in map(self._given, self.examples) if sizes.keys() == given.keys()]
        keys = {slot: tuple(sizes[slot] for sizes in alike) for slot in given}
        dims = [
            slot
            for slot in given
            if slot[0] in self.tensors and slot[0] not in self.roles.state and given[slot] > 0
        ]
        stated = {name for each in self.structures.values() for name in each.longest}
        integers = [
            slot
            for slot in given
            if slot[0] not in self.tensors
            and slot[0] not in stated
            and given[slot] > 1
            and not is_dimension(slot[0], given[slot])
            and not SENTINEL.search(slot[0])
        ]
        bounds = {slot for each in self.structures.values() for slot in each.bound}
        integers = [slot for slot in integers if slot in bounds or slot[0] not in self.roles.defaults]
        ones = [slot for slot in dims if set(keys[slot]) == {1}]
        groups: dict[tuple[int, ...], list[Slot]] = {}
        for slot in dims:
            if slot not in ones:
                groups.setdefault(keys[slot], []).append(slot)
        fixed = {keys[slot] for slot in dims if self.kept and (slot[0] in self.kept or not self.probe)}
        for slot in [*integers]:
            if keys[slot] in groups and (not self.probe or TILE.search(slot[0])):
                fixed.add(keys[slot])
            elif slot in bounds or (keys[slot] in groups and self._is_size(slot)):
                groups.setdefault(keys[slot], []).append(slot)
                integers.remove(slot)
        ones = sorted(ones, key=lambda slot: slot[0] != self.main) if self.probe and not self.kept else []
        free = [slots for key, slots in groups.items() if key not in fixed]
        return sorted(free, key=lambda slots: self._is_numbered_late(given[slots[0]])), ones, integers

    def _is_numbered_late(self, size: int) -> bool:
        """Tables select samples such as `size/s0=7`, so the order of the sizes' numbers must not change."""
        stated = [
            each
            for slot, each in self.sizes.given.items()
            if slot[0] not in self.tensors and slot[0] not in self.roles.defaults
        ]
        indexed = [each for each in self.tensors.values() if is_integer(each) and each.itemsize > 1]
        if indexed and self.tensors[self.main].is_floating_point():
            stated += [
                dim
                for name, each in self.tensors.items()
                if name not in self.roles.defaults
                for dim in (each.shape if is_integer(each) else each.shape[:-1])
            ]
        return size in stated

    def _is_size(self, slot: Slot) -> bool:
        """Whether an integer that equals a size does so by design."""
        given = self.sizes.given
        if _SIZE_NAMES.search(slot[0]):
            return True
        halved = self.probe.results(self.call(given | {slot: given[slot] // 2})) if given[slot] >= 8 else None
        return halved is not None and same(halved, self.probe.results(self.call(given)))

    def call(self, sizes: Mapping[Slot, int], structured: bool = True) -> Json:
        """A call like the example, at these sizes."""
        call = {}
        for name, each in self.example.items():
            if torch.is_tensor(each):
                shape = [sizes[name, dim] for dim in range(each.dim())]
                count, values = math.prod(shape), self._values[name]
                if structured and name in self.structures:
                    call[name] = self.structures[name].draw(shape, sizes).to(each.dtype)
                elif structured and name in self.kept:
                    call[name] = each
                else:
                    values = values.to(self.probe.dtype) if each.is_floating_point() else values
                    call[name] = values.repeat(-(-count // len(values)))[:count].reshape(shape)
            elif (name, 0) in sizes:
                call[name] = [sizes[name, i] for i in range(len(each))]
            else:
                call[name] = sizes.get((name, None), each)
        for name, structure in self.structures.items() if structured else ():
            lengths = structure.lengths(call[name])
            call |= dict.fromkeys(structure.longest, int(lengths.max()) if lengths.numel() else 0)
        return call

    def _describe_tensor(self, name: str, call: Json, trace: Trace) -> Json:
        tensor = self.tensors[name]
        keys: Json = {"sizes": [self.sizes.spell((name, dim)) for dim in range(tensor.dim())]}
        if tensor.dtype != self.tensors[self.main].dtype or name in self.structures:
            keys["dtype"] = dtype_name(tensor.dtype)
        is_single = name != self.main and all(size == 1 for size in keys["sizes"])
        if name in self.roles.outputs:
            return keys | self.quantised.own_dtype(name) | {"role": "output"}
        if name in self.structures:
            return keys | {"structure": self.structures[name].describe(name, self.sizes.spell)}
        if name in self.kept:
            return keys | {"values": tensor.flatten().tolist()}

        def with_fill(fill: Callable[[torch.Tensor], torch.Tensor]) -> Results | None:
            return self.probe.results({**call, name: fill(call[name])})

        if (quantised := self.quantised.describe(name, tensor, trace, with_fill)) is not None:
            return keys | quantised
        if is_integer(tensor) and tensor.numel():
            ends = range_of(name, tensor, name == self.main, trace, with_fill)
            return keys | ({"range": ends} if ends else {})
        if not tensor.is_floating_point():
            return keys
        if (
            is_single
            and name not in self.roles.state
            and 0 < abs(value := float(tensor.detach().float())) < math.inf
        ):
            return keys | {"range": sorted([value / 2, value * 2])}
        keys |= describe_floats(name, tensor, name == self.main, trace, with_fill)
        # A NaN in a projection spoils whole rows of scores, for which PyTorch's attention gives zeros.
        projects = trace.before_attention if name in self.roles.state else trace.projections
        if name in projects and tensor.shape != self.tensors[self.main].shape:
            keys["finite"] = True
        if name in self.roles.state:
            keys |= describe_state(tensor) | ({"scale": 1} if "range" in keys or "among" in keys else {})
        return keys

    def _describe_scalar(self, name: str, call: Json, hints: Hints) -> Any:
        value = self.example[name]
        if isinstance(value, torch.dtype):
            return dtype_name(value)
        if (name, 0) in self.sizes.given:
            value = [self.sizes.spell((name, i)) for i in range(len(value))]
            if not is_uniform(value):
                return value
        if stated := [tensor for tensor, each in self.structures.items() if name in each.longest]:
            return f"longest_{stated[0]}"
        if any((name, None) in size.slots and (size.step or size.tie) for size in self.sizes.all):
            return self.sizes.spell((name, None))
        padded = [tensor for tensor, each in self.structures.items() if each.padding == name]

        def with_value(other: Any) -> Results | None:
            changed = {
                tensor: call[tensor]
                .flatten()
                .index_fill(0, torch.tensor([0]), other)
                .reshape(call[tensor].shape)
                for tensor in padded
            }
            # A value that makes the reference divide by zero, such as a cap of 0, is not valid.
            trace = self.probe.trace({**call, name: other}) if other == 0 else None
            return (
                None
                if trace and trace.divides_by_zero
                else self.probe.results({**call, **changed, name: other})
            )

        choices = (
            choices_of(name, value, self.tensors[self.main].dim(), hints, with_value)
            if self.probe
            else [value]
        )
        if len(choices) > 1 and name not in hints.literals:
            large = large_choices(
                name, value, with_value, lambda other: self.probe.trace({**call, name: other})
            )
            choices += [other for other in large if other not in choices]
        # With padding in its place, each sentinel gives the same result.
        if padded:
            choices = [
                value,
                *(other for other in (-100, -1, 0) if other != value and with_value(other) is not None),
            ]
        return {"among": choices} if len(choices) > 1 else value

    def needlessly_equal(self) -> list[str]:
        """The dimensions that the reference also takes longer than those that they equal in the example."""
        values, found = self.sizes.values(), []
        for size in self.sizes.free if self.probe else ():
            dims = [
                slot for slot in size.slots if slot[0] in self.tensors and slot[0] not in self.roles.defaults
            ]
            for name, dim in dims:
                others = [slot for slot in dims if slot[0] != name]
                if others and self.sizes.trial(values | {(name, dim): 2 * size.value}):
                    found.append(f"{name}.shape[{dim}] != {others[0][0]}.shape[{others[0][1]}]")
                    break
        return found

    def spec(self, names: Mapping[int, str], optional: Collection[str], hints: Hints) -> Json:
        """`names` names some sizes by their values in the example. `optional` may be None in the kernel."""
        spec = self.sizes.describe(names, _INTERPRETED_ROW_COST * interprets_triton())
        call = self.call(self.sizes.values())
        trace = self.probe.trace(call) or Trace()
        args = {
            name: self._describe_tensor(name, call, trace)
            if name in self.tensors
            else self._describe_scalar(name, call, hints)
            for name in self.example
        }
        for name in optional:
            if self.probe and name in self.tensors and self.probe.results({**call, name: None}) is not None:
                args[name]["optional"] = True
        dtype = self.tensors[self.main].dtype
        if self.quantised.returns and not self.roles.written:
            spec["returns"] = self.quantised.returns
        return spec | {"dtypes": [*map(dtype_name, _SAMPLED if dtype in _SAMPLED else [dtype])], "args": args}
