"""cloudpickle, taught the things that kernels are made of."""

import ast
import contextlib
import dis
import functools
import inspect
import linecache
import marshal
import operator
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import IO, Any

import cloudpickle
import torch
from torch._library.custom_ops import CustomOpDef
from torch._ops import OpOverload, OpOverloadPacket, _OpNamespace

from .._arguments import Call
from .._calls import find_op
from . import deferred, modules, registered

_JIT_OPTIONS = {
    "version": "version",
    "do_not_specialize": "do_not_specialize",
    "do_not_specialize_on_alignment": "do_not_specialize_on_alignment",
    "debug": "debug",
    "noinline": "noinline",
    "repr": "_repr",
    "launch_metadata": "launch_metadata",
}


@dataclass
class Later:
    """Unpickles as `function(*args)`."""

    function: Callable[..., Any]
    args: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.args


def last(*values: Any) -> Any:
    """The others are there for what unpickling them does."""
    return values[-1]


def _update(target: Any, variables: Mapping[str, Any]) -> None:
    vars(target).update(variables)


def _variable(module: str, name: str) -> Any:
    return getattr(__import__(module, fromlist=["_"]), name)


def _storage(content: bytes, device: torch.device) -> torch.UntypedStorage:
    values = torch.frombuffer(bytearray(content), dtype=torch.uint8) if content else torch.empty(0)
    return deferred.storage_for(values, device)


def _typed_storage(storage: torch.UntypedStorage, dtype: torch.dtype) -> torch.TypedStorage:
    return torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def _initialize_jit(kernel: Any, state: tuple[Any, ...]) -> None:
    """Triton reads the source from the function's file, which may be missing or have changed."""
    function, names, lines, source, options, hooks = state
    function.__globals__.update(names)
    file = function.__code__.co_filename
    linecache.cache[file] = (0, None, lines, file)
    try:
        type(kernel).__init__(kernel, function, **options)
    finally:
        del linecache.cache[file]
    if kernel.src != source:
        kernel._unsafe_update_src(source)
    vars(kernel).update(hooks)


