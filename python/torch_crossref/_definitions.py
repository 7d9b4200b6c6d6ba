"""Python's callables as ops of the dispatcher, which is how libcrossref calls them."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _host, _signature
from ._arguments import Call
from ._calls import flatten
from ._reference import SHARED_REFUSAL, Adapted
from ._signature import Parameter
from ._transfer import route


def _as_tensors(result: Any) -> list[torch.Tensor | None]:
    values = [] if result is None else flatten(result)
    return [each if each is None else torch.as_tensor(each) for each in values]


def _to_host(value: Any) -> Any:
    return value.cpu() if torch.is_tensor(value) else value


#: Its name without the namespace, its schema and its kernel.
_Op = tuple[str, str, Callable[..., Any]]

#: A library takes its ops with it when it goes.
_kept: list[torch.library.Library] = []


def _define(library: torch.library.Library, name: str, schema: str, kernel: Callable[..., Any]) -> None:
    library.define(schema)
    library.impl(name, kernel, "CompositeImplicitAutograd")


def _define_in_worker(ops: Sequence[_Op], plain_functions: set[str]) -> None:
    _kept.append(torch.library.Library("python", "FRAGMENT"))
    for op in ops:
        _define(_kept[-1], *op)
    _host.plain_functions.update(plain_functions)


class Definitions:
    """The ops of one check. They go when it ends."""

    def __init__(self) -> None:
        self._library = torch.library.Library("python", "FRAGMENT")
        self._ops: list[_Op] = []
        self._step = functools.partial(_define_in_worker, self._ops, _host.plain_functions)
        route.steps.append(self._step)

    def _add(
        self,
        name: str,
        parameters: Sequence[Parameter],
        written: Sequence[str],
        returns: str,
        body: Callable[..., Any],
    ) -> None:
        """`body` takes the arguments as one dict."""

        def spell(index: int, each: Parameter) -> str:
            kind = each.type.replace("Tensor", f"Tensor(a{index}!)") if each.name in written else each.type
            return f"{kind} {each.name}"

        names = [each.name for each in parameters]
        own = name.split("::")[1]
        schema = f"{own}({', '.join(spell(*each) for each in enumerate(parameters))}) -> {returns}"
        self._ops.append((own, schema, lambda *values: body(dict(zip(names, values)))))
        _define(self._library, *self._ops[-1])

    def add_reference(self, reference: Adapted, parameters: Sequence[Parameter]) -> str:
        """Gives the op's name."""
        name = "python::_reference"
        self._add(name, parameters, [], "Tensor?[]", lambda args: _as_tensors(reference(args)))
        return name

    def add_kernel(
        self,
        name: str,
        kernel: Callable[..., Any],
        call: Call,
        written: Sequence[str],
        returns: int,
        reference: Adapted | None,
    ) -> None:
        """`returns` counts only beside written arguments, whose number would otherwise not be known."""
        own = call.as_given
        on_host = [name for name in call.on_host() if name not in written]

        def body(leaves: dict[str, Any]) -> Any:
            args = call.with_nests(leaves | {name: _to_host(leaves[name]) for name in on_host})
            run = functools.partial(_signature.call, kernel, own, [args[each.name] for each in own])
            try:
                results = _as_tensors(call.state.kernel(args, run) if call.state.kernel else run())
            except RuntimeError as error:
                tensors = filter(torch.is_tensor, leaves.values())
                # After a GPU's error, any call fails alike.
                is_strided = not re.search("(CUDA|HIP) error", str(error)) and any(
                    not each.is_contiguous() for each in tensors
                )
                if is_strided and reference and reference.raises_alike(leaves, error):
                    raise RuntimeError(f"{SHARED_REFUSAL}: {error}") from None
                raise
            if not written:
                return results
            fresh = [result for result in results if not any(result is args[name] for name in written)]
            if len(fresh) != returns:
                raise TypeError(
                    f"it returns {len(fresh)} new tensors, and {returns} are expected. A reference that "
                    "leaves a written argument alone is taken to return its new content last"
                )
            return tuple(fresh) if returns > 1 else fresh[0] if fresh else None

        self._add(
            name,
            call.parameters,
            written,
            f"({', '.join(['Tensor'] * returns)})" if written else "Tensor?[]",
            body,
        )

    def close(self) -> None:
        route.steps.remove(self._step)
        self._library._destroy()
        _host.plain_functions.clear()
