"""Parameters of a kernel that the examples leave out, and that only trial calls can show to be shared."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from .. import _signature
from .._arguments import Call, can_vary
from .._packed import has_floats
from .._pairing import usual_name
from .._reference import Adapted
from .._report import Json
from .._signature import Parameter
from .probe import Probe, Reference, Trace, is_finite, same, shapes_of

_RESIDUALS = ("residual", "res", "resid", "skip", "shortcut")
#: A bias that reaches one of these may be an attention's, whose shape each kernel chooses for itself.
_TAKE_SCORES = {"_softmax", "_safe_softmax", "_log_softmax", "logsumexp", "exp", "amax", "max"}
_NORMALISE = {"rsqrt", "sqrt", "var", "var_mean", "std"}


def _random(shape: Sequence[int]) -> torch.Tensor:
    return torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape))) + 0.5


def _floating(args: Json) -> dict[str, torch.Tensor]:
    return {name: each for name, each in args.items() if has_floats(each)}


class Omitted:
    """Adds such parameters to `call`, so that they vary."""

    def __init__(self, reference: Callable[..., Any], call: Call, written: Sequence[str]) -> None:
        self._reference = reference
        self._call = call
        self._written = written
        #: For each example, the tensors that the samples have although it passes None.
        self.tensors: list[Json] = [{} for _ in call.examples]
        #: What a spec must say of those, beyond what their values show.
        self.keys: dict[str, Json] = {}

    def _example(self, number: int = 0) -> Json:
        """An example with distinct values, so that each argument affects the result."""
        args = self._call.examples[number] | self.tensors[number] | self._call.state.values
        alike = (name for name, each in _floating(args).items() if not each.flatten().float().diff().any())
        return args | {name: _random(args[name].shape) for name in alike}

    def _with(self, parameter: Parameter, is_keyword: bool) -> Reference:
        """The reference, as it would be called if `parameter` were passed."""
        call = replace(self._call, keywords=[*self._call.keywords, *[parameter.name] * is_keyword])
        call.add_default(parameter)
        return Adapted(self._reference, call, self._written).for_probing()

    def add_keywords(self, own: Sequence[Parameter]) -> None:
        """Adds those that the reference takes as a builtin or in `**kwargs`, if the defaults agree."""
        theirs = _signature.declared(self._reference)
        if theirs is not None and not _signature.takes_keywords(self._reference):
            return
        names = {usual_name(each.name) for each in theirs or []}
        for each in own:
            if not self._call.can_add(each) or usual_name(each.name) in names or not can_vary(each):
                continue
            example = self._example()
            probe = Probe(self._with(each, is_keyword=True), self._written, example)
            # Another `eps` shows only on tiny values.
            tiny = example | {name: values.float() / 2**30 for name, values in _floating(example).items()}
            usual, small = (
                (probe.results(args), probe.results(args | {each.name: each.default}))
                for args in (example, tiny)
            )
            if probe and same(*usual, 0) and (small[0] is None or same(*small, 0)):
                self._call.add_default(each)
                self._call.keywords.append(each.name)

    def add_tensors(self, own: Sequence[Parameter]) -> None:
        """Adds a weight, a bias or a residual that is None by default in both, if its shape is certain."""
        declared = _signature.declared(self._reference)
        theirs = {each.name: each for each in declared or []}
        roles = {usual_name(each.name) for each in own}
        for each in own:
            role = "residual" if each.name in _RESIDUALS else usual_name(each.name)
            # Alone, `beta` or `gamma` is more often a number, and `b` a second operand.
            is_tensor = each.type.startswith("Tensor") or (
                not each.type and (each.name not in ("b", "beta", "gamma") or {"weight", "bias"} <= roles)
            )
            twins = [other for name, other in theirs.items() if usual_name(name) == usual_name(each.name)]
            is_shared = declared is None or any(
                other.default is None and (other.name == each.name or len(other.name) > 1 < len(each.name))
                for other in twins
            )
            is_optional = each.default is None and is_tensor and is_shared and self._call.can_add(each)
            if is_optional and role in ("weight", "bias", "residual"):
                self._add_tensor(each, role, is_keyword=declared is None)

    def _add_tensor(self, parameter: Parameter, role: str, is_keyword: bool) -> None:
        name = parameter.name
        dtypes = {each.dtype for each in _floating(self._call.examples[0] | self._call.state.values).values()}
        # If the other tensors have several dtypes, its dtype would be a guess.
        if len(dtypes) != 1 or not _floating(self._call.examples[0]) or (dtype := dtypes.pop()).itemsize == 1:
            return
        reference = self._with(parameter, is_keyword)
        examples = [self._example(number) for number in range(len(self.tensors))]
        shapes = [next(self._shapes(reference, each, name, role), None) for each in examples]
        if not all(shapes):
            return
        for tensors, shape in zip(self.tensors, filter(None, shapes)):
            tensors[name] = _random(shape).to(dtype)
        self._call.add_default(parameter)
        self._call.keywords += [name] * is_keyword
        example = self._example()
        keys = self.keys[name] = {}
        if not _takes(reference, example, []) and _takes(reference, example, [name]):
            keys["dtype"] = "float32"
        trace = Probe(reference, self._written, example).trace(example) or Trace()
        # A loss divides by the sum of its weights.
        if role == "weight" and not any(_is_norm(op) for op in trace.costs):
            keys["range"] = [0.25, 2]

    def _shapes(self, reference: Reference, example: Json, name: str, role: str) -> Iterator[list[int]]:
        """The usual shapes for the role that the reference accepts, and that change only its values."""
        inputs = _floating(example)
        probe = Probe(reference, self._written, example)
        usual = probe.results(example)
        main = [*next(iter(inputs.values())).shape]
        if not usual or not main:
            return
        result = [*usual[0].shape]
        known = {size for each in inputs.values() for size in each.shape}
        sizes = dict.fromkeys([*result[-1:], main[-1], *result[1:2], *main[1:2]])
        vectors = [[size] for size in sizes if size > 1]
        for shape in [result, main] if role == "residual" else vectors:
            args = example | {name: _random(shape)}
            results, trace = probe.results(args), probe.trace(args)
            if not (shape and {*shape} <= known and trace and is_finite(results)):
                continue
            if shapes_of(results) != shapes_of(usual) or same(results, usual):
                continue
            # A call that writes to a tensor would need `mutates=`.
            read = [each for each in _floating(args) if each not in self._written]
            after = Probe(reference, read, args).results(args) or []
            if not same(after[-len(read) :], [args[each].detach().cpu() for each in read]):
                return
            reached = trace.reached[name]
            if role == "bias" and (reached & _TAKE_SCORES or any("attention" in op for op in trace.costs)):
                return
            # A kernel may want any of the shapes that the reference broadcasts, unless custom says which.
            wider = ([1, *shape], result, main)
            broadcasts = any(
                len(each) > 1 and probe.results(example | {name: _random(each)}) is not None for each in wider
            )
            is_customary = {
                "bias": len(result) <= 3 and not {"bmm", "convolution"} & trace.costs.keys(),
                "weight": result == main and any(map(_is_norm, trace.costs)),
            }
            if role == "residual" or not broadcasts or (is_customary[role] and shape == result[-1:]):
                yield shape


def _is_norm(op: str) -> bool:
    return op in _NORMALISE or op.endswith("_norm")


def _takes(reference: Reference, args: Json, wide: Sequence[str]) -> bool:
    """Whether it runs in bfloat16, with the tensors in `wide` in float32."""
    cast = {
        name: each.detach().to("cpu", torch.float32 if name in wide else torch.bfloat16, copy=True)
        for name, each in _floating(args).items()
    }
    with contextlib.suppress(Exception), torch.no_grad():
        reference(
            {name: each.cpu().clone() if torch.is_tensor(each) else each for name, each in args.items()}
            | cast
        )
        return True
    return False
