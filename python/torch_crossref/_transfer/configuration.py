"""What the user's program has changed in torch.compile, in forms that another process can take over."""

import ast
import importlib
import inspect
import sys
from typing import Any

_CONFIGS = ("torch._dynamo.config", "torch._inductor.config", "torch._functorch.config")
_TABLES = (("torch._inductor.lowering", "lowerings"), ("torch._inductor.decomposition", "decompositions"))

#: For a module and the name of a table in it, the functions of some ops.
Rules = dict[tuple[str, str], dict[Any, Any]]


def changed_configs() -> dict[str, dict[str, Any]]:
    return {name: sys.modules[name]._get_dict(skip_default=True) for name in _CONFIGS if name in sys.modules}


def _is_literal(value: Any) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False


def as_source() -> str:
    """A module that makes the same changes to the configuration, as far as they are plain values."""
    lines = []
    for name, values in changed_configs().items():
        changes = [f"{name}.{key} = {value!r}\n" for key, value in values.items() if _is_literal(value)]
        lines += [f"import {name}\n", *changes] if changes else []
    return "".join(lines)


def _is_torchs(function: Any) -> bool:
    inner = inspect.unwrap(getattr(function, "func", function))
    return str(getattr(inner, "__module__", "")).partition(".")[0] == "torch"


def own_rules() -> Rules:
    """The lowerings and decompositions that are not PyTorch's own functions."""
    return {
        (module, name): {
            op: rule for op, rule in vars(sys.modules[module])[name].items() if not _is_torchs(rule)
        }
        for module, name in _TABLES
        if module in sys.modules
    }


def add_rules(rules: Rules) -> None:
    for (module, name), entries in rules.items():
        if entries:
            vars(importlib.import_module(module))[name].update(entries)
