"""The module that `bisect` is looking at. Each function runs in a forked worker, so none changes it."""

import json
import linecache
import random
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from .._report import InputError
from .._state import Snapshot, held_by
from .._transfer import deferred
from . import draws, portable, reach
from .compiler import compiled
from .reach import Tensors

_LIBRARIES = (str(Path(torch.__file__).parent) + "/", str(Path(__file__).parents[1]) + "/")


class Inputs(NamedTuple):
    args: Sequence[Any]
    kwargs: dict[str, Any]


@dataclass
class Manifest:
    """What the eager step did, which the other workers must know."""

    #: The names of the recording's outputs, in order.
    compared: list[str]
    results: list[str]
    written: list[str]
    draws: list[str]


@dataclass
class Live:
    module: Any
    inputs: Inputs
    backward: bool
    first_inputs: Inputs | None
    #: The index of the device, unless that is the CPU.
    gpu: int | None = None
    #: Pickling a tensor drops its gradient, which an optimizer's step needs.
    gradients: list[tuple[torch.Tensor, torch.Tensor | None]] = field(default_factory=list)

    def parameters(self) -> Tensors:
        return dict(self.module.named_parameters()) if isinstance(self.module, torch.nn.Module) else {}

    def roots(self) -> dict[str, Any]:
        return reach.arguments(*self.inputs) | held_by(self.module)

    def state(self) -> Tensors:
        return reach.with_gradients(reach.tensors_in(self.roots()))


class _Before(NamedTuple):
    tensor: torch.Tensor
    version: int
    checksum: tuple[Any, ...]


@dataclass
class _Run:
    """The one step that this worker takes."""

    live: Live
    call: Callable[..., Any]
    eager: Manifest | None
    paths: dict[int, str]
    before: dict[str, _Before] = field(default_factory=dict)
    generators: list[torch.Tensor] = field(default_factory=list)
    #: With the gradients.
    results: Tensors = field(default_factory=dict)
    #: Where the forward op of each of autograd's nodes was called.
    places: dict[int, tuple[str, int, str]] = field(default_factory=dict)
    #: Each recorded op, and how many draws came before it.
    ops: list[tuple[str, int]] = field(default_factory=list)
    #: How often each module has been called, by its path.
    calls: Counter[str | None] = field(default_factory=Counter)


current: list[Live] = []
_runs: list[_Run] = []


def _step(run: _Run, inputs: Inputs) -> Tensors:
    given = reach.tensors_in(reach.arguments(*inputs)) | run.live.parameters()
    origins = {name: tensor.grad_fn for name, tensor in given.items() if tensor.requires_grad}
    with torch.set_grad_enabled(run.live.backward):
        results = reach.results_in(run.call(*inputs.args, **inputs.kwargs))
    roots = [tensor for tensor in results.values() if tensor.requires_grad]
    # An input that was written in place no longer stands for its first value.
    leaves = {name: given[name] for name, origin in origins.items() if given[name].grad_fn is origin}
    if not run.live.backward or not roots or not leaves:
        return results
    # Ones would cancel in every norm and softmax.
    generator = torch.Generator().manual_seed(0)
    incoming = [
        torch.randn(root.shape, dtype=root.dtype, device="cpu", generator=generator).to(root.device)
        for root in roots
    ]
    grads = torch.autograd.grad(roots, list(leaves.values()), incoming, materialize_grads=True)
    return results | {f"{name}.grad": grad for name, grad in zip(leaves, grads)}


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _generator_states(live: Live) -> list[torch.Tensor]:
    return [torch.get_rng_state(), *([] if live.gpu is None else [torch.cuda.get_rng_state(live.gpu)])]


def _choose_kernels(live: Live, eager: Manifest | None) -> None:
    draws.fix(on_gpu=live.gpu is not None)
    if eager and eager.draws:
        torch._inductor.config.fallback_random = True
        # Its kernels draw their own dropout masks.
        if live.gpu is not None:
            portable.avoid_fused_attention()
    if not eager and live.gpu is not None:
        portable.avoid_gpu_only_ops()


def _warm_up(run: _Run, inputs: Inputs) -> None:
    snapshot = Snapshot([*run.live.roots().values(), inputs])
    for tensor in run.live.state().values():
        snapshot.before_write(tensor)
    _step(run, inputs)
    snapshot.restore()
    draws.made.clear()


def _in_turn(tensors: Tensors) -> list[Any]:
    return [item for pair in tensors.items() for item in pair]


