"""An exported model's graph, as a flat list of nodes. torch/_export/serde/schema.py is its specification."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch._export.serde import serialize

from ..._report import Json
from .archive import Archive, Refusal, device_of, dtype_of, only, reading

_ARITHMETIC = {f"{each.__module__}.{each.__name__}": each for each in serialize._SYM_OPS}
#: Export's own assertions hold dtypes and devices, which the float64 run changes.
_DROPPED = ("aten._assert_", "aten.sym_constrain_range", "profiler.")
#: These reach beyond the model: into files, or into crossref's own functions.
_FORBIDDEN = ("_crossref.", "aten.from_file.", "debugprims.")
#: Export leaves out a contiguous() that changed nothing, but a kernel's strides may depend on the dtype.
_STAND_INS = {"aten.view.default": "aten.reshape.default", "aten.detach_.default": "aten.detach.default"}
_CONSTANTS: dict[str, Callable[[Any], Any]] = {
    "as_none": lambda _: None,
    "as_int": int,
    "as_float": float,
    "as_bool": bool,
    "as_string": str,
    "as_complex": lambda parts: complex(float(parts["real"]), float(parts["imag"])),
    "as_device": device_of,
    "as_scalar_type": dtype_of,
    "as_layout": serialize._SERIALIZE_TO_TORCH_LAYOUT.__getitem__,
    "as_memory_format": serialize._SERIALIZE_TO_TORCH_MEMORY_FORMAT.__getitem__,
}
_FRAME = re.compile(r'File "([^"\n]*)", line (\d+)[^\n]*(?:\n[ \t]*(?![ \t]|File ")([^\n]*))?')

Mode = Callable[[], contextlib.AbstractContextManager[Any]]


# These classes have slots, so that a Snapshot of the modules does not look into them.
@dataclass(eq=False, slots=True)
class Value:
    name: str
    meta: Json | None  #: A tensor's dtype, sizes and strides. None for a number.
    order: int
    weight: torch.Tensor | None = None
    weight_name: str = ""

    @property
    def sizes(self) -> list[int | None]:
        """None stands for a dynamic size."""
        return [size.get("as_int") for size in (self.meta or {}).get("sizes", ())]


class Frame(NamedTuple):
    key: str  #: It differs from call to call.
    path: str
    kind: str


@dataclass(eq=False, slots=True)
class Node:
    name: str
    function: Callable[..., Any]
    args: list[Any]
    kwargs: dict[str, Any]
    results: list[Any]
    stack: tuple[Frame, ...] | None  #: The calls that it is in. None if it belongs to none in particular.
    source: str
    modes: tuple[Mode, ...]

    @property
    def uses(self) -> list[Value]:
        return list(values_in([self.args, list(self.kwargs.values())]))

    @property
    def makes(self) -> list[Value]:
        return list(values_in(self.results))


def values_in(operand: Any) -> Iterator[Value]:
    if isinstance(operand, Value):
        yield operand
    elif isinstance(operand, list):
        for item in operand:
            yield from values_in(item)


def _operand(choice: Json, named: Callable[[str], Any]) -> Any:
    kind, content = only(choice)
    if kind in _CONSTANTS:
        return _CONSTANTS[kind](content)
    if kind in ("as_tensor", "as_name"):
        return named(content["name"] if kind == "as_tensor" else content)
    if kind in ("as_sym_int", "as_sym_float", "as_sym_bool", "as_optional_tensor"):
        return _operand(content, named)
    if not isinstance(content, list) or kind.endswith("_lists") or kind == "as_nested_tensors":
        raise Refusal(f"crossref reads no argument of the kind {kind}")
    return [_operand({kind[:-1]: item}, named) for item in content]


def _source(trace: str) -> str:
    """The innermost frame that is not PyTorch's own, or else the innermost."""
    frames = [frame for frame in _FRAME.findall(trace) if "/torch/_dynamo/" not in frame[0]]
    if not frames:
        return ""
    file, line, code = ([frame for frame in frames if "/torch/" not in frame[0]] or frames)[-1]
    return f"{file}:{line}: {code}" if code else f"{file}:{line}"


