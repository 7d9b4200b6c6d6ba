"""The backend `inductor`: compiles the graphs that libcrossref describes."""

import importlib
from collections.abc import Callable
from typing import Any

import torch

from .._calls import bind, find_op, flatten
from .._report import Declined
from .._transfer import deferred
from . import clock, driver

_BACKENDS = {
    "dynamo": "eager",
    "aot_eager": "aot_eager",
    "decompositions": "aot_eager_decomp_partition",
    "inductor": "inductor",
}

_compiled: dict[str, Callable[..., Any]] = {}


def compiled(function: Any, stage: str, dynamic: bool, fullgraph: bool = False) -> Callable[..., Any]:
    result: Callable[..., Any] = torch.compile(
        function, backend=_BACKENDS[stage], dynamic=dynamic, fullgraph=fullgraph
    )
    return result


def prepare_compiler() -> list[Any]:
    """Runs in the fork server, so that no worker pays for the compiler's start."""
    clock.excuses_compilers = False
    from torch._functorch import config as autograd
    from torch._inductor import config as inductor

    # Past its limits, Dynamo would run the code eagerly.
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1 << 20
    torch._dynamo.config.suppress_errors = False
    # The keys of these caches leave out a user's lowerings, decompositions and fake kernels, so a hit
    # could hide a fault. The cache of compiled code stays on: its key is the generated source.
    inductor.fx_graph_cache = autograd.enable_autograd_cache = False
    inductor.compile_threads = 1
    with driver.counting_devices_elsewhere():
        importlib.import_module("torch._inductor.compile_fx")
        has_gpu = torch.cuda.is_available()
    # Dynamo starts the driver of any GPU that it finds, which no fork could then use.
    if not has_gpu:
        compiled(lambda x: x + 1, "inductor", dynamic=False)(torch.zeros(1))
    return []


def _build(nodes: list[Any], outputs: list[Any], first: int, count: int) -> torch.fx.GraphModule:
    """A tuple `(n,)` stands for value n, and the inputs are the `count` values from `first`."""
    graph = torch.fx.Graph()
    values = {first + i: graph.placeholder(f"input_{i}") for i in range(count)}

    def read(value: Any) -> Any:
        if isinstance(value, tuple):
            return values[value[0]]
        return [read(item) for item in value] if isinstance(value, list) else value

    def store(target: Any, result: torch.fx.Node) -> None:
        if isinstance(target, tuple):
            values[target[0]] = result
        for index, item in enumerate(target if isinstance(target, list) else []):
            if item is not None:
                store(item, torch.fx.Proxy(result, torch.fx.proxy.GraphAppendingTracer(graph))[index].node)

    for name, operands, results in nodes:
        op = find_op(name)
        args, kwargs = bind(op, read(operands))
        store(results[0] if len(results) == 1 else results, graph.call_function(op, tuple(args), kwargs))
    graph.output(read(outputs))
    return torch.fx.GraphModule({}, graph)


def run_compiled(
    nodes: list[Any], outputs: list[Any], first: int, tensors: list[torch.Tensor], stage: str, dynamic: bool
) -> list[Any]:
    # A user's op may hold tensors of its own.
    if any(not name.startswith("aten::") for name, _, _ in nodes):
        deferred.move_to_devices()
    key = repr((nodes, outputs, first, len(tensors), stage, dynamic))
    if key not in _compiled:
        _compiled[key] = compiled(_build(nodes, outputs, first, len(tensors)).forward, stage, dynamic, True)
    try:
        return [
            flatten(each) if isinstance(each, list | tuple) else each for each in _compiled[key](*tensors)
        ]
    except torch._dynamo.exc.Unsupported as error:
        raise Declined(f"Dynamo does not compile it: {str(error).splitlines()[0]}") from None
