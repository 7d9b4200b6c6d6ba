"""Specs for callables that come with none: from one example call, or from their parameters' names."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ._report import InputError, Json
from ._signature import EMPTY, Parameter

#: Takes a call's arguments by name.
Reference = Callable[[Json], Any]

_ROW_VECTORS = ("weight", "bias", "w", "gamma", "beta")
_INDICES = ("target", "label", "index", "indices", "ids", "idx", "position", "mask", "seqlen", "slot")
_USUAL_VALUES = {"dim": -1, "axis": -1, "eps": 1e-5, "epsilon": 1e-5}
_SAMPLED = (torch.float32, torch.float16, torch.bfloat16)


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class _Example:
    """One call, in which equal sizes are one size. Each goes by its value in the call."""

    def __init__(self, args: Mapping[str, Any], reference: Reference | None) -> None:
        self.args = args
        self.reference = reference
        self.tensors = {name: value for name, value in args.items() if isinstance(value, torch.Tensor)}
        if not self.tensors:
            raise InputError("example: it holds no tensor")
        floating = [each for each in self.tensors.values() if each.is_floating_point() and each.itemsize > 1]
        self.main = (floating or list(self.tensors.values()))[0]
        # Integers may be indices, so they keep their values.
        self.kept = [
            name
            for name, each in self.tensors.items()
            if floating and not each.is_floating_point() and each.itemsize > 1
        ]
        #: For a size that is a multiple of another: the factor and the other.
        self.tied: dict[int, tuple[int, int]] = {}
        if not self.is_valid({}):
            self.reference = None

    def free_sizes(self) -> list[int]:
        """Those on which no other argument seems to depend."""
        leaves = [
            leaf
            for each in self.args.values()
            for leaf in (each if isinstance(each, list | tuple) else [each])
        ]
        fixed = {0, 1} | {leaf for leaf in leaves if type(leaf) is int}
        for name, tensor in self.tensors.items():
            fixed |= set(tensor.shape if name in self.kept else tensor.shape[:-1] if self.kept else ())
        return list(
            dict.fromkeys(size for each in self.tensors.values() for size in each.shape if size not in fixed)
        )

    def is_valid(self, changes: Mapping[int, int]) -> bool:
        """Whether the reference takes the call with these other sizes."""

        def size(old: int) -> int:
            return self.tied[old][0] * size(self.tied[old][1]) if old in self.tied else changes.get(old, old)

        probe = {
            name: each.cpu().clone()
            if name in self.kept
            else torch.ones([size(old) for old in each.shape]).to(each.dtype)
            for name, each in self.tensors.items()
        }
        try:
            if self.reference is not None:
                with torch.no_grad():
                    self.reference({**self.args, **probe})
        except Exception:
            return False
        return True

    def learn(self, size: int, others: Sequence[int]) -> Json | None:
        """What the reference lets the size be. None if it is fixed, or tied to one of the others."""
        for step in (each for each in (1, 2, 3, 4, 8, 16, 32, 64, 128) if size % each == 0):
            if self.is_valid({size: size + step}) and self.is_valid({size: size + 3 * step}):
                is_last = any(each.shape[-1:] == (size,) for each in self.tensors.values())
                # A hundred samples have the usual sizes, so a model's real ones would take minutes.
                small = min(size, step * -(-(131 if is_last else 11) // step))
                usual = small if not self.kept and self.is_valid({size: small}) else size
                is_batch = self.main.shape[0] == size and not is_last
                return {
                    "min": size if self.kept else 0 if is_batch else step,
                    "multiple_of": step,
                    "usual": usual,
                }
        for other in (each for each in others if each < size and size % each == 0):
            self.tied[size] = (size // other, other)
            if self.is_valid({other: 2 * other}):
                return None
            del self.tied[size]
        return None


def from_example(
    args: Mapping[str, Any], reference: Reference | None, names: Mapping[int, str] | None = None
) -> Json:
    """Equal sizes stay equal, and each varies as far as the reference takes it. `names` names some."""
    example = _Example(args, reference)
    free = example.free_sizes()
    learnt = {size: example.learn(size, free) for size in sorted(free, reverse=True)}
    symbols = {size: (names or {}).get(size, f"s{i}") for i, size in enumerate(free) if learnt[size]}

    def spell(size: int) -> int | str:
        factor, other = example.tied.get(size, (1, size))
        if other == size:
            return symbols.get(size, size)
        return size if isinstance(spell(other), int) else f"{factor} * {spell(other)}"

    def describe(name: str, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            if isinstance(value, list | tuple) and any(isinstance(item, torch.Tensor) for item in value):
                raise InputError("example: a spec cannot describe a list of tensors")
            return _name(value) if isinstance(value, torch.dtype) else value
        tensor: Json = {"sizes": [spell(size) for size in value.shape]}
        if value.dtype != example.main.dtype:
            tensor["dtype"] = _name(value.dtype)
        if name in example.kept or (value.numel() == 1 and value is not example.main):
            tensor["values"] = value.flatten().tolist()
        return tensor

    return {
        "dtypes": [
            _name(dtype) for dtype in (_SAMPLED if example.main.dtype in _SAMPLED else [example.main.dtype])
        ],
        "sizes": {symbol: learnt[size] for size, symbol in symbols.items()},
        "args": {name: describe(name, value) for name, value in args.items()},
    }


#: The sizes of a guessed example. Each has many divisors.
GUESSED_SIZES = {5: "rows", 48: "n", 20: "m"}


def guess(parameters: Sequence[Parameter], reference: Reference | None) -> Json:
    """An example: matrices of one shape, with a row for a weight or a bias, or else two factors."""
    required = [each for each in parameters if each.default is EMPTY]
    tensors = [each.name for each in required if each.type.rstrip("?") == "Tensor"]
    advice = "Give one call's arguments as example=(...), or a spec="
    others = {each.name: _USUAL_VALUES.get(each.name) for each in required if each.name not in tensors}
    for each in required:
        if others.get(each.name, 0) is None or any(word in each.name.lower() for word in _INDICES):
            raise InputError(f"no value is known for '{each.name}'. {advice}")
    rows, n, m = GUESSED_SIZES
    shapes = [{name: [n] if name in _ROW_VECTORS and i > 0 else [rows, n] for i, name in enumerate(tensors)}]
    if len(tensors) > 1:
        shapes += [
            {**dict.fromkeys(tensors, [m]), tensors[0]: [rows, n], tensors[1]: second}
            for second in ([n, m], [m, n])
        ]
    cause = "there is no tensor"
    for shape in shapes if tensors else []:
        example = {**{name: torch.ones(sizes) for name, sizes in shape.items()}, **others}
        try:
            result = (
                reference(
                    {name: value.double() if name in shape else value for name, value in example.items()}
                )
                if reference
                else None
            )
        except Exception as error:
            cause = f"the reference raises {type(error).__name__}: {error}"
            continue
        # `x @ weight` takes a vector too.
        if not (isinstance(result, torch.Tensor) and result.shape == (rows,) and [n] in shape.values()):
            return example
    raise InputError(f"the arguments' shapes cannot be guessed ({cause}). {advice}")


def typed_by_name(parameters: list[Parameter] | None) -> list[Parameter]:
    """The parameters that have no default, as tensors unless their names say otherwise."""
    kinds = {name: type(value).__name__ for name, value in _USUAL_VALUES.items()}
    return [
        Parameter(each.name, each.type.rstrip("?") or kinds.get(each.name, "Tensor"), by_name=each.by_name)
        for each in parameters or [Parameter("x")]
        if each.default is EMPTY
    ]
