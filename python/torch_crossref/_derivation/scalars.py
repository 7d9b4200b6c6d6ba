"""Other values for an example's numbers, flags and dimensions."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .integers import SENTINEL
from .probe import ROUNDING, Results, Trace, is_finite, same

_DIMENSION = re.compile(
    r"^(\w+_)?(dims?|axis|axes)\d?$(?<!head_dim)(?<!hidden_dim)(?<!rotary_dim)(?<!embed_dim)"
)
_WORDS = (
    ("mean", "sum", "none", "batchmean"),
    ("none", "tanh"),
    ("silu", "gelu", "relu"),
    ("sum", "mean", "max"),
)
#: Values to try for a parameter whose default is None, by its name.
_IN_PLACE_OF_NONE = {"scal|temperature": 0.3, "cap": 2.0, "eps": 1e-2, "window": 3}
_LEAST_WIDTH = 6
_MOST = 4
_MOST_WORDS = 24
TILE = re.compile(r"block|tile|chunk|warp|stage", re.I)
_COUNTS = re.compile(r"^k$|top|step|pos|offset|start|window|len|shift|count|^n(um)?_", re.I)
#: Values past a warp or tile, a byte, and float16's exact integers. The first valid one of each is used.
_LARGE = ((33, 17), (300,), (4099,))
#: A large integer may multiply the reference's work, and the size of its results, by this much.
_MOST_GROWTH = 16
_SMALL_COST = 1024


@dataclass(frozen=True)
class Hints:
    """What the code of the kernel and the reference says of their arguments' values."""

    literals: dict[str, Sequence[Any]]  #: By an argument's name, all that it may be.
    tables: Sequence[Sequence[str]]  #: Words that stand together in the reference.


def is_dimension(name: str, value: Any) -> bool:
    """Whether the argument selects a dimension. A `dim` of 64 is a size instead."""
    return bool(_DIMENSION.match(name)) and not (type(value) is int and value >= _LEAST_WIDTH)


def is_uniform(value: Any) -> bool:
    """Whether it is several equal integers, as a stride of (2, 2) is."""
    is_integers = isinstance(value, list | tuple) and all(type(each) is int for each in value)
    return is_integers and len(value) > 1 and len(set(value)) == 1


def in_place_of_none(name: str) -> list[Any]:
    return [other for words, other in _IN_PLACE_OF_NONE.items() if re.search(words, name)][:1]


def _candidates(name: str, value: Any, rank: int) -> list[Any]:
    if value is None:
        return in_place_of_none(name)
    if isinstance(value, bool):
        return [not value]
    # A kernel may be written for square blocks alone.
    if is_uniform(value) and not TILE.search(name):
        first, *rest = value
        return [(*rest, first + 1), (first + 1, *rest)] + [(*rest, first - 1)] * (first > 1)
    if isinstance(value, str):
        return [word for words in _WORDS if value in words for word in words]
    if isinstance(value, int):
        if is_dimension(name, value):
            return [0, -1, 1, -2, *range(2, rank)]
        if SENTINEL.search(name):
            return [-100, -1, 0]
        return [value + 1, 1, 2 * value, value - 1, value // 2, 3, 4] if value > 0 else [3, 1, 16]
    if isinstance(value, float) and math.isfinite(value):
        if "eps" in name:
            return [1e-2, 1e-6 if value == 1e-5 else 1e-5]
        # A rate or a probability stays below 1.
        larger = min(value * 2.5, (1 + value) / 2) if 0 < value < 1 else value * 2.5
        # 0 often turns a feature off. A scale of 0 would turn a mask into NaN.
        return (
            [0.1]
            if value == 0
            else [float(f"{other:.4g}") for other in (value * 0.375, larger)]
            + [0.0] * (not re.search("scal|temp", name))
        )
    return []


def _largest(results: Results | None) -> float:
    floating = (each for each in results or [] if each.is_floating_point() and each.numel())
    return max((float(each.double().nan_to_num(0, 0, 0).abs().max()) for each in floating), default=0)


def large_choices(
    name: str, value: Any, call: Callable[[Any], Results | None], trace: Callable[[Any], Trace | None]
) -> list[int]:
    """Large values for an integer that counts something. An integer power or factor gets none."""
    if (
        type(value) is not int
        or "bit" in name
        or is_dimension(name, value)
        or any(each.search(name) for each in (SENTINEL, TILE))
    ):
        return []
    usual, results = trace(value), call(value)
    if usual is None or not (_COUNTS.search(name) or call(value + 0.5) is None):
        return []
    # No convolution has a stride of hundreds, and oneDNN's backward pass may take minutes for one.
    if "convolution" in usual.costs:
        return []
    most = _MOST_GROWTH * max([_SMALL_COST, *usual.costs.values()])
    found: list[int] = []
    for group in _LARGE:
        for other in (each for each in group if each > 2 * value):
            if (work := trace(other)) is None:
                continue
            # The next would cost more still.
            if work.calls > 2 * usual.calls or max(work.costs.values(), default=0) > most:
                return found
            changed = call(other)
            if is_finite(changed) and _largest(changed) <= _MOST_GROWTH * _largest(results):
                found += [other] * (not same(results, changed))
                break
    return found


def choices_of(
    name: str, value: Any, rank: int, hints: Hints, call: Callable[[Any], Results | None]
) -> list[Any]:
    """The example's value, and the others that the reference takes.

    If no other value changes the result, the argument only tunes the kernel, and is not varied here.
    """
    usual = call(value)
    others = []
    matters = False
    candidates = _candidates(name, value, rank)
    tables = [words for words in hints.tables if isinstance(value, str) and value in words]
    listed = [word for words in tables for word in words[:_MOST_WORDS]]
    # A reference that takes any word does not look it up in a table.
    if listed and call("no such word") is None:
        candidates += listed
    for other in dict.fromkeys(hints.literals.get(name, candidates)):
        if other == value or (
            isinstance(value, int)
            and not isinstance(value, bool)
            and other == 0
            and not (is_dimension(name, value) or SENTINEL.search(name))
        ):
            continue
        results = call(other)
        # A probability of dropout makes the result random.
        if results is None or (is_finite(usual) and not is_finite(results)) or not same(results, call(other)):
            continue
        others.append(other)
        matters = matters or not same(usual, results, 0 if isinstance(other, float) else ROUNDING)
    most = _MOST_WORDS if listed or name in hints.literals else _MOST
    return [value, *others[:most]] if matters else [value]
