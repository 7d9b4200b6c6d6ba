"""What an example's integer tensors stand for: indices, lengths or packed sequences."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from .._report import Json
from .probe import Probe, Results, Trace, is_finite, same, shapes_of

#: An argument's name and the position of a dimension or a list item, or None for an integer argument.
Slot = tuple[str, int | None]

#: The names of arguments that hold the value for "no index".
SENTINEL = re.compile(r"ignore|sentinel|pad(ding)?_(idx|index|id|slot|token)", re.I)
_LENGTHS = re.compile(r"len|count|size|num_|valid", re.I)
_OVERWRITES = {"index_put", "index_copy", "scatter", "put"}
_OFFSETS = re.compile(r"cu_|offset|ptr|start|seq", re.I)
_ENDS = re.compile(r"(^|_)(offs|offsets|ends)$", re.I)
_COUNTERS = re.compile(r"offset|start|step|shift|past|len|time", re.I)
_TAKE_POSITIONS = {"sin", "cos", "polar", "lt", "le", "gt", "ge"}
_TAKE_LENGTHS = {
    "select",
    "unbind",
    "_local_scalar_dense",
    "_to_copy",
    "cumsum",
    "repeat_interleave",
    "constant_pad_nd",
    "cat",
}
_TAKE_INDICES = {"index", "index_select", "index_add", "embedding", "gather", "scatter_add", *_OVERWRITES}
#: Neither float16 nor bfloat16 holds every integer up to this.
_FAR_POSITION = 8191
_LARGEST_BOUND = 1 << 18


def is_integer(value: Any) -> bool:
    return torch.is_tensor(value) and not (
        value.is_floating_point() or value.is_complex() or value.dtype == torch.bool
    )


@dataclass(frozen=True)
class Structure:
    """A tensor's `structure` in a spec. Its bound is `factor` times the sizes in `bound`."""

    kind: str
    bound: tuple[Slot, ...] = ()
    factor: int = 1
    shortest: int = 1
    unique: bool | str = False
    is_sorted: bool = False
    padding: int | str | None = None
    same_as: str | None = None
    longest: tuple[str, ...] = ()  #: The integer arguments that state the greatest length.

    def limit(self, sizes: Mapping[Slot, int]) -> int:
        return self.factor * math.prod(sizes[slot] for slot in self.bound)

    def draw(self, shape: list[int], sizes: Mapping[Slot, int]) -> torch.Tensor:
        """Draws values for a trial call. The extremes come first, since they decide validity and cost."""
        count, limit = math.prod(shape), self.limit(sizes)
        if self.kind == "indices":
            indices = limit - 1 - torch.arange(count) % max(limit, 1)
            return (indices.sort().values if self.is_sorted else indices).reshape(shape)
        if self.kind == "lengths":
            return (limit - torch.arange(count) % max(limit, 1)).reshape(shape)
        parts = count - (self.kind == "cumulative_lengths")
        ends = (limit - torch.arange(parts).flip(0)).clamp(min=0)
        starts = torch.cat([ends.new_zeros(1), ends])
        return {"cumulative_lengths": starts, "group_ends": ends}.get(self.kind, starts.diff())

    def lengths(self, values: torch.Tensor) -> torch.Tensor:
        if self.kind == "group_ends":
            return values.diff(prepend=values.new_zeros(1))
        return values.diff() if self.kind == "cumulative_lengths" else values

    def describe(self, name: str, spell: Callable[[Slot], int | str]) -> Json:
        factors = [spell(slot) for slot in self.bound]
        number = self.factor * math.prod(each for each in factors if isinstance(each, int))
        terms = [f"({each})" if " " in each else each for each in factors if isinstance(each, str)]
        bound = " * ".join([str(number)] * (number != 1) + terms) if terms else number
        keys: Json = {"same_as": self.same_as, "longest": f"longest_{name}" if self.longest else None}
        if self.kind == "indices":
            keys = {
                "below": bound,
                "unique": self.unique or None,
                "sorted": self.is_sorted or None,
                "padding": self.padding,
            }
        else:
            keys |= {"max" if self.kind == "lengths" else "total": bound, "min": self.shortest}
        return {"kind": self.kind, **{key: value for key, value in keys.items() if value is not None}}