def _find_op(name: str) -> torch._ops.OpOverload:
    op = functools.reduce(lambda space, part: getattr(space, part, None), name.split("."), torch.ops)
    if not isinstance(op, torch._ops.OpOverload):
        if name.startswith("aten."):
            raise Refusal("this PyTorch has no such op")
        raise Refusal("no such op is registered; is its library given with --import or --load?")
    # TorchScript's own ops, such as aten::save, are not in the dispatcher.
    if name.startswith(_FORBIDDEN) or not torch._C._dispatch_has_kernel(op.name()):
        raise Refusal("crossref does not run this op")
    return op


def _changes_nothing(name: str, arguments: dict[str, Any], results: list[Any]) -> bool:
    """Such a node returns its input itself, and export then credits it with every later use of that input."""
    if name == "aten.dropout.default":
        return not (arguments["train"] and arguments["p"])
    if not name.startswith(("aten.to.", "aten.type_as.")) or arguments.get("copy"):
        return False
    return bool(arguments["self"].meta == results[0].meta)


def _leaf_names(spec: Json, path: str) -> Iterator[str]:
    """The places of a nested result's leaves, such as "logits" or "[1][0]"."""
    if spec["type"] is None:
        yield path
        return
    children, keys = spec["children_spec"], None
    with contextlib.suppress(TypeError, ValueError):
        keys = json.loads(spec["context"])
    has_names = isinstance(keys, list) and len(keys) == len(children)
    for i, child in enumerate(children):
        key = keys[i] if has_names and keys else None
        yield from _leaf_names(child, f"{path}.{key}".lstrip(".") if isinstance(key, str) else f"{path}[{i}]")


@dataclass
class _Scope:
    """The top graph, or that of a wrapper, which has names of its own."""

    graph: Json
    names: dict[str, Any]
    modes: tuple[Mode, ...] = ()

    def use(self, choice: Json) -> Any:
        return _operand(choice, self.names.__getitem__)

    def bind(self, choices: list[Json], operands: list[Any]) -> None:
        for choice, operand in zip(choices, operands, strict=True):
            _operand(choice, functools.partial(self._set, operand))

    def _set(self, operand: Any, name: str) -> None:
        self.names[name] = operand


