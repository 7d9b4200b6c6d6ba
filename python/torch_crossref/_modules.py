"""Modules and autograd functions as plain functions of tensors."""

import copy
import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import torch
from torch.func import functional_call

from ._report import Json


def as_function(function: Any) -> Any:
    """An autograd.Function or its `apply`, with the parameters of `forward`. Anything else as it is."""
    owner: Any = (
        getattr(function, "__self__", None) if getattr(function, "__name__", "") == "apply" else function
    )
    if torch.autograd.Function not in getattr(owner, "__mro__", ()):
        return function
    parameters = list(inspect.signature(owner.forward).parameters.values())
    takes_context = owner.setup_context is torch.autograd.Function.setup_context
    signature = inspect.Signature(parameters[takes_context:])

    def apply(*args: Any, **kwargs: Any) -> Any:
        # `apply` takes no names, and the backward pass gives a gradient for each argument that it got.
        bound = signature.bind(*args, **kwargs)
        last = max(map(list(signature.parameters).index, bound.arguments), default=-1)
        bound.apply_defaults()
        return owner.apply(*bound.args[: max(last + 1, len(args))])

    apply.__name__ = owner.__name__
    apply.__signature__ = signature  # type: ignore[attr-defined]
    return apply


def module_of(function: Any) -> torch.nn.Module | None:
    """The module that it is, is a method of, or calls, if it has no other module and no tensor of its own."""
    owner = getattr(function, "__self__", function)
    if isinstance(owner, torch.nn.Module):
        return owner
    if not inspect.isfunction(function):
        return None
    names = inspect.getclosurevars(function)
    held = [*names.nonlocals.values(), *names.globals.values(), *(function.__defaults__ or ())]
    modules = {each for each in held if isinstance(each, torch.nn.Module)}
    is_plain = all(callable(each) or isinstance(each, ModuleType | int | float | str | None) for each in held)
    return modules.pop() if len(modules) == 1 and is_plain else None


def mode_left_out(kernel: Any, reference: Any) -> str | None:
    """The mode that a part of either module is not in, if that part asks for its mode."""
    modules = [each for each in map(module_of, (kernel, reference)) if each is not None]
    modes = (
        "evaluation" if part.training else "training"
        for module in modules
        for part in module.modules()
        if "training" in getattr(getattr(inspect.unwrap(part.forward), "__code__", None), "co_names", ())
        and not (isinstance(part, torch.nn.Dropout) and part.p == 0)
    )
    return next(modes, None)


def _state(module: Any) -> dict[str, torch.Tensor]:
    """The tensors that a checkpoint may change. A shared tensor appears once."""
    if not isinstance(module, torch.nn.Module):
        return {}
    saved = module.state_dict().keys()
    tensors = [*module.named_parameters(), *module.named_buffers()]
    return {path: each for path, each in tensors if path in saved and each.is_floating_point()}