class _Integers:
    """One integer tensor of the example, and how the reference responds to other values in it."""

    def __init__(self, name: str, example: Json, probe: Probe, trace: Trace) -> None:
        self.name = name
        self.example = example
        self.probe = probe
        self.trace = trace
        self.tensor: torch.Tensor = example[name]
        self.values = self.tensor.cpu().long()
        self.sentinel = next(
            (key for key, each in example.items() if type(each) is int and SENTINEL.search(key)), None
        )
        self.used = self.values[(self.values >= 0) & (self.values != example.get(self.sentinel or "", -1))]
        self.largest = int(self.used.max()) if self.used.numel() else 0
        self._known: dict[int, Results | None] = {}

    def with_values(self, values: torch.Tensor) -> Results | None:
        return self.probe.results({**self.example, self.name: values.to(self.tensor.dtype)})

    def all_at(self, value: int) -> Results | None:
        if value not in self._known:
            self._known[value] = self.with_values(torch.full_like(self.values, value))
        return self._known[value]

    def bounds(self) -> Iterator[tuple[int, tuple[Slot, ...]]]:
        """The sizes that its values may depend on, and then products of two. The smallest come first."""
        sizes: dict[int, Slot] = {}
        for name, each in self.example.items():
            if torch.is_tensor(each) and name != self.name:
                sizes = {size: (name, dim) for dim, size in reversed(list(enumerate(each.shape)))} | sizes
        sizes = (
            {
                each: (name, None)
                for name, each in self.example.items()
                if type(each) is int and name != self.sentinel
            }
            | {size: (self.name, dim) for dim, size in enumerate(self.tensor.shape)}
            | sizes
        )
        sizes = {size: slot for size, slot in sizes.items() if size > 1}
        single = [(size, (slot,)) for size, slot in sizes.items()]
        pairs = [(a * b, (sizes[a], sizes[b])) for a, b in itertools.combinations_with_replacement(sizes, 2)]
        highest = torch.iinfo(self.tensor.dtype).max
        for some in (single, [each for each in pairs if each[0] <= _LARGEST_BOUND * 4]):
            yield from sorted(
                (each for each in some if self.largest <= each[0] < highest), key=lambda each: each[0]
            )

    def packed(self) -> Structure | None:
        """Offsets of sequences, or their lengths, which fill one dimension."""
        values = self.values
        if values.dim() != 1 or bool((values < 0).any()):
            return None
        totals = {}
        is_grouped = "_grouped_mm" in self.trace.reached[self.name]
        if bool((values.diff() >= 0).all()):
            if len(values) > 1 and values[0] == 0 and not is_grouped:
                totals["cumulative_lengths"] = int(values[-1])
            elif is_grouped or (len(values) > 1 and _ENDS.search(self.name)):
                totals["group_ends"] = int(values[-1])
        # Indices may add up to a size by chance, but they reach other ops than lengths do.
        if self.trace.reached[self.name] <= _TAKE_LENGTHS:
            totals["split_lengths"] = int(values.sum())
        # Sorted indices may end at a size by chance too.
        if self.trace.reached[self.name] & _TAKE_INDICES and not _OFFSETS.search(self.name):
            return None
        dims = {
            size: (name, dim)
            for name, each in reversed(self.example.items())
            if torch.is_tensor(each) and name != self.name
            for dim, size in reversed(list(enumerate(each.shape)))
        }
        # The rows past the last group are padding.
        if is_grouped and "group_ends" in totals:
            totals["group_ends"] = min((size for size in dims if size >= values[-1]), default=0)
        for kind, total in totals.items():
            if total in dims:
                structure = Structure(kind, (dims[total],))
                return replace(structure, shortest=0 if self.takes_empty(structure, total) else 1)
        return None

    def takes_empty(self, structure: Structure, total: int) -> bool:
        """Whether the reference gives a result for a sequence of no length."""
        lengths = structure.lengths(self.values)
        if len(lengths) < 2 or bool((lengths == 0).any()):
            return len(lengths) > 1
        emptied = torch.zeros_like(self.values)
        emptied[-1] = total
        twins = [
            name
            for name, each in self.example.items()
            if is_integer(each) and torch.equal(each.cpu().long(), self.values)
        ]
        results = self.probe.results(self.example | dict.fromkeys(twins, emptied.to(self.tensor.dtype)))
        return results is not None and not any(bool(each.double().isnan().any()) for each in results)

    def bounded(self) -> Structure | None:
        """Past its bound, an index raises, selects nothing or adds a bin, and a length changes no more."""
        for size, slots in self.bounds():
            if self.all_at(size) is None:
                if self.all_at(size - 1) is not None:
                    return self.indices(Structure("indices", slots), size)
                continue
            first, last, past = (shapes_of(self.all_at(each)) for each in (0, size - 1, size))
            if size > self.largest and first and first == last != past:
                return self.indices(Structure("indices", slots), size)
            ends = self.all_at(size + 1) is None or same(self.all_at(size), self.all_at(size + 1))
            if not ends or same(self.all_at(size - 1), self.all_at(size)):
                continue
            if (
                size > self.largest
                and not _LENGTHS.search(self.name)
                and same(self.all_at(-1), self.all_at(size))
            ):
                return self.indices(Structure("indices", slots), size)
            return Structure("lengths", slots, shortest=int(bool(self.values.all())))
        if self.all_at(self.largest) is None:
            return None
        # The bound may be a constant of the reference.
        low, high = self.largest, self.largest + 1
        while self.all_at(high) is not None:
            if high > _LARGEST_BOUND or 2 * high >= torch.iinfo(self.tensor.dtype).max:
                return None
            low, high = high, 4 * high if 8 * high < torch.iinfo(self.tensor.dtype).max else 2 * high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self.all_at(middle) is None else (middle, high)
        return self.indices(Structure("indices", factor=high), high)

    def indices(self, structure: Structure, bound: int) -> Structure:
        values, used = self.values, self.used
        is_distinct = used.unique().numel() == used.numel()
        writes = self.probe.written or self.trace.reached[self.name] & _OVERWRITES
        unique: bool | str = is_distinct and bool(writes or re.search("slot|perm", self.name))
        if (
            not unique
            and values.dim() > 1
            and 1 < values.shape[-1] <= bound
            and bool((values.sort().values.diff() != 0).all())
        ):
            # Rows that differ throughout by chance say nothing.
            chance = math.prod(1 - i / bound for i in range(values.shape[-1])) ** (
                values.numel() / values.shape[-1]
            )
            unique = "rows" if writes or chance < 0.05 or re.search("expert|top", self.name) else False
        if unique is True and values.dim() > 1 and "scatter" in self.trace.reached[self.name]:
            unique = "rows"
        is_ascending = values.dim() == 1 and bool((values.diff() >= 0).all())
        is_sorted = is_ascending and (
            "sorted" in self.name or (not is_distinct and len(values) > 4 and values.unique().numel() > 2)
        )
        return replace(structure, unique=unique, is_sorted=is_sorted, padding=self.padding(bound))

    def padding(self, bound: int) -> int | str | None:
        """The value that the reference treats as "no index". A negative index from the end is not one."""
        if self.sentinel is not None and self.all_at(self.example[self.sentinel]) is not None:
            return self.sentinel
        given = self.values[self.values < 0].unique().tolist()
        for value in [*given[:1], -1, -100]:
            wraps = (
                value not in given
                and bound + value >= 0
                and same(self.all_at(value), self.all_at(bound + value))
            )
            if torch.iinfo(self.tensor.dtype).min <= value and self.all_at(value) is not None and not wraps:
                return int(value)
        return None

    def compared(self) -> Structure | None:
        """Recognises group numbers, which the reference compares with each group's number in turn."""
        is_compared = self.tensor.itemsize > 2 and self.trace.reached[self.name] & {"eq", "ne"}
        if not is_compared or self.largest < 2 or bool((self.values < -1).any()):
            return None
        for bound in range(self.largest + 1, self.largest + 66):
            if same(self.all_at(bound), self.all_at(_LARGEST_BOUND)):
                return self.indices(Structure("indices", factor=bound), bound)
        return None


