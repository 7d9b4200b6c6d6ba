"""The tensors that enter and leave one module call, and the means to put others in their place."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._state import is_plain, leaves, replaced, storage_id
from .store import Stored, can_store, fingerprint
from .watch import Forward, positional_names, unwatched

Tensors = dict[str, torch.Tensor]
#: Gets the number of the backward pass and a gradient. It may return another gradient.
OnGradient = Callable[[int, torch.Tensor], torch.Tensor | None]


def split(value: Any) -> tuple[Tensors, Tensors, dict[str, Any]]:
    """The tensors in plain containers, those that objects such as caches hold, and the plain scalars."""
    direct: Tensors = {}
    held: Tensors = {}
    scalars: dict[str, Any] = {}
    for path, item, is_held in leaves(value):
        if is_plain(item) and can_store(item):
            (held if is_held else direct)[path] = item
        elif not is_held and isinstance(item, bool | int | float | str | None):
            scalars[path] = item
    return direct, held, scalars


def final_values(value: Any) -> Tensors:
    """What the caller gets in other forms than plain tensors: numbers, text, arrays and sparse tensors."""
    found: Tensors = {}
    for path, item, is_held in leaves(value):
        if isinstance(item, str):
            item = torch.tensor(list(item.encode(errors="replace")), dtype=torch.uint8)
        elif isinstance(item, bool | int | float):
            item = torch.tensor(item, dtype=torch.float32 if isinstance(item, float) else None)
        elif torch.is_tensor(item):
            item = None if is_plain(item) or item.layout is torch.strided else item.detach().to_dense()
        elif getattr(getattr(item, "dtype", None), "kind", "O") in "biufc":
            item = torch.tensor(item)
        if not is_held and is_plain(item):
            found[path] = item
    return found


def _with_layout_of(tensor: torch.Tensor, values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A kernel's bug may depend on strides, so a replacement has those of the original."""
    values = values.detach().reshape(tensor.shape)
    once = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in tensor.stride())
    if values[once].shape != values.shape and not torch.equal(values[once].expand(values.shape), values):
        return values.to(tensor.device, dtype, copy=True)
    copy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=dtype, device=tensor.device)
    copy[once].copy_(values[once])
    return copy


class _Swap(torch.autograd.Function):
    """Gives another tensor, whose gradient passes to the first. The `reached` ones get zeros."""

    @staticmethod
    def forward(
        context: Any, tensor: torch.Tensor, others: list[torch.Tensor], *reached: torch.Tensor
    ) -> Any:
        context.set_materialize_grads(False)
        context.zeros = [each.new_zeros(()).expand(each.shape) for each in reached]
        return others[0]

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        return gradient, None, *context.zeros


def takes_gradient(tensor: torch.Tensor) -> bool:
    return bool(tensor.requires_grad and torch.is_grad_enabled())


def substitute(
    tensor: torch.Tensor,
    values: torch.Tensor | None = None,
    dtype: torch.dtype | None = None,
    on_gradient: OnGradient | None = None,
    reaches: Sequence[torch.Tensor] = (),
) -> torch.Tensor:
    """A new tensor in the place of this one, in the model and in its autograd graph. By default, a copy.

    The backward pass gets from it to the tensors in `reaches`, even if the module has cut the way there.
    """
    other = _with_layout_of(tensor, tensor if values is None else values, dtype or tensor.dtype)
    if not (takes_gradient(tensor) or (reaches and other.is_floating_point())):
        return other
    other = _Swap.apply(tensor, [other], *reaches)
    passes: list[None] = []

    def hook(gradient: torch.Tensor | None) -> torch.Tensor | None:
        if gradient is None or on_gradient is None:
            return None
        passes.append(None)
        with unwatched():
            return on_gradient(len(passes) - 1, gradient)

    other.register_hook(hook)
    return other


def gradient_like(gradient: torch.Tensor, values: torch.Tensor) -> torch.Tensor | None:
    """The values, as a hook must return them."""
    if not is_plain(gradient) or gradient.numel() != values.numel():
        return None
    return substitute(gradient, values)


def _buffers_of(module: torch.nn.Module) -> Any:
    """The module's own dict, in which a buffer can be replaced. TorchScript has none."""
    return dict(module._buffers.items()) if isinstance(module, torch.jit.ScriptModule) else module._buffers