class Graph:
    """Raises InputError for a file that cannot be read or run."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.kind = ""  #: The model's class.
        self.nodes: list[Node] = []
        self.inputs: dict[str, Value] = {}
        self.examples: dict[str, Any] = {}  #: Empty if the file has none that can be read.
        self.parameters: dict[str, torch.Tensor] = {}
        self.buffers: dict[str, tuple[torch.Tensor, bool]] = {}  #: With whether each is in the state_dict.
        self.outputs: dict[str, Value] = {}
        self._values = 0
        with contextlib.closing(Archive(path)) as archive, reading(path):
            module = archive.program["graph_module"]
            self.ranges: Json = archive.program["range_constraints"]
            scope = _Scope(module["graph"], {})
            self._read_inputs(module["signature"]["input_specs"], scope, archive)
            self._read_nodes(scope)
            self._read_outputs(module, scope)

    def _define(self, scope: _Scope, name: str) -> Value:
        self._values += 1
        scope.names[name] = value = Value(name, scope.graph["tensor_values"].get(name), self._values)
        return value

    def _read_inputs(self, specs: list[Json], scope: _Scope, archive: Archive) -> None:
        leaves: list[Any] = []
        for kind, spec in map(only, specs):
            if kind in ("parameter", "buffer", "tensor_constant"):
                value = self._define(scope, spec["arg"]["name"])
                value.weight_name = key = str(spec[f"{kind}_name"])
                value.weight = archive.weight(key, kind == "parameter")
                if kind == "parameter":
                    self.parameters[key] = value.weight
                elif kind == "buffer":
                    self.buffers[key] = (value.weight, bool(spec["persistent"]))
            elif kind == "user_input":
                leaves.append(_operand(spec["arg"], functools.partial(self._define, scope)))
            elif kind == "constant_input":
                leaves.append(None)
            else:
                raise Refusal(f"crossref reads no input of the kind {kind}")
        self.inputs = {each.name: each for each in leaves if isinstance(each, Value)}
        if len(examples := archive.example_inputs()) == len(leaves):
            self.examples = {
                each.name: given for each, given in zip(leaves, examples) if isinstance(each, Value)
            }

    def _read_outputs(self, module: Json, scope: _Scope) -> None:
        signature = module["module_call_graph"][0]["signature"]
        names = _leaf_names(json.loads(signature["out_spec"])[1], "")
        for choice, item in zip(scope.graph["outputs"], module["signature"]["output_specs"], strict=True):
            kind, spec = only(item)
            if kind == "user_output":
                name = next(names, f"[{len(self.outputs)}]")
            else:
                # A functional graph returns what the model would write.
                keys = ("buffer_name", "parameter_name", "user_input_name")
                name = f"{kind} {next((spec[key] for key in keys if key in spec), '')}".rstrip()
            if isinstance(value := scope.use(choice), Value) and value.meta is not None:
                self.outputs[name] = value
        if not self.outputs:
            raise Refusal("none of its outputs is a tensor, so there is nothing to compare")

    def _read_nodes(self, scope: _Scope) -> None:
        for node in scope.graph["nodes"]:
            target = node["target"]
            with reading(f"{self.path}: the node {node.get('name') or len(self.nodes)} ({target})"):
                if target.startswith("torch.ops.higher_order."):
                    self._read_wrapper(node, target.rpartition(".")[2], scope)
                elif not target.removeprefix("torch.ops.").startswith(_DROPPED):
                    self._read_call(node, target, scope)

    def _read_wrapper(self, node: Json, wrapper: str, scope: _Scope) -> None:
        """Inlines its graph."""
        if wrapper not in ("wrap_with_autocast", "wrap_with_set_grad_enabled"):
            raise Refusal("of the higher-order ops, crossref reads only the no-grad and autocast wrappers")
        choices = [each["arg"] for each in node["inputs"]]
        count = 4 if wrapper == "wrap_with_autocast" else 1
        settings = [scope.use(choice) for choice in choices[:count]]
        if wrapper == "wrap_with_autocast":
            mode: Mode = functools.partial(
                torch.autocast, device_of({"type": settings[0]}).type, *settings[1:]
            )
        else:
            mode = functools.partial(torch.set_grad_enabled, *settings)
        inner = _Scope(choices[count]["as_graph"]["graph"], {}, (*scope.modes, mode))
        inner.bind(inner.graph["inputs"], [scope.use(choice) for choice in choices[count + 1 :]])
        self._read_nodes(inner)
        results = [inner.use(choice) for choice in inner.graph["outputs"]]
        names: list[str] = []
        for choice in node["outputs"]:
            names += [""] * ("as_none" in choice)
            _operand(choice, names.append)
        scope.names.update(zip(names, results))

    def _read_call(self, node: Json, target: str, scope: _Scope) -> None:
        given = [(each["name"], scope.use(each["arg"])) for each in node["inputs"]]
        results = [_operand(choice, functools.partial(self._define, scope)) for choice in node["outputs"]]
        name = target.removeprefix("torch.ops.")
        kwargs: dict[str, Any]
        if name == target:
            if target not in _ARITHMETIC:
                raise Refusal("crossref does not know this function")
            function, args, kwargs = _ARITHMETIC[target], [operand for _, operand in given], {}
        elif _changes_nothing(name, dict(given), results):
            scope.names[results[0].name] = given[0][1]
            return
        elif name in _STAND_INS:
            function, args, kwargs = _find_op(_STAND_INS[name]), [operand for _, operand in given], {}
        else:
            function, args, kwargs = _find_op(name), [], dict(given)
        metadata = node["metadata"]
        entries = filter(None, metadata.get("nn_module_stack", "").split(";"))
        frames = [Frame(*entry.split(",", 2)) for entry in entries]
        self.kind = self.kind or next((frame.kind for frame in frames if not frame.path), "")
        # Export moves the arithmetic on sizes about, so its place says nothing of the calls.
        has_place = frames and (not any(values_in(results)) or any(each.meta for each in values_in(results)))
        stack = tuple(frame for frame in frames if frame.path) if has_place else None
        source = _source(metadata.get("stack_trace", ""))
        self.nodes.append(Node(name, function, args, kwargs, results, stack, source, scope.modes))
