"""Compares what a module of the new model is given with what the old one was given."""

from dataclasses import dataclass, field

import torch

from .boundary import Boundary
from .distance import measure
from .masks import is_implied, visible, without_padding
from .precision import HALF_TYPES, same_but_for_rounding
from .recording import Call, Seen
from .store import Store, Stored, fingerprint


@dataclass
class Inputs:
    """Each dict has the new module's names as its keys."""

    contents: dict[str, Stored]
    names: dict[str, str] = field(default_factory=dict)  #: The old module's name for the same quantity.
    #: The recorded values of the inputs that differ by rounding.
    corrections: dict[str, torch.Tensor] = field(default_factory=dict)


def _as_mask(tensor: torch.Tensor) -> torch.Tensor | None:
    return visible(tensor.cpu()) if tensor.dim() >= 2 and tensor.numel() > 0 else None


def _masks_agree(ours: torch.Tensor, theirs: torch.Tensor, padding: torch.Tensor | None) -> bool:
    """One may be longer, if it hides the rest."""
    width = min(ours.shape[-1], theirs.shape[-1])
    if ours[..., width:].any() or theirs[..., width:].any() or ours.dim() != theirs.dim():
        return False
    if any(a != b and 1 not in (a, b) for a, b in zip(ours.shape[:-1], theirs.shape[:-1])):
        return False
    differs = ours[..., :width] != theirs[..., :width]
    real = without_padding(differs.shape, padding) if differs.dim() == 4 else None
    return not (differs if real is None else differs & real).any()


class InputMatcher:
    def __init__(self, store: Store, dtype: torch.dtype) -> None:
        self._store = store
        self._tolerance = same_but_for_rounding(dtype)

    def is_close(self, own: torch.Tensor, recorded: torch.Tensor, padding: torch.Tensor | None) -> bool:
        if own.numel() != recorded.numel() or own.is_complex() != recorded.is_complex():
            return False
        is_exact = not (recorded.is_floating_point() or recorded.is_complex())
        return measure(own, recorded, padding).relative <= (0 if is_exact else self._tolerance)

    def match(self, call: Call, boundary: Boundary, padding: torch.Tensor | None, seen: Seen) -> Inputs:
        """Arguments pair by name, and the others by their values. `seen` learns how they differ."""
        inputs = Inputs({name: fingerprint(each) for name, each in boundary.inputs.items()})
        seen.other_scalars = [
            name
            for name, value in boundary.scalars.items()
            if value != call.scalars.get(name, value) and not name.startswith("args[")
        ]
        named = [name for name in inputs.contents if name in call.inputs and not name.startswith("args[")]
        spare = {name: each for name, each in call.inputs.items() if name not in named}
        for name in named:
            if not self._pair(inputs, name, boundary.inputs[name], name, call.inputs[name], padding):
                seen.other_inputs.append(name)
        unpaired = []
        for name in [name for name in inputs.contents if name not in named]:
            by_likeness = sorted(
                spare, key=lambda other: (spare[other] != inputs.contents[name], other != name)
            )
            own = boundary.inputs[name]
            other = next(
                (k for k in by_likeness if self._pair(inputs, name, own, k, spare[k], padding)), None
            )
            if other is not None:
                del spare[other]
            else:
                unpaired.append(name)
        for name in unpaired:
            own = boundary.inputs[name]
            other = next((k for k, each in spare.items() if each.shape == own.shape), None)
            if other is not None and call.scalars.get(name, 0) is not None:
                del spare[other]
                seen.other_inputs.append(name)
            else:
                self._note_lone(name, own, call.scalars, seen)
        for name, stored in spare.items():
            self._note_lone(name, self._store.get(stored), boundary.scalars, seen)
        seen.same_inputs = not inputs.corrections and not seen.other_inputs
        return inputs

    def _pair(
        self,
        inputs: Inputs,
        name: str,
        own: torch.Tensor,
        other: str,
        stored: Stored,
        padding: torch.Tensor | None,
    ) -> bool:
        if stored != inputs.contents[name]:
            recorded = self._store.get(stored)
            theirs = _as_mask(recorded)
            ours = None if theirs is None else _as_mask(own)
            if ours is not None and theirs is not None:
                # A mask keeps the form that the module expects.
                return _masks_agree(ours, theirs, padding)
            if not self.is_close(own, recorded, padding):
                return False
            if own.is_floating_point() or own.is_complex():
                inputs.corrections[name] = recorded
        inputs.names[name] = other
        return True

    @staticmethod
    def _note_lone(name: str, tensor: torch.Tensor, others: dict[str, object], seen: Seen) -> None:
        """For a tensor that only one of the modules gets."""
        mask = _as_mask(tensor) if tensor.dim() == 4 else None
        if mask is None:
            seen.has_unpaired_inputs |= tensor.dtype in HALF_TYPES
        elif others.get(name, 0) is None and not is_implied(mask):
            seen.other_inputs.append(name)
