"""Compares two models' parameters and buffers by name."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import torch

from .._report import Json
from .._state import is_plain
from .distance import measure
from .precision import HALF_TYPES, roundoff
from .recording import Weight
from .store import Stored, can_store, fingerprint
from .subject import plain_path

_USUAL = (*HALF_TYPES, torch.float32, torch.float64)


def named_weights(model: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor, bool]]:
    """Each with whether a checkpoint holds it."""
    for path, module in model.named_modules(remove_duplicate=False):
        for name, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None:
                yield (
                    plain_path(f"{path}.{name}".lstrip(".")),
                    tensor,
                    name not in module._non_persistent_buffers_set,
                )


def _is_readable(tensor: torch.Tensor) -> bool:
    return is_plain(tensor) and can_store(tensor)


def describe_weights(model: torch.nn.Module) -> dict[str, Weight]:
    once = functools.cache(fingerprint)
    return {
        name: Weight(once(each), is_saved)
        for name, each, is_saved in named_weights(model)
        if _is_readable(each)
    }


def narrower_dtype(
    old: Mapping[str, Stored], new: torch.nn.Module, to_old: Callable[[str], str | None]
) -> tuple[torch.dtype, torch.dtype] | None:
    """If most of the new model's weights are less precise than the old one's, the old and the new dtype."""
    sizes: Counter[tuple[torch.dtype, torch.dtype]] = Counter()
    for name, tensor, _ in named_weights(new):
        stored = old.get(to_old(name) or "")
        if stored is not None and stored.dtype in _USUAL and tensor.dtype in _USUAL:
            sizes[stored.dtype, tensor.dtype] += stored.numel
    usual = max(sizes, key=sizes.__getitem__, default=None)
    return usual if usual is not None and roundoff(usual[1]) > roundoff(usual[0]) else None


def narrow_like(
    old: torch.nn.Module, new: torch.nn.Module, to_old: Callable[[str], str | None]
) -> torch.dtype | None:
    """Rounds the old model's weights to the new one's dtype if that is less precise, and returns the dtype.

    A module can be expected to be only as accurate as the old one would be in the same dtype.
    """
    ours = {name: each for name, each, _ in named_weights(old) if each.dtype in _USUAL and is_plain(each)}
    dtypes = narrower_dtype(
        {name: Stored("", each.dtype, each.shape) for name, each in ours.items()}, new, to_old
    )
    if dtypes is None:
        return None
    theirs = {to_old(name): each.dtype for name, each, _ in named_weights(new) if each.dtype in _USUAL}
    for name, each in ours.items():
        each.data = each.data.to(theirs.get(name, dtypes[1]))
    return dtypes[1]


@dataclass
class Difference:
    name: str  #: In the new model.
    old_name: str
    message: str
    error: float | None = None
    is_finding: bool = True  #: Otherwise it only helps to explain a module that fails.

    def explains(self, culprits: list[Json]) -> bool:
        return any(self.name.rpartition(".")[0] == each["module"] for each in culprits)


@dataclass
class Weights:
    differences: list[Difference] = field(default_factory=list)
    only_old: list[str] = field(default_factory=list)
    only_new: list[str] = field(default_factory=list)
    alike: set[str] = field(default_factory=set)  #: The old names of those that pair and have one layout.


def _difference(
    new: torch.Tensor, old: Stored, values: torch.Tensor | None
) -> tuple[str, float | None] | None:
    if not _is_readable(new):
        return f"its class is {type(new).__name__}, whose values cannot be compared", None
    if new.dtype in _USUAL and old.dtype in _USUAL and roundoff(new.dtype) < roundoff(old.dtype):
        new = new.detach().to(old.dtype)
    if fingerprint(new) == old:
        return None
    if new.dim() == 2 and new.t().shape == old.shape and fingerprint(new.t()) == old:
        return "it is transposed", None
    if new.shape != old.shape:
        return f"its sizes are {list(new.shape)}, and the old ones {list(old.shape)}", None
    if new.dtype != old.dtype:
        return f"it is {new.dtype}, and the old one {old.dtype}".replace("torch.", ""), None
    if values is None:
        return "its values differ", None
    found = measure(new, values)
    if found.differing + found.nonfinite == 0:
        return None
    return f"{found.differing + found.nonfinite:,} of {old.numel:,} values differ", found.relative


def compare_weights(
    recorded: dict[str, Weight],
    old: torch.nn.Module | None,
    new: torch.nn.Module,
    to_old: Callable[[str], str | None],
) -> Weights:
    """`old` is None for a stored run, which has only fingerprints."""
    values = {} if old is None else {name: each for name, each, _ in named_weights(old)}
    weights = Weights()
    paired: set[str] = set()
    known: dict[tuple[int, Stored], tuple[str, float | None] | None] = {}
    for name, tensor, is_saved in named_weights(new):
        old_name = to_old(name)
        if old_name is None or old_name not in recorded:
            weights.only_new += [name] * is_saved
            continue
        paired.add(old_name)
        weight = recorded[old_name]
        key = (id(tensor), weight.fingerprint)
        is_first = key not in known
        if is_first:
            known[key] = _difference(tensor, weight.fingerprint, values.get(old_name))
        found = known[key]
        is_transposed = found is not None and found[0] == "it is transposed"
        if tuple(tensor.shape) == weight.fingerprint.shape and not is_transposed:
            weights.alike.add(old_name)
        if found is not None:
            # A module may keep its weight transposed by design. If not, its results show it.
            is_finding = is_first and is_saved and weight.is_saved and not is_transposed
            weights.differences.append(Difference(name, old_name, *found, is_finding))
    weights.only_old = [name for name, weight in recorded.items() if weight.is_saved and name not in paired]
    return weights