def _cached(function: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _compiler(backend: Any, fullgraph: bool, dynamic: bool | None) -> Any:
    return torch._dynamo.optimize(backend, nopython=fullgraph, dynamic=dynamic)


class Pickler(cloudpickle.Pickler):
    """It notes which packages and ops the objects may need. Several dumps share their objects."""

    def __init__(self, file: IO[bytes], copied: Mapping[str, ModuleType]) -> None:
        super().__init__(file)
        self.copied = copied
        #: The packages and the modules that are referred to by name.
        self.imported: set[str] = set()
        #: The names in the code that is copied.
        self.words: set[str] = set()
        #: The copied modules that a function imports when it runs.
        self.wanted_whole: set[str] = set()
        self._ops: dict[str, _Op] = {}
        self._copies: dict[str, Later] = {}
        for name, module in copied.items():
            path = vars(module).get("__path__")
            facts = (name, modules.file_of(module), path and list(path), set(vars(module)))
            self._copies[name] = Later(modules.copy_of_module, facts)
            # torch.compile finds a function's globals through its module.
            self.globals_ref[id(vars(module))] = Later(vars, (self._copies[name],))

    def dump(self, obj: Any) -> None:
        added = [each for name, each in self.copied.items() if name != "__main__"]
        added = [each for each in added if each.__name__ not in cloudpickle.list_registry_pickle_by_value()]
        with contextlib.ExitStack() as undo:
            for module in added:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
            super().dump(obj)

    def op(self, name: str) -> Any:
        """What gives a worker the op when it is unpickled."""
        if custom := registered.custom_op(name):
            return custom
        if name not in self._ops:
            required = registered.Requirement.of(name, self.copied)
            parts = {} if name.startswith("aten::") else self._added(registered.parts_of_other_op(name))
            if "backward" in parts:
                required.kernels.discard("Autograd")
                required.python_kernels.discard("Autograd")
            self._ops[name] = _Op(required, parts)
        return self._ops[name]

    def _added(self, parts: Mapping[Any, Any]) -> dict[Any, Any]:
        """The parts of an op that importing its module may not bring."""
        own = {*self.copied, *modules.own_modules()}
        keys = {key for key, function in parts.items() if modules.home_of(function) in own}
        keys |= {"backward", "setup_context"} if keys & {"backward", "setup_context"} else set()
        return {key: function for key, function in parts.items() if key in keys}

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is CodeType:
            self._note_code(obj)
            # cloudpickle would drop the file's name, which faults are reported with.
            return marshal.loads, (marshal.dumps(obj),)
        if home := modules.home_of(obj):
            self.imported |= set() if home in self.copied else {modules.package_of(home)}
        for reduce in (self._of_torch, self._of_compiler, self._of_triton, self._of_python):
            if (reduced := reduce(obj)) is not None:
                return reduced
        return super().reducer_override(obj)

    def _note_code(self, code: CodeType) -> None:
        self.words.update(code.co_names, (each for each in code.co_consts if isinstance(each, str)))
        for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
            self._note_code(inner)
        for name in (each.argval for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME"):
            if name in self.copied:
                self.wanted_whole.add(name)
            elif name in sys.modules:
                self.imported.add(modules.package_of(name))

    def _by_name(self, obj: Any, function: Any) -> Any:
        """For an object that a decorator has made of a function in an imported module."""
        home, name = modules.home_of(function), getattr(function, "__name__", "")
        if home in self.copied or home not in sys.modules or vars(sys.modules[home]).get(name) is not obj:
            return None
        self.imported.add(modules.package_of(home))
        return _variable, (home, name)

    def _of_torch(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is Call:
            # Of the examples, which may be large, a call needs only to know which arguments are tuples.
            tuples = [{k: () for k, v in each.items() if isinstance(v, tuple)} for each in obj.examples[:1]]
            return object.__new__, (Call,), vars(replace(obj, examples=tuples))
        if kind is torch.TypedStorage:
            return _typed_storage, (obj._untyped_storage, obj.dtype)
        # PyTorch would give each view a storage of its own.
        if kind is torch.UntypedStorage and obj.device.type != "meta":
            values = torch.empty(0, dtype=torch.uint8, device=obj.device).set_(obj)
            content = bytearray(obj.nbytes())
            if content:
                torch.frombuffer(content, dtype=torch.uint8).copy_(values)
            return _storage, (content, obj.device)
        if kind is _Op:
            return _meet, (obj.required,), obj.parts or None, None, None, registered.add_parts
        if issubclass(kind, CustomOpDef):
            return self._of_custom_op(obj)
        if issubclass(kind, OpOverload):
            name = obj.name()
            return last, (None if name.startswith("aten::") else self.op(name), Later(find_op, (name,)))
        if issubclass(kind, OpOverloadPacket):
            space, _, name = obj._qualified_op_name.partition("::")
            return last, (
                [getattr(obj, each) for each in obj.overloads() if space != "aten"],
                _packet(space, name),
            )
        if kind is _OpNamespace:
            self.words.add(obj.name)
            return getattr, (torch.ops, obj.name)
        if obj is torch.ops:
            return _variable, ("torch", "ops")
        return None

    def _of_custom_op(self, op: CustomOpDef) -> Any:
        parts = registered.parts_of_custom_op(op)
        for function in (op._init_fn, *parts.values()):
            if by_name := self._by_name(op, function):
                return *by_name, self._added(parts) or None, None, None, registered.add_parts
        tags = [each.name for each in op._tags or ()]
        return (
            registered.define_custom_op,
            (op._qualname, op._schema, tags),
            parts,
            None,
            None,
            registered.add_parts,
        )

    def _of_compiler(self, obj: Any) -> Any:
        """What torch.compile and torch.compiler.disable return."""
        frames = torch._dynamo.eval_frame
        if type(obj) is frames.OptimizeContext:
            backend = obj.callback
            while hasattr(backend, "_torchdynamo_orig_backend"):
                backend = backend._torchdynamo_orig_backend
            return _compiler, (backend, obj.fullgraph, obj._dynamic)
        if type(obj) is FunctionType and obj.__globals__ is vars(frames) and obj.__closure__:
            inner, context = vars(obj).get("_torchdynamo_orig_callable"), _closure(obj).get("self")
            if inner is not None and context is not None:
                return self._by_name(obj, inner) or (_call, (context, inner))
        return None

    def _of_triton(self, obj: Any) -> Any:
        if not any(modules.package_of(each.__module__) == "triton" for each in type(obj).__mro__):
            return None
        function = obj
        while "fn" in getattr(function, "__dict__", ()) and not inspect.isfunction(function):
            function = function.fn
        if not inspect.isfunction(function):
            return None
        if (by_name := self._by_name(obj, function)) or "raw_src" not in vars(obj):
            return by_name
        # Triton compiles the source, which may name globals that Python's own compiler has dropped.
        names = {each.id for each in ast.walk(ast.parse(obj.src)) if isinstance(each, ast.Name)}
        names -= {*function.__code__.co_varnames, *function.__code__.co_names}
        state = (
            function,
            {name: function.__globals__[name] for name in names if name in function.__globals__},
            ["\n"] * (obj.starting_line_number - 1) + list(obj.raw_src),
            obj.src,
            {option: vars(obj)[name] for option, name in _JIT_OPTIONS.items() if name in vars(obj)},
            {name: vars(obj)[name] for name in ("pre_run_hooks",) if name in vars(obj)},
        )
        return object.__new__, (type(obj),), state, None, None, _initialize_jit

    def _of_python(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is functools._lru_cache_wrapper:
            return self._by_name(obj, obj.__wrapped__) or (_cached, (obj.__wrapped__, obj.cache_parameters()))
        if issubclass(kind, ModuleType):
            return self._of_module(obj)
        is_compiled = kind is BuiltinFunctionType or type(kind) is type and kind.__name__ == "pybind11_type"
        home = getattr(obj, "__module__", None) if is_compiled else None
        if home and not modules.is_framework(home) and not modules.is_importable(home):
            files = (each for each in modules.mapped_libraries() if Path(each).name.split(".")[0] == home)
            if file := next(files, None):
                return getattr, (Later(modules.load_extension, (home, file)), obj.__name__)
        return None

    def _of_module(self, module: ModuleType) -> Any:
        name, file = module.__name__, modules.file_of(module)
        is_known = sys.modules.get(name) is module
        if modules.is_extension(file) and not (is_known and modules.is_importable(name)):
            return modules.load_extension, (name, file)
        if is_known and name not in self.copied:
            self.imported.add(modules.package_of(name))
            return _imported, (name,)
        variables = {key: each for key, each in vars(module).items() if not key.startswith(("__", "@"))}
        make = (last, (self._copies[name],)) if is_known else (ModuleType, (name,))
        return *make, variables, None, None, _update


@dataclass
class _Op:
    """An op that is no `custom_op`. Its parts come afterwards, since they may refer to it."""

    required: registered.Requirement
    parts: dict[Any, Any]


def _meet(required: registered.Requirement) -> str:
    required.meet()
    return required.name


def _packet(space: str, name: str) -> Later:
    return Later(operator.attrgetter(f"{space}.{name}"), (torch.ops,))


def _closure(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    return {name: cell.cell_contents for name, cell in cells if name == "self"}


def _call(function: Callable[[Any], Any], argument: Any) -> Any:
    return function(argument)


def _imported(name: str) -> ModuleType:
    __import__(name)
    return sys.modules[name]
