"""Runs a model while it sees each module call and each op. The recorder and the replayer build on it."""

import contextlib
import functools
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from .._state import is_plain, storage_id
from . import precision
from .events import generator_state, may_be_event
from .recording import Op, Precision, Scope
from .schemas import Arguments, Facts, facts_of, tensors_in
from .subject import Subject, describe_line, is_compiled, uncompiled

Forward = Callable[..., Any]

_LIBRARIES = (str(Path(torch.__file__).parent) + "/", str(Path(__file__).parents[1]) + "/")


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """Around the comparison's own work on tensors, which is no part of the model."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def in_backward() -> bool:
    return torch._C._current_autograd_node() is not None


def _exported_line(frame: FrameType) -> str:
    """The frame that runs a node of an exported graph holds that node's source line."""
    return (
        str(frame.f_locals.get("_crossref_source", ""))
        if "_crossref_source" in frame.f_code.co_varnames
        else ""
    )


def caller_line() -> str:
    """The line of the model's code that is calling an op, or "" if it is one of PyTorch's own modules."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "_call_impl":
        if not frame.f_code.co_filename.startswith((*_LIBRARIES, "<eval_with_key>")):
            return describe_line(frame.f_code.co_filename, frame.f_lineno)
        if line := _exported_line(frame):
            return line
        frame = frame.f_back
    return ""


def raising_line(error: BaseException) -> str:
    traceback, line = error.__traceback__, ""
    while traceback is not None:
        if not traceback.tb_frame.f_code.co_filename.startswith(_LIBRARIES):
            line = describe_line(traceback.tb_frame.f_code.co_filename, traceback.tb_lineno)
        line = _exported_line(traceback.tb_frame) or line
        traceback = traceback.tb_next
    return line


class _EagerMode(TorchDispatchMode):
    """Under it, compiled functions run eagerly, so that each of their ops is seen."""

    supports_higher_order_operators = True

    def __init__(self, watcher: "Watcher") -> None:
        super().__init__()
        self._watcher = watcher

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if not isinstance(op, torch._ops.OpOverload):
            self._watcher.scope.traits.opaque = True
            return op(*args, **(kwargs or {}))
        facts = facts_of(op)
        if facts.is_composite and all(map(is_plain, tensors_in(args))):
            with self:
                return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **(kwargs or {}))
        return self._watcher.on_op(op, facts, args, kwargs or {})


class _CompilingMode(_EagerMode):
    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True


class Watcher:
    def __init__(self, subject: Subject, changed: Precision = "own", seed: int = 0) -> None:
        """`changed` is the precision of the calls that a subclass chooses."""
        self.subject = subject
        self.changed = changed
        self.scope = Scope()
        self.writes: Counter[int] = Counter()  #: By storage.
        self.dtypes: set[torch.dtype] = set()
        self.noise = torch.Generator().manual_seed(seed)

    def on_call(self, path: str, module: torch.nn.Module, forward: Forward, *, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError

    def on_event(self, facts: Facts, bound: Arguments, result: Any, state: str) -> None:
        raise NotImplementedError

    def on_parameter_gradient(
        self, names: list[str], nth: int, gradient: torch.Tensor
    ) -> torch.Tensor | None:
        raise NotImplementedError

    def on_op(self, op: Any, facts: Facts, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        scope = self.scope
        for target in filter(is_plain, facts.targets(args, kwargs)):
            self.subject.snapshot.before_write(target)
            self.writes[storage_id(target)] += 1
            scope.unset.discard(storage_id(target))
        state = generator_state(args, kwargs) if facts.is_random else ""
        # Autograd gives each gradient the dtype of its tensor by a conversion, which must stay as it is.
        follows = self.changed == "float64" and facts.family != "_to_copy" and in_backward()
        if scope.precision == "float64" or (follows and precision.mixes_float64(args)):
            result = precision.call_wide(op, facts, args, kwargs, scope.traits)
        else:
            result = op(*args, **kwargs)
        if facts.allocates and is_plain(result) and result.numel() > 0:
            scope.unset.add(storage_id(result))
        scope.traits.opaque |= not facts.is_aten
        if may_be_event(facts):
            self.on_event(facts, facts.bind(args, kwargs), result, state)
        if facts.computes:
            self._note_step(facts, args, kwargs, list(tensors_in(result)))
        return result

    def _note_step(self, facts: Facts, args: Any, kwargs: Arguments, results: list[torch.Tensor]) -> None:
        scope = self.scope
        self.dtypes.update(each.dtype for each in results)
        if (
            self.changed == "jittered"
            and (scope.precision == "jittered" or in_backward())
            and not facts.is_random
        ):
            for each in results:
                precision.jitter(each, self.noise)
        if not in_backward():
            named = facts.bind(args, kwargs).items()
            constants = sorted(each for each in named if isinstance(each[1], float | str))
            scope.ops.append(Op(facts.name, tuple(constants)))
            if scope.sources is not None:
                scope.sources.append(caller_line())

    @contextlib.contextmanager
    def inside(self, scope: Scope, module: torch.nn.Module) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            with contextlib.ExitStack() as undo:
                if scope.precision == "float64" and outer.precision != "float64":
                    undo.callback(torch.set_default_dtype, torch.get_default_dtype())
                    torch.set_default_dtype(torch.float64)
                    undo.enter_context(precision.WideningOnRefusal())
                yield
        finally:
            self.scope = outer
            # A result that no op wrote is the work of an extension, which takes its address in C++.
            scope.traits.opaque |= bool(scope.unset) or is_compiled(module)
            outer.drew_unrecorded |= scope.drew_unrecorded

    def run(self, watched: Callable[[str], bool]) -> Any:
        """Makes the subject's use of its model, and returns what that gives."""
        mode = _CompilingMode(self) if self.changed == "own" else _EagerMode(self)
        with contextlib.ExitStack() as undo:
            for path, module in self.subject.modules.items():
                hook = "_call_impl" if module._compiled_call_impl is None else "_compiled_call_impl"
                # The snapshot removes this again.
                vars(module)[hook] = self._wrapper(path, module, getattr(module, hook), watched(path))
                if self.changed == "float64" and isinstance(module, torch.nn.RNNBase):
                    # It would refuse inputs of another dtype than its weights have.
                    vars(module)["check_input"] = lambda *_: None
            for parameter, names in self.subject.parameters.items():
                if parameter.requires_grad and not parameter.is_inference():
                    undo.callback(parameter.register_hook(self._gradient_hook(names)).remove)
            undo.enter_context(self._noting_addresses())
            undo.enter_context(mode)
            return self.subject.use(self.subject.model)

    def _wrapper(self, path: str, module: torch.nn.Module, forward: Forward, is_watched: bool) -> Forward:
        outermost = self.scope

        def call(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or not (is_watched or self.scope is outermost):
                return forward(*args, **kwargs)
            return self.on_call(path, module, forward, args=args, kwargs=kwargs)

        return call

    def _gradient_hook(self, names: list[str]) -> Callable[[torch.Tensor | None], torch.Tensor | None]:
        passes = iter(range(sys.maxsize))

        def hook(gradient: torch.Tensor | None) -> torch.Tensor | None:
            with unwatched():
                return None if gradient is None else self.on_parameter_gradient(names, next(passes), gradient)

        return hook

    @contextlib.contextmanager
    def _noting_addresses(self) -> Iterator[None]:
        """Triton, CuPy and ctypes kernels bypass the dispatcher, but each asks for its tensors' addresses."""

        def data_ptr(tensor: torch.Tensor) -> int:
            self.scope.traits.opaque = True
            return int(torch._C.TensorBase.data_ptr(tensor))

        torch.Tensor.data_ptr = data_ptr
        try:
            yield
        finally:
            del torch.Tensor.data_ptr


@functools.lru_cache(maxsize=1024)
def _positional_names(function: Any) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(
        each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    )


def positional_names(module: torch.nn.Module, count: int) -> list[str]:
    """The names of the first arguments of `forward`. Those without one are "args[0]" and so on."""
    forward = uncompiled(module).forward
    names = (
        _positional_names(forward.__func__)[1:]
        if inspect.ismethod(forward)
        else _positional_names.__wrapped__(forward)
    )
    return [*names[:count], *(f"args[{i}]" for i in range(len(names), count))]
