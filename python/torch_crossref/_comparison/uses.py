"""Turns a caller's `inputs=` or `run=` into the use that is made of each model."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from .._state import held_by, is_plain, leaves, replaced
from .subject import Subject, Use, main_weight
from .watch import unwatched


@dataclass
class Usage:
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    backward: bool = False
    run: Use | None = None
    #: If the two models have different dtypes, both. An input of either is converted to each model's own.
    dtypes: tuple[torch.dtype, ...] = ()

    # What a culprit's case knows of the call that it comes from.
    training: bool | None = None
    autocast: Mapping[str, torch.dtype] = field(default_factory=dict)  #: By the type of device.
    padding: torch.Tensor | None = None
    of_old: "Usage | None" = None  #: The old module's own arguments.

    def subject(self, model: torch.nn.Module, other: torch.nn.Module | None = None) -> Subject:
        """`other` is the model that it is compared with."""
        if self.run is not None:
            return Subject(model, self.run, list(filter(_is_state, held_by(self.run).values())))
        ours, theirs = main_weight(model), None if other is None else main_weight(other)
        arguments = (self.args, dict(self.kwargs))

        def fitted(tensor: torch.Tensor) -> torch.Tensor:
            """A copy for this model. It moves only if the two models are on different devices."""
            moved = tensor.detach()
            if ours is not None and theirs is not None and ours.device != theirs.device:
                moved = moved.to(ours.device)
            if tensor.dtype in self.dtypes and ours is not None:
                moved = moved.to(ours.dtype)
            return moved.requires_grad_(self.backward and tensor.requires_grad)

        def use(model: torch.nn.Module) -> None:
            with unwatched():
                tensors = {id(leaf.value): leaf.value for leaf in leaves(arguments) if is_plain(leaf.value)}
                args, kwargs = replaced(arguments, {key: fitted(each) for key, each in tensors.items()})
            if self.training not in (None, model.training):
                model.train(self.training)
            with torch.set_grad_enabled(self.backward):
                with contextlib.ExitStack() as casting:
                    for device, dtype in self.autocast.items():
                        casting.enter_context(torch.autocast(device, dtype))
                    result = model(*args, **kwargs)
                if self.backward:
                    _backward(result)

        return Subject(model, use, [arguments])


def _is_state(value: Any) -> bool:
    """A list or a dict without tensors is more likely the caller's log, which should keep its entries."""
    return not isinstance(value, list | dict) or any(torch.is_tensor(leaf.value) for leaf in leaves(value))


def _backward(result: Any) -> None:
    roots = [
        leaf
        for leaf in leaves(result)
        if torch.is_tensor(leaf.value) and leaf.value.requires_grad and not leaf.held
    ]
    with unwatched():
        # Ones would cancel in every norm and softmax.
        generator = torch.Generator().manual_seed(0)
        incoming = [
            torch.randn(leaf.value.shape, generator=generator, device="cpu").to(leaf.value) for leaf in roots
        ]
    if roots:
        torch.autograd.backward([leaf.value for leaf in roots], incoming)