def structures_of(example: Json, names: list[str], probe: Probe) -> dict[str, Structure]:
    """The structure of each named tensor that has one."""
    trace = probe.trace(example) if names and probe else None
    found: dict[str, Structure] = {}
    if trace is None:
        return found
    for name in names:
        integers = _Integers(name, example, probe, trace)
        structure = integers.packed()
        if structure is None and integers.tensor.itemsize > 1:
            structure = integers.bounded() or integers.compared()
        if structure is None:
            continue
        if structure.kind != "indices":
            longest = int(structure.lengths(integers.values).max())
            taken = {each for other in found.values() for each in other.longest}
            stated = [
                key
                for key, each in example.items()
                if type(each) is int
                and each >= longest
                and re.search("max|longest", key)
                and key not in taken
            ]
            twin = next(
                (
                    other
                    for other in found
                    if found[other].kind == structure.kind == "cumulative_lengths"
                    and torch.equal(example[other].long(), example[name].long())
                ),
                None,
            )
            structure = replace(structure, longest=tuple(stated[:1]), same_as=twin)
        found[name] = structure
    # Where queries and keys are packed differently, a sequence without keys would have no result.
    if sum(each.kind == "cumulative_lengths" and each.same_as is None for each in found.values()) > 1:
        found = {name: replace(each, shortest=1) for name, each in found.items()}
    return found


