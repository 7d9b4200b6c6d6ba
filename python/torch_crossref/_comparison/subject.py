"""A live model, with the use that is made of it."""

import contextlib
import inspect
import linecache
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .._state import Snapshot
from .store import dtype_name

Use = Callable[[torch.nn.Module], Any]


def uncompiled(module: torch.nn.Module) -> torch.nn.Module:
    return module._modules["_orig_mod"] if "_orig_mod" in module._modules else module


def is_compiled(module: torch.nn.Module) -> bool:
    is_wrapped = uncompiled(module) is not module or module._compiled_call_impl is not None
    has_compiled_forward = hasattr(vars(module).get("forward"), "_torchdynamo_orig_callable")
    return is_wrapped or has_compiled_forward or isinstance(module, torch.jit.ScriptModule)


def plain_path(path: str) -> str:
    """Without the parts that torch.compile and activation checkpointing add."""
    parts = (part for part in path.split(".") if part not in ("_orig_mod", "_checkpoint_wrapped_module"))
    return ".".join(parts)


def class_name(module: torch.nn.Module) -> str:
    module = uncompiled(module)
    return getattr(module, "_crossref_class", None) or type(module).__name__


def describe_line(file: str, line: int) -> str:
    return f"{file}:{line}: {linecache.getline(file, line).strip()}".rstrip(": ")


def source_of(module: torch.nn.Module) -> str:
    """Where its `forward` is defined."""
    module = uncompiled(module)
    if source := getattr(module, "_crossref_source", None):
        return str(source)
    forward = inspect.unwrap(module.forward)
    code = getattr(getattr(forward, "func", forward), "__code__", None)
    if code is None:
        return ""
    # The first line of a function's code is that of its first decorator.
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :][:20]
    skipped = next(
        (i for i, line in enumerate(lines) if not lines[0].lstrip().startswith("@") or "def " in line), 0
    )
    return describe_line(code.co_filename, code.co_firstlineno + skipped)


def main_weight(model: torch.nn.Module) -> torch.Tensor | None:
    """The largest floating-point one, whose dtype and device count as the model's."""
    floats = (each for each in (*model.parameters(), *model.buffers()) if each.is_floating_point())
    return max((each for each in floats if each.itemsize > 1), key=torch.Tensor.numel, default=None)


class Subject:
    """`roots` are the values beside the model that its use may change."""

    def __init__(self, model: torch.nn.Module, use: Use, roots: list[Any]) -> None:
        self.model = model
        self.use = use
        self.snapshot = Snapshot([model, *roots])
        weight = main_weight(model)
        self.device = torch.device("cpu") if weight is None else weight.device
        #: The modules whose calls can be seen. A compiled one is a single step.
        self.modules: dict[str, torch.nn.Module] = {}
        inside_compiled: set[torch.nn.Module] = set()
        for path, module in model.named_modules():
            if module not in inside_compiled:
                # A wrapper and the module in it have one path, and the inner one does the work.
                self.modules[plain_path(path)] = module
                if is_compiled(module):
                    inside_compiled.update(module.modules())
        #: Each name of each parameter. Tied weights have several.
        self.parameters: dict[torch.Tensor, list[str]] = {}
        for name, parameter in model.named_parameters(remove_duplicate=False):
            self.parameters.setdefault(parameter, []).append(plain_path(name))

    def describe(self) -> str:
        parts = [class_name(self.model)]
        if (weight := main_weight(self.model)) is not None:
            parts += [dtype_name(weight.dtype), weight.device.type]
        attention = getattr(getattr(self.model, "config", None), "_attn_implementation", None)
        return ", ".join(parts + [f"{attention} attention"] * isinstance(attention, str))

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        """Inside, the generators have a fixed seed. Afterwards, all is as the caller left it."""
        gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
        generators = [torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)]
        numpy = getattr(sys.modules.get("numpy"), "random", None)
        with contextlib.ExitStack() as undo:
            undo.callback(self.snapshot.restore)
            for generator in generators:
                undo.callback(generator.set_state, generator.get_state())
                generator.manual_seed(0)
            undo.callback(random.setstate, random.getstate())
            random.seed(0)
            if numpy is not None:
                undo.callback(numpy.set_state, numpy.get_state())
                numpy.seed(0)
            self.snapshot.clear_gradients()
            yield