def _other_tensors(module: torch.nn.Module, varied: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    held = [
        each
        for part in module.modules()
        for each in (*vars(part).values(), *part._buffers.values(), *part._parameters.values())
    ]
    return [each for each in held if torch.is_tensor(each) and not any(each is other for other in varied)]


def _has_load_hook(module: torch.nn.Module) -> bool:
    def overrides(part: torch.nn.Module, method: str) -> bool:
        return not getattr(type(part), method).__module__.startswith("torch.")

    return any(
        part._load_state_dict_post_hooks
        or part._load_state_dict_pre_hooks
        or overrides(part, "_load_from_state_dict")
        or overrides(part, "load_state_dict")
        for part in module.modules()
    )


class _Caller(torch.nn.Module):
    """Lets functional_call() replace a module's tensors while some function runs."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, call: Callable[[], Any]) -> Any:
        return call()


@dataclass
class Bound:
    """A module whose tensors are arguments."""

    module: torch.nn.Module
    paths: dict[str, str] = field(default_factory=dict)  #: By the arguments' names.
    constants: Collection[str] = ()  #: The arguments that take no gradient in the other module.
    written: Sequence[str] = ()  #: The buffers whose new content counts, as a norm's running statistics.

    @functools.cached_property
    def _caller(self) -> _Caller:
        return _Caller(self.module)

    @functools.cached_property
    def _own(self) -> dict[str, torch.Tensor]:
        return _state(self.module)

    def __call__(self, args: Json, call: Callable[[], Any]) -> Any:
        # A buffer takes no gradient. No call may change the module itself, such as its count of batches.
        state = {path: each.clone() for path, each in self.module.named_buffers() if each.numel() == 1}
        for name, path in self.paths.items():
            is_trained = self._own[path].requires_grad and name not in self.constants
            state[path] = args[name] if is_trained else args[name].detach().clone()
        state = {f"module.{path}": each for path, each in state.items()}
        result = functional_call(self._caller, state, (call,))
        for name in self.written:
            args[name].detach().copy_(state[f"module.{self.paths[name]}"].detach())
        return result


@dataclass
class ModuleState:
    """The parameters and buffers that a kernel shares with its reference."""

    values: dict[str, torch.Tensor] = field(default_factory=dict)  #: By the names that they get as arguments.
    kernel: Bound | None = None
    reference: Bound | None = None
    fixed: list[str] = field(default_factory=list)  #: The paths of tensors that keep their values.

    def frozen(self) -> "ModuleState":
        return ModuleState(fixed=[*self.values, *self.fixed])

    def frozen_in_kernel_alone(self) -> list[str]:
        """The paths of the tensors that take a gradient only in the reference."""
        if (theirs := self.reference) is None:
            return []
        paths = (theirs.paths[name] for name in theirs.constants)
        return [path for path in paths if theirs._own[path].requires_grad]

    def mark_written(self, names: Sequence[str]) -> None:
        for bound in filter(None, (self.kernel, self.reference)):
            bound.written = names


def _pairs(mine: dict[str, torch.Tensor], theirs: dict[str, torch.Tensor]) -> dict[str, str]:
    """Pairs two modules' tensors by path, and the rest in order if their shapes all agree."""
    pairs = {path: path for path, each in mine.items() if path in theirs and theirs[path].shape == each.shape}
    left, right = ([path for path in each if path not in pairs] for each in (mine, theirs))
    is_alike = [mine[path].shape for path in left] == [theirs[path].shape for path in right]
    # Under other names, only equal values show that they mean the same: one norm's 0 is another's 1.
    is_alike = is_alike and all(
        torch.equal(mine[a].cpu().double(), theirs[b].cpu().double()) for a, b in zip(left, right)
    )
    return pairs | (dict(zip(left, right)) if is_alike else {})


def shared_state(kernel: Any, reference: Any, taken: Sequence[str]) -> ModuleState:
    """`taken` names the other arguments. A reference that is a function may use the kernel's tensors."""
    kernel, reference = module_of(kernel), module_of(reference)
    mine = _state(kernel)
    is_module = reference is not None
    pairs = _pairs(mine, _state(reference)) if is_module else {path: path for path in mine}
    if pairs:
        # One of the same size may be a packed copy. It is meant to go stale if a checkpoint would renew it.
        others = (
            _other_tensors(kernel, [mine[path] for path in pairs])
            if _has_load_hook(kernel)
            else [each for path, each in mine.items() if path not in pairs]
        )
        if is_module:
            others += _other_tensors(reference, [_state(reference)[path] for path in pairs.values()])
        counts = {each.numel() for each in others if each.is_floating_point() and each.numel() > 1}
        pairs = {path: other for path, other in pairs.items() if mine[path].numel() not in counts}
    names = {
        path.replace(".", "_").rjust(len(path) + path[0].isdigit(), "p") + "_" * (path in taken): path
        for path in pairs
    }
    fixed = [path for path in mine or _state(reference) if path not in pairs]
    if not names:
        return ModuleState(fixed=fixed)
    frozen = [name for name, path in names.items() if not mine[path].requires_grad]
    theirs = (
        Bound(reference, {name: pairs[path] for name, path in names.items()}, frozen)
        if is_module
        else Bound(kernel, names)
    )
    return ModuleState(
        {name: mine[path].detach() for name, path in names.items()}, Bound(kernel, names), theirs, fixed
    )


def on_cpu(reference: Any) -> Any:
    """A module as a copy on the CPU, which its calls may change."""
    return copy.deepcopy(reference).cpu() if isinstance(reference, torch.nn.Module) else reference
