"""An example for a callable that comes with none, from its parameters' names."""

import itertools
from collections.abc import Sequence

import torch

from .._report import InputError, Json
from .._signature import EMPTY, Parameter
from .probe import Reference

_ROW_VECTORS = ("weight", "bias", "w", "gamma", "beta")
_TARGETS = ("target", "targets", "label", "labels")
_INDICES = ("target", "label", "index", "indices", "ids", "idx", "position", "mask", "seqlen", "slot")
_USUAL_VALUES = {
    "dim": -1,
    "axis": -1,
    "eps": 1e-5,
    "epsilon": 1e-5,
    "causal": False,
    "is_causal": False,
    "ignore_index": -100,
}

#: The sizes of a guessed example. Each has many divisors.
GUESSED_SIZES = {5: "rows", 48: "n", 20: "m"}


def _shapes(tensors: Sequence[str], n: int) -> list[dict[str, list[int]]]:
    rows, _, m = GUESSED_SIZES
    shapes = [{name: [n] if name in _ROW_VECTORS and i > 0 else [rows, n] for i, name in enumerate(tensors)}]
    if len(tensors) > 1:
        shapes += [
            {**dict.fromkeys(tensors, [m]), tensors[0]: [rows, n], tensors[1]: second}
            for second in ([n, m], [m, n])
        ]
    return shapes


def guess(
    parameters: Sequence[Parameter], reference: Reference | None, state: Json, weights: Sequence[torch.Tensor]
) -> Json:
    """Tries matrices of one shape, with a vector for a weight or a bias, and then two factors of a product.

    A module's `weights` suggest the width.
    """
    required = [each for each in parameters if each.default is EMPTY]
    tensors = [each.name for each in required if each.type.rstrip("?") == "Tensor"]
    advice = "Give one call's arguments as example=(...), or a spec="
    others = {each.name: _USUAL_VALUES.get(each.name) for each in required if each.name not in tensors}
    for each in required:
        is_index = each.name not in _TARGETS and any(word in each.name.lower() for word in _INDICES)
        if others.get(each.name, 0) is None or (is_index and each.name in tensors):
            raise InputError(f"no value is known for '{each.name}'. {advice}")
    rows, n, _ = GUESSED_SIZES
    widths = dict.fromkeys([*(each.shape[-1] for each in weights[:4] if each.dim()), n])
    targets = [name for name in tensors if name in _TARGETS]
    cause = "there is no tensor"
    for width, classes in itertools.product(widths if tensors else [], [targets, []] if targets else [[]]):
        for shape in _shapes([name for name in tensors if name not in classes], width):
            floats = {
                name: torch.ones(sizes, dtype=weights[0].dtype if weights else None)
                for name, sizes in shape.items()
            }
            example = {**floats, **dict.fromkeys(classes, torch.arange(rows) % 3), **others}
            wide = {name: each.cpu().double() for name, each in (floats | state).items()}
            try:
                result = next(iter(reference(example | wide)), None) if reference else None
            except Exception as error:
                cause = f"the reference raises {type(error).__name__}: {error}"
                continue
            # `x @ weight` takes a vector too.
            if not (
                isinstance(result, torch.Tensor) and result.shape == (rows,) and [width] in shape.values()
            ):
                return {each.name: example[each.name] for each in required}
    raise InputError(f"the arguments' shapes cannot be guessed ({cause}). {advice}")


def typed_by_name(parameters: list[Parameter] | None) -> list[Parameter]:
    """The parameters that have no default, as tensors unless their names say otherwise."""
    kinds = {name: type(value).__name__ for name, value in _USUAL_VALUES.items()}
    return [
        Parameter(each.name, each.type.rstrip("?") or kinds.get(each.name, "Tensor"), by_name=each.by_name)
        for each in parameters or [Parameter("x")]
        if each.default is EMPTY
    ]