def range_of(
    name: str,
    tensor: torch.Tensor,
    is_main: bool,
    trace: Trace,
    with_fill: Callable[[Callable[[torch.Tensor], torch.Tensor]], Results | None],
) -> list[int] | None:
    """The range of an integer tensor without a structure. None if any value of its dtype is valid.

    `with_fill(f)` calls the reference on `f(tensor)`.
    """

    def all_at(value: int) -> Results | None:
        return with_fill(lambda each: torch.full_like(each, value))

    # The wider unsigned types have no `min`.
    low, high = map(int, tensor.long().aminmax())
    is_signed = tensor.dtype.is_signed
    # Integers that give floating results are positions or times, unless they use all bits, like packed data.
    is_time = (
        is_main
        and tensor.itemsize > 1
        and max(-low, high) <= _LARGEST_BOUND
        and any(each.is_floating_point() or each.is_complex() for each in all_at(high) or [])
    )
    if is_main and not is_time:
        if all_at(0) is not None and (not is_signed or all_at(-1) is not None):
            return None
    elif tensor.itemsize == 1:
        return None
    counts_up = tensor.dim() > 0 and tensor.shape[-1] > 2 and bool((tensor.long().diff() == 1).all())
    is_position = low >= 0 and tensor.itemsize > 1 and (counts_up or re.search("pos", name))
    if is_position and not is_main and is_finite(all_at(_FAR_POSITION)):
        return [0, max(high, _FAR_POSITION)]
    # One value shows no range. It must not be a flag, of which the reference may take 2 by chance.
    is_constant = low == high and tensor.itemsize > 1 and "mask" not in name
    is_counter = is_constant and (_COUNTERS.search(name) or trace.reached[name] & _TAKE_POSITIONS)
    if low >= 0 and ((is_counter and not same(all_at(1), all_at(2))) or (is_time and high > 1)):
        far = all_at(_FAR_POSITION)
        if is_finite(far) and shapes_of(far) == shapes_of(all_at(high)):
            return [0 if is_finite(all_at(0)) else 1, max(high, _FAR_POSITION)]
    # A reference that treats all negative numbers alike, and unlike 0, takes a sentinel.
    if (
        low >= 0
        and high > 1
        and is_signed
        and same(all_at(-1), all_at(-2))
        and not same(all_at(-1), all_at(0))
    ):
        return [-1, high]
    # A mask has both 0 and 1, and a single number may as well be the next.
    if low == high < 0 and is_finite(all_at(0)):
        return [low, 0]
    if high <= 1:
        return [min(low, int(all_at(0) is None)), 1 if low == 0 and is_finite(all_at(1)) else high]
    return [low, high + (low == high)]
