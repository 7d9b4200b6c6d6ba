"""Rebuilds an exported model's modules from its flat graph.

The consecutive nodes of one call of a module become that call. Its arguments are the values that it uses and
does not make, and its results are those that it makes and that are used outside it.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from .archive import Refusal, dtype_of, reading
from .graph import Frame, Graph, Node, Value, values_in

Environment = dict[Value, Any]


@dataclass(eq=False, slots=True)
class ModuleCall:
    module: "GraphModule"
    path: str
    number: int
    steps: list["Node | ModuleCall"] = field(default_factory=list)
    uses: list[Value] = field(default_factory=list)
    results: dict[str, Value] = field(default_factory=dict)  #: A lone result may have the name "".
    #: For each step, the values that no later step needs.
    spent: list[list[Value]] = field(default_factory=list)

    @property
    def makes(self) -> list[Value]:
        return list(self.results.values())

    def nodes(self) -> Iterator[Node]:
        for step in self.steps:
            yield from [step] if isinstance(step, Node) else step.nodes()

    def run(self, environment: Environment) -> Any:
        for step, spent in zip(self.steps, self.spent):
            if isinstance(step, Node):
                _run_node(step, environment)
            else:
                result = step.module(*(environment[each] for each in step.uses), step.number)
                named = result if isinstance(result, dict) else {"": result}
                environment.update((each, named[name]) for name, each in step.results.items())
            for each in spent:
                del environment[each]
        results = {name: _evaluate(each, environment) for name, each in self.results.items()}
        return results[""] if list(results) == [""] else results


def _evaluate(operand: Any, environment: Environment) -> Any:
    if isinstance(operand, Value):
        return environment[operand] if operand.weight is None else operand.weight
    return [_evaluate(item, environment) for item in operand] if isinstance(operand, list) else operand


def _assign(target: Any, result: Any, environment: Environment) -> None:
    if isinstance(target, Value):
        environment[target] = result
    elif isinstance(target, list):
        for pair in zip(target, result):
            _assign(*pair, environment)


def _run_node(node: Node, environment: Environment) -> None:
    _crossref_source = node.source  # The search reads it from this frame.
    args = _evaluate(node.args, environment)
    kwargs = {name: _evaluate(operand, environment) for name, operand in node.kwargs.items()}
    with contextlib.ExitStack() as modes:
        for mode in node.modes:
            modes.enter_context(mode())
        result = node.function(*args, **kwargs)
    _assign(node.results, [result] if len(node.results) == 1 else result or (), environment)


class GraphModule(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self._crossref_class = "Module"
        self._crossref_source = ""
        self._crossref_calls: list[ModuleCall] = []

    def forward(self, *args: Any, **inputs: Any) -> Any:
        """The model takes inputs by name. A module in it takes them in order, and then the call's number."""
        call = self._crossref_calls[args[-1] if args else 0]
        if args:
            return call.run(dict(zip(call.uses, args[:-1], strict=True)))
        return call.run({each: _as_exported(inputs[each.name], each) for each in call.uses})

    def at(self, path: str) -> "GraphModule":
        """The module with this path, which is made if there is none."""
        module: Any = self
        for name in filter(None, path.split(".")):
            # A name may be that of a method, which add_module() would refuse.
            module = module._modules.get(name) or module._modules.setdefault(name, GraphModule())
        assert isinstance(module, GraphModule)
        return module


def _as_exported(given: Any, value: Value) -> Any:
    """The two models may have been exported in different dtypes."""
    return given if value.meta is None else given.to(dtype_of(value.meta["dtype"]))


def _stacks(nodes: list[Node]) -> Iterator[tuple[Frame, ...]]:
    """A node without a place of its own gets the calls that both of its neighbours are in."""
    before: tuple[Frame, ...] = ()
    waiting = 0
    for node in nodes:
        if node.stack is None:
            waiting += 1
            continue
        yield from [node.stack[: _shared_depth(before, node.stack)]] * waiting + [node.stack]
        before, waiting = node.stack, 0
    yield from [()] * waiting


def _shared_depth(first: tuple[Frame, ...], second: tuple[Frame, ...]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second)))


def _find_uses(call: ModuleCall) -> set[Value]:
    """Returns all that is made inside it."""
    made: set[Value] = set()
    for step in call.steps:
        made.update(step.makes if isinstance(step, Node) else _find_uses(step))
    used = {each for step in call.steps for each in step.uses if each.weight is None}
    call.uses = sorted(used - made, key=lambda each: (each.meta is None, each.order))
    # They are narrowed down when it is known what the rest of the graph needs.
    call.results = {str(each.order): each for each in sorted(made, key=lambda each: each.order)}
    return made


