"""Finds the tensors in nested values and in objects such as caches, and restores such objects."""

import dataclasses
import enum
import functools
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from types import CellType, CodeType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import torch

#: Values that are nested more deeply than this are not looked into.
MAX_DEPTH = 16
#: A module's larger tensors are copied only when something is about to write to them.
_EAGER_COPY_BYTES = 1 << 20
_SCALARS = (bool, int, float, str, type(None))


class Leaf(NamedTuple):
    path: str  #: Such as "logits", "[0]" or "past_key_values.layers[3].keys". It is "" for a lone value.
    value: Any
    held: bool  #: Whether it is inside an object that is no plain container, as a cache's tensors are.


@functools.cache
def _is_walked(kind: type) -> bool:
    """Whether the attributes of such an object count as its content. A logger's or a file's do not."""
    if issubclass(kind, torch.Tensor | type | ModuleType | enum.Enum):
        return False
    return kind is SimpleNamespace or kind.__module__.partition(".")[0] not in sys.stdlib_module_names


@functools.cache
def _is_leaf(kind: type) -> bool:
    return issubclass(kind, (torch.Tensor, *_SCALARS)) or hasattr(kind, "__array__")


def _attributes(value: Any) -> dict[str, Any] | None:
    kind: type = type(value)
    return getattr(value, "__dict__", None) if _is_walked(kind) or dataclasses.is_dataclass(kind) else None


def _members(value: Any) -> tuple[Iterable[tuple[Any, Any]], bool]:
    """The keys and values in it, and whether it holds them as a cache does."""
    if isinstance(value, Mapping):
        return value.items(), False
    if isinstance(value, list | tuple):
        return zip(getattr(value, "_fields", range(len(value))), value), False
    if isinstance(value, torch.nn.Module):
        return (), True
    return (_attributes(value) or {}).items(), not dataclasses.is_dataclass(value)


def leaves(value: Any) -> list[Leaf]:
    """Every tensor and array in it, and the scalars in its plain containers. Modules are not looked into."""
    found: list[Leaf] = []
    entered: list[int] = []

    def visit(item: Any, path: str, held: bool) -> None:
        kind: type = type(item)
        if _is_leaf(kind):
            found.append(Leaf(path, item, held))
        elif len(entered) < MAX_DEPTH and id(item) not in entered:
            entered.append(id(item))
            members, holds = _members(item)
            for place, (name, member) in enumerate(members):
                if (held or holds) and isinstance(member, _SCALARS):
                    continue
                # An optimizer's state is keyed by tensors, which print as their values.
                key = place if isinstance(name, torch.Tensor) else name
                step = f"[{key}]" if not isinstance(key, str) else f".{key}" if path else key
                visit(member, path + step, held or holds)
            entered.pop()

    visit(value, "", False)
    return found


def replaced(value: Any, tensors: Mapping[int, torch.Tensor]) -> Any:
    """Swaps the tensors that have these ids. Tuples are made anew, and all else is changed in place."""
    entered: list[int] = []

    def visit(item: Any) -> Any:
        if isinstance(item, (torch.Tensor, *_SCALARS)):
            return tensors.get(id(item), item)
        if len(entered) >= MAX_DEPTH or id(item) in entered:
            return item
        entered.append(id(item))
        members = [(key, member, visit(member)) for key, member in _members(item)[0]]
        entered.pop()
        changed = {key: after for key, before, after in members if after is not before}
        if changed and isinstance(item, tuple):
            return getattr(item, "_make", type(item))([after for _, _, after in members])
        for key, after in changed.items():
            holder: Any = item if isinstance(item, Mapping | list) else vars(item)
            holder[key] = after
        return item

    return visit(value) if tensors else value


def is_plain(value: Any) -> bool:
    """Whether it is a tensor whose elements lie in its own memory, as those of a sparse tensor do not."""
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout is torch.strided
        and not (value.is_quantized or value.is_nested or value.is_meta)
    )


def storage_id(tensor: torch.Tensor) -> int:
    """It is the same for a tensor and its views."""
    return int(tensor.untyped_storage()._cdata)