def prepare_live(stage: str, dynamic: bool, manifest: str, warms_up: bool) -> list[Any]:
    """Gives the parameters' names and values in turn. With `warms_up`, the module is compiled by then."""
    live = current[-1]
    deferred.move_to_devices()
    for tensor, gradient in live.gradients:
        tensor.grad = gradient
    eager = Manifest(**json.loads(manifest)) if manifest else None
    _choose_kernels(live, eager)
    modules = live.module.named_modules() if isinstance(live.module, torch.nn.Module) else ()
    call = live.module if stage == "eager" else compiled(live.module, stage, dynamic)
    run = _Run(live, call, eager, paths={id(module): path for path, module in modules})
    _runs.append(run)
    if not eager:
        register_module_forward_pre_hook(lambda module, _: run.calls.update([run.paths.get(id(module))]))
    if stage != "eager" and (warms_up or live.first_inputs):
        _warm_up(run, live.first_inputs or live.inputs)
    run.before = {
        name: _Before(each, _version(each), reach.checksum(each)) for name, each in live.state().items()
    }
    # Python seeds it anew in each fork.
    random.seed(0)
    run.generators = _generator_states(live)
    return _in_turn(live.parameters())


def step_live() -> list[Any]:
    run = _runs[-1]
    run.results = _step(run, run.live.inputs)
    return []


def _beside_results(run: _Run, name: str) -> str:
    return f"{name} afterwards" if name in run.results else name


def _require_replayed_draws(run: _Run) -> None:
    ends = [*(count for _, count in run.ops[1:]), len(draws.made)]
    others = [op for (op, count), end in zip(run.ops, ends) if end > count and not draws.is_replayed(op)]
    if others or not all(map(torch.equal, run.generators, _generator_states(run.live))):
        raise InputError(
            f"the module draws random numbers that cannot be replayed, in {next(iter(others), 'an op')} "
            "rather than in dropout, rand or randn. Call .eval(), or pass those numbers in as an input"
        )


def describe_live() -> list[Any]:
    """After the eager step: its manifest, and then the names and values of what is compared, in turn."""
    run = _runs[-1]
    _require_replayed_draws(run)
    compared, written = dict(run.results), []
    seen = set(map(id, compared.values()))
    for name, tensor in run.live.state().items():
        old = run.before.get(name)
        if old and old.tensor is tensor and old[1:] == (_version(tensor), reach.checksum(tensor)):
            continue
        written.append(name)
        if id(tensor) not in seen and tensor.numel() > 0:
            seen.add(id(tensor))
            compared[_beside_results(run, name)] = tensor
    if not compared:
        raise InputError("the module neither returns nor writes a tensor, so there is nothing to compare")
    manifest = Manifest(list(compared), list(run.results), written, sorted(set(draws.made)))
    return [json.dumps(asdict(manifest)), *_in_turn(compared)]


def collect_live() -> list[Any]:
    """After another step: a message if it wrote what it should not have, and then what is compared."""
    run = _runs[-1]
    assert run.eager is not None
    # The compiler may drop an unused draw, or draw inputs for its benchmarks.
    if set(run.eager.draws) - set(draws.made) and (others := set(draws.made) - set(run.eager.draws)):
        raise InputError(
            f"the compiled module draws {min(others)}, which the eager one does not, so the two cannot be "
            "compared. Call .eval(), or pass the random numbers in as an input"
        )
    if list(run.results) != run.eager.results and (odd := set(run.results) ^ set(run.eager.results)):
        raise RuntimeError(f"only {'it' if min(odd) in run.results else 'eager code'} gives {min(odd)}")
    state = run.live.state()
    tensors = run.results | {_beside_results(run, name): tensor for name, tensor in state.items()}
    if missing := [name for name in run.eager.compared if name not in tensors]:
        raise RuntimeError(f"only eager code sets {missing[0]}")
    allowed = set(run.eager.written)
    damaged = [
        name
        for name, old in run.before.items()
        if name not in allowed and name in state and reach.checksum(state[name]) != old.checksum
    ]
    more = f" and {len(damaged) - 3} more" if len(damaged) > 3 else ""
    message = f"it changes {', '.join(damaged[:3])}{more}, which eager code leaves alone" if damaged else ""
    return [message, *(tensors[name] for name in run.eager.compared)]


def _describe(frame: FrameType) -> str:
    file = frame.f_code.co_filename
    return f"{file}:{frame.f_lineno}: {linecache.getline(file, frame.f_lineno).strip()}"


def locate(op: str) -> list[Any]:
    """For the op that is being called: its module's path, which call of that module it is, and its line."""
    run = _runs[-1]
    run.ops.append((op, len(draws.made)))
    path, source, in_torch = None, "", ""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not _step.__code__:
        if not source and not frame.f_code.co_filename.startswith(_LIBRARIES):
            source = _describe(frame)
        # A model that is made only of PyTorch's own modules has no other line.
        if not in_torch and frame.f_code.co_name == "forward":
            in_torch = _describe(frame)
        if path is None and frame.f_code.co_name == "_call_impl":
            path = run.paths.get(id(frame.f_locals["self"]))
        frame = frame.f_back
    if node := torch._C._current_autograd_node():
        path, call, forward = run.places.get(node._sequence_nr(), ("", 0, ""))
        return [path, call, source or forward]
    place = (path or "", 0 if path is None else run.calls[path] - 1, source or in_torch)
    run.places.setdefault(torch.autograd._get_sequence_nr() - 1, place)
    return list(place)