def _find_results(call: ModuleCall) -> None:
    needed = set(call.makes)
    for step in reversed(call.steps):
        if isinstance(step, ModuleCall):
            results = [each for each in step.makes if each in needed]
            step.results = {f"{each.name}#{i}" if i else each.name: each for i, each in _numbered(results)}
            _find_results(step)
        touched = {each for each in (*step.uses, *step.makes) if each.weight is None}
        call.spent.append(list(touched - needed))
        needed |= touched
    call.spent.reverse()


def _numbered(values: list[Value]) -> Iterator[tuple[int, Value]]:
    """Each with the number of earlier ones of its name, since a wrapper's graph has names of its own."""
    counters: dict[str, Iterator[int]] = {}
    return ((next(counters.setdefault(each.name, itertools.count())), each) for each in values)


def build_modules(graph: Graph) -> GraphModule:
    model = GraphModule()
    model._crossref_class = graph.kind.rpartition(".")[2] or "Module"
    whole = ModuleCall(model, "", 0)
    model._crossref_calls.append(whole)
    with reading(graph.path):
        open_calls, before = [whole], tuple[Frame, ...]()
        for node, stack in zip(graph.nodes, _stacks(graph.nodes)):
            del open_calls[_shared_depth(before, stack) + 1 :]
            for frame in stack[len(open_calls) - 1 :]:
                module = model.at(frame.path)
                if module is model:
                    raise Refusal(f"{frame.path!r} is no path of a module")
                module._crossref_class = frame.kind.rpartition(".")[2]
                call = ModuleCall(module, frame.path, len(module._crossref_calls))
                module._crossref_calls.append(call)
                open_calls[-1].steps.append(call)
                open_calls.append(call)
            open_calls[-1].steps.append(node)
            before = stack
            innermost = open_calls[-1].module
            innermost._crossref_source = innermost._crossref_source or node.source
        _find_uses(whole)
        whole.uses, whole.results = list(graph.inputs.values()), dict(graph.outputs)
        _find_results(whole)
        for key, parameter in graph.parameters.items():
            path, _, name = key.rpartition(".")
            model.at(path)._parameters[name] = parameter
        for key, (buffer, is_saved) in graph.buffers.items():
            path, _, name = key.rpartition(".")
            model.at(path)._buffers[name] = buffer
            model.at(path)._non_persistent_buffers_set.update([] if is_saved else [name])
    return model


def _origins(call: ModuleCall) -> dict[Value, set[str]]:
    """For each value that the call makes, the ops and the module's own weights that it comes from."""
    origins: dict[Value, set[str]] = {}
    for node in call.nodes():
        found = {node.name}
        for each in node.uses:
            found |= origins.get(each) or {each.weight_name.removeprefix(call.path)}
        for place, each in enumerate(values_in(node.results)):
            origins[each] = found | {f"{node.name}[{place}]"}
    return origins


def _pair_results(old: ModuleCall, new: ModuleCall) -> dict[Value, str]:
    """Results pair if their sizes agree: first those whose origins are most alike, and then in order."""
    ours, theirs = _origins(old), _origins(new)

    def unlikeness(pair: tuple[tuple[str, Value], Value]) -> float:
        first, second = ours[pair[0][1]], theirs[pair[1]]
        return len(first ^ second) / len(first | second)

    names: dict[Value, str] = {}
    for (name, first), second in sorted(itertools.product(old.results.items(), new.makes), key=unlikeness):
        fits = (first.meta is None) == (second.meta is None) and len(first.sizes) == len(second.sizes)
        fits = fits and all(a == b or None in (a, b) for a, b in zip(first.sizes, second.sizes))
        if fits and second not in names and name not in names.values():
            names[second] = name
    return names


def name_results_alike(old: GraphModule, new: GraphModule, to_old: Callable[[str], str | None]) -> None:
    """A graph does not keep the order in which a module returned its results, so they are paired here."""
    counterparts = {path: module for path, module in old.named_modules() if path}
    pairs = [
        pair
        for path, module in new.named_modules()
        if path and (other := counterparts.get(to_old(path) or "")) is not None
        for pair in zip(other._crossref_calls, module._crossref_calls)
    ]
    for ours, theirs in pairs:
        if len(ours.results) == len(theirs.results) == 1:
            ours.results, theirs.results = {"": ours.makes[0]}, {"": theirs.makes[0]}
        else:
            names = _pair_results(ours, theirs)
            theirs.results = {names.get(each, f"new {name}"): each for name, each in theirs.results.items()}