def held_by(function: Any) -> dict[str, Any]:
    """A module itself, a method's object, or the outer and global variables that a function names."""
    if isinstance(function, functools.partial):
        bound = {f"argument {key}": value for key, value in enumerate(function.args)}
        return held_by(function.func) | bound | function.keywords
    if not inspect.isfunction(function):
        owner = getattr(function, "__self__", function)
        return {"" if isinstance(owner, torch.nn.Module) else "self": owner}
    code = function.__code__
    named = {name: function.__globals__[name] for name in _names_in(code) if name in function.__globals__}
    cells = zip(code.co_freevars, function.__closure__ or ())
    named |= {name: cell.cell_contents for name, cell in cells if _is_filled(cell)}
    named |= zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()))
    # A decorator, such as torch.no_grad(), hides the function's own variables.
    return named | held_by(function.__wrapped__) if hasattr(function, "__wrapped__") else named


def _names_in(code: CodeType) -> Iterator[str]:
    """With those of the comprehensions and functions inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_filled(cell: CellType) -> bool:
    return cell != CellType()


class Snapshot:
    """The content of containers, objects, modules and tensors, which restore() puts back in place.

    A module's large tensors are not copied. Whoever sees that one will be written calls before_write().
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        self._containers: list[tuple[Any, Any]] = []
        self._tensors: list[tuple[torch.Tensor, torch.Tensor, bool, torch.Tensor | None]] = []
        self._generators: list[tuple[torch.Generator, torch.Tensor]] = []
        self._uncopied: dict[int, torch.UntypedStorage] = {}
        self._copies: dict[int, tuple[torch.UntypedStorage, torch.UntypedStorage]] = {}
        seen: set[int] = set()
        pending = [(root, 0, False) for root in roots]
        while pending:
            value, depth, in_module = pending.pop()
            if isinstance(value, _SCALARS) or id(value) in seen or depth > MAX_DEPTH:
                continue
            seen.add(id(value))
            if isinstance(value, torch.nn.Module):
                depth, in_module = 0, True
            pending += [(member, depth + 1, in_module) for member in self._keep(value, in_module)]

    def _keep(self, value: Any, in_module: bool) -> Iterator[Any]:
        """Notes one value, and gives those in it."""
        if isinstance(value, torch.Generator):
            self._generators.append((value, value.get_state()))
        elif isinstance(value, torch.Tensor):
            self._keep_tensor(value, in_module)
        elif isinstance(value, torch.jit.ScriptModule):
            yield from (*value.parameters(), *value.buffers())
        elif isinstance(value, dict):
            self._containers.append((value, list(value.items())))
            yield from value.values()
        elif isinstance(value, list | tuple):
            if isinstance(value, list):
                self._containers.append((value, list(value)))
            yield from value
        if (attributes := _attributes(value)) is not None:
            yield attributes

    def _keep_tensor(self, tensor: torch.Tensor, in_module: bool) -> None:
        if tensor.is_leaf:
            self._tensors.append((tensor, tensor.data, tensor.requires_grad, tensor.grad))
        if is_plain(tensor) and storage_id(tensor) not in self._copies:
            self._uncopied[storage_id(tensor)] = tensor.untyped_storage()
            if not in_module or tensor.untyped_storage().nbytes() <= _EAGER_COPY_BYTES:
                self.before_write(tensor)

    def before_write(self, tensor: torch.Tensor) -> None:
        if (storage := self._uncopied.pop(storage_id(tensor), None)) is not None:
            self._copies[storage_id(tensor)] = (storage, storage.clone())

    def clear_gradients(self) -> None:
        """A backward pass would add to the existing gradients in place."""
        for tensor, *_ in self._tensors:
            tensor.grad = None

    def restore(self) -> None:
        for container, content in self._containers:
            _refill(container, content)
        for storage, copy in self._copies.values():
            if storage.nbytes() != copy.nbytes():
                storage.resize_(copy.nbytes())
            # Weights may be mapped from a file, where a write would cost memory, or be forbidden.
            if not torch.equal(_as_bytes(storage), _as_bytes(copy)):
                storage.copy_(copy)
        for tensor, data, requires_grad, grad in self._tensors:
            if is_plain(tensor) and not tensor.is_set_to(data):
                tensor.data = data
            if tensor.is_leaf:
                tensor.grad = grad
                if tensor.requires_grad != requires_grad:
                    tensor.requires_grad_(requires_grad)
        for generator, state in self._generators:
            generator.set_state(state)


def _as_bytes(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _refill(container: list[Any] | MutableMapping[Any, Any], content: list[Any]) -> None:
    if not (container or content):
        return
    if isinstance(container, list):
        container[:] = content
    elif len(container) != len(content) or any(
        key != old_key or value is not old for (key, value), (old_key, old) in zip(container.items(), content)
    ):
        container.clear()
        for key, value in content:
            container[key] = value