class Boundary:
    """It is made before the call, and all of it but call() runs unwatched."""

    def __init__(self, module: torch.nn.Module, args: Any, kwargs: Any, writes: Counter[int]) -> None:
        self._names = positional_names(module, len(args))
        self.arguments: dict[str, Any] = {**dict(zip(self._names, args)), **kwargs}
        self.inputs, held, self.scalars = split(self.arguments)
        self._writes = writes
        self._buffers = {
            f"self.{path}".rstrip("."): _buffers_of(part)
            for path, part in module.named_modules()
            if part._buffers
        }
        self._state = {name: self._stamp(each) for name, each in (held | split(self._buffers)[0]).items()}
        #: For each distinct input, the tensor that the module gets, and that tensor's content.
        self._given: dict[int, tuple[torch.Tensor, Stored]] = {}

    def _stamp(self, tensor: torch.Tensor) -> tuple[torch.Tensor, int]:
        return tensor, self._writes[storage_id(tensor)]

    def give(self, original: torch.Tensor, given: torch.Tensor, content: Stored | None = None) -> None:
        self._given[id(original)] = (given, content or fingerprint(given))

    def has_given(self, original: torch.Tensor) -> bool:
        return id(original) in self._given

    def given_with_gradients(self) -> list[torch.Tensor]:
        return [given for given, _ in self._given.values() if takes_gradient(given)]

    def _given_arguments(self) -> tuple[list[Any], dict[str, Any]]:
        swaps = {key: given for key, (given, _) in self._given.items() if id(given) != key}
        named = dict(replaced(self.arguments, swaps))
        return [named.pop(name) for name in self._names], named

    def call(self, forward: Forward) -> Any:
        args, kwargs = self._given_arguments()
        try:
            return forward(*args, **kwargs)
        finally:
            # The caller's own lists and dicts get their tensors back.
            originals = {id(self._given[id(each)][0]): each for each in self.inputs.values()}
            replaced(self.arguments, {key: each for key, each in originals.items() if id(each) != key})

    def written_inputs(self) -> Tensors:
        """The new contents. They are compared, since a Triton kernel's write leaves no other trace."""
        given = {name: self._given[id(each)] for name, each in self.inputs.items()}
        changed = {key for key, (each, content) in self._given.items() if fingerprint(each) != content}
        return {name: given[name][0] for name, each in self.inputs.items() if id(each) in changed}

    def write_back(self, name: str, result: Any) -> Any:
        """Passes a write on to the caller's tensor, which also takes its substitute's place in the result."""
        original = self.inputs[name]
        given = self._given[id(original)][0]
        if given is original:
            return result
        is_tracked = takes_gradient(given) and given._version > 0
        (original if is_tracked else original.data).copy_(given if is_tracked else given.detach())
        return replaced(result, {id(given): original})

    def state(self, held_by_result: Tensors) -> Tensors:
        """The module's buffers, and the tensors in the caches that it took or returned, as they are now."""
        direct, held, _ = split(self.arguments)
        appended = {name: each for name, each in direct.items() if each is not self.inputs.get(name)}
        found = held | appended | split(self._buffers)[0]
        known = set(map(id, found.values()))
        return found | {name: each for name, each in held_by_result.items() if id(each) not in known}

    def has_written(self, name: str, tensor: torch.Tensor) -> bool:
        before, writes = self._state.get(name, (None, 0))
        return before is not tensor or writes != self._stamp(tensor)[1]

    def correct_state(self, corrections: dict[str, tuple[torch.Tensor, torch.Tensor]], result: Any) -> Any:
        """Takes each tensor of state() with its right values."""
        swaps = {}
        for name, (tensor, values) in corrections.items():
            is_old = name in self._state and tensor is self._state[name][0]
            if is_old or name in self.inputs and tensor.is_set_to(self.inputs[name]):
                tensor.data.copy_(values)
            else:
                swaps[id(tensor)] = substitute(
                    tensor, values, values.dtype if tensor.dtype.itemsize > 4 else None
                )
        replaced([self.arguments, self._buffers], swaps)
        return replaced(result, swaps)
