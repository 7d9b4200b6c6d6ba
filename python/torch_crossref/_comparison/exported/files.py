"""`crossref compare OLD.pt2 NEW.pt2`: compares two exported models as trees of modules."""

import json
import math
import re
from pathlib import Path
from typing import Any

import torch

from ..._report import InputError, Json
from ..pairing import Paths
from ..session import Options, all_names, compare_models
from ..store import DTYPES, MAX_HEADER_BYTES
from ..uses import Usage
from ..weights import narrow_like
from .archive import Refusal, device_of, dtype_of, reading
from .graph import Graph, Value
from .modules import build_modules, name_results_alike

_SYMBOL = re.compile(r"Symbol\('(\w+)'[^()]*\)")


def _read_tensors(path: str) -> dict[str, torch.Tensor]:
    with reading(path):
        content = bytearray(Path(path).read_bytes())
        size = int.from_bytes(content[:8], "little")
        if size > min(len(content) - 8, MAX_HEADER_BYTES) or content[8:9] != b"{":
            raise Refusal("it is not a safetensors file")
        tensors = {}
        for name, entry in json.loads(content[8 : 8 + size]).items():
            if name != "__metadata__":
                dtype, count = DTYPES[entry["dtype"]], math.prod(entry["shape"])
                start = 8 + size + entry["data_offsets"][0]
                flat = (
                    torch.frombuffer(content, dtype=dtype, count=count, offset=start)
                    if count
                    else torch.empty(0)
                )
                tensors[name] = flat.to(dtype, copy=True).view(entry["shape"])
        if not tensors:
            raise Refusal("it holds no tensor")
        return tensors


def _users_inputs(path: str, graph: Graph) -> dict[str, torch.Tensor]:
    tensors = _read_tensors(path)
    # With one of each, there is nothing to tell apart.
    if len(tensors) == len(graph.inputs) == 1:
        return dict(zip(graph.inputs, tensors.values()))
    names = {name.lower(): name for name in graph.inputs}
    for key in tensors:
        if key.lower() not in names:
            raise InputError(f"{path}: {graph.path} has no input {key!r}. It has {', '.join(graph.inputs)}")
    return {names[key.lower()]: tensor for key, tensor in tensors.items()}


def _pair_inputs(old: Graph, new: Graph) -> None:
    """Gives the new model's inputs the old one's names. They pair by name, or else by position."""
    if new.inputs.keys() <= old.inputs.keys():
        return
    if len(new.inputs) != len(old.inputs):
        raise InputError(
            f"the models take different inputs: {old.path} takes ({', '.join(old.inputs)}), "
            f"and {new.path} takes ({', '.join(new.inputs)})"
        )
    left = (name for name in old.inputs if name not in new.inputs)
    for name, value in new.inputs.items():
        value.name = name if name in old.inputs else next(left)


def _describe(dtype: torch.dtype, sizes: Any) -> str:
    shown = ", ".join("any" if size is None else str(size) for size in sizes)
    return f"{str(dtype).removeprefix('torch.')} [{shown}]"


def _misfit(graph: Graph, value: Value, given: Any, symbols: dict[str, int]) -> str:
    """Why the model cannot take it. A graph holds sizes as constants, and may compute nonsense on others."""
    if value.meta is None or not torch.is_tensor(given):
        return "" if (value.meta is None) != torch.is_tensor(given) else "is of another kind"
    dtype = dtype_of(value.meta["dtype"])
    kinds = {(each.is_floating_point, each.is_complex, each is torch.bool) for each in (dtype, given.dtype)}
    sizes_fit = given.dim() == len(value.sizes) and all(
        a in (None, b) for a, b in zip(value.sizes, given.shape)
    )
    if len(kinds) > 1 or not sizes_fit:
        return (
            f"is {_describe(given.dtype, given.shape)}, and the model takes {_describe(dtype, value.sizes)}"
        )
    for size, exported in zip(given.shape, value.meta["sizes"]):
        if match := _SYMBOL.fullmatch(exported.get("as_expr", {}).get("expr_str", "")):
            bounds = graph.ranges.get(match[1], {})
            # Export takes every dynamic size to be at least 2, and then allows 0 and 1 too.
            least = bounds["min_val"] if (bounds.get("min_val") or 0) > 2 else 0
            if not least <= size <= (bounds.get("max_val") or size):
                return f"has a size of {size}, which is outside the range that the model was exported for"
            if symbols.setdefault(match[1], size) != size:
                return f"has a size of {size}, where the model needs {symbols[match[1]]}, as in another place"
    return ""


def _choose_inputs(old: Graph, new: Graph, path: str, backward: bool) -> dict[str, Any]:
    _pair_inputs(old, new)
    inputs = {value.name: new.examples[name] for name, value in new.inputs.items() if new.examples}
    inputs |= old.examples | (_users_inputs(path, old) if path else {})
    if missing := [name for name in old.inputs if name not in inputs]:
        raise InputError(
            f"{old.path}: its example inputs cannot be read without running pickled code. "
            f"Give {', '.join(missing)} with --inputs FILE.safetensors"
        )
    for graph in old, new:
        symbols: dict[str, int] = {}
        with reading(graph.path):
            for value in graph.inputs.values():
                if misfit := _misfit(graph, value, inputs[value.name], symbols):
                    raise Refusal(f"the input {value.name!r} from {path or old.path} {misfit}")
    for name, value in old.inputs.items():
        if value.meta is not None:
            tensor = inputs[name].detach().to(device_of(value.meta["device"]), dtype_of(value.meta["dtype"]))
            inputs[name] = tensor.requires_grad_(backward and tensor.is_floating_point())
    return inputs


def compare_files(old_path: str, new_path: str, inputs_path: str, backward: bool, options: Options) -> Json:
    """Returns the JSON report, without the environment."""
    graphs = Graph(old_path), Graph(new_path)
    inputs = _choose_inputs(*graphs, inputs_path, backward)
    old, new = map(build_modules, graphs)
    to_old = Paths(options.mapping, all_names(old), all_names(new)).to_old
    if (dtype := narrow_like(old, new, to_old)) is not None:
        name = str(dtype).removeprefix("torch.")
        raise InputError(
            f"{new_path} is in {name}, and {old_path} in a more precise dtype. A graph fixes its dtypes, "
            f"so export the old model in {name} too"
        )
    name_results_alike(old, new, to_old)
    try:
        findings = compare_models(old, new, Usage(kwargs=inputs, backward=backward), options)
    except (IndexError, RuntimeError) as error:
        # The new model's errors are findings, so this is the old one's.
        raise InputError(f"{old_path}: the model raises on its inputs: {error}") from None
    for side, path in ("baseline", old_path), ("candidate", new_path):
        findings["model"][side] = f"{path}: {findings['model'][side]}"
    return findings
