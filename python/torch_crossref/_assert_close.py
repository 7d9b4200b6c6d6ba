"""Checks one result."""

from collections.abc import Mapping
from typing import Any

import torch

from . import _host
from ._library import ops
from ._report import CheckFailed, InputError


def _tensors(value: Any, place: str = "") -> dict[str, torch.Tensor]:
    """The tensors in a nested value, by their places. A number counts as a tensor, and None is left out."""
    if isinstance(value, Mapping | list | tuple):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        return {k: v for key, item in items for k, v in _tensors(item, f"{place}[{key!r}]").items()}
    if value is None:
        return {}
    # as_tensor() would be a step of the reference, and one that looks like a cast to the dtype under test.
    if isinstance(value, torch.Tensor):
        return {place: value}
    return {place: torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None)}


def _paired(results: dict[str, torch.Tensor], expected: Any) -> list[torch.Tensor]:
    """The expected tensors in the order of the results. A lone tensor matches a tuple of one."""
    wanted = _tensors(expected)
    if {*results, *wanted} == {"", "[0]"} and len(results) == len(wanted) == 1:
        return list(wanted.values())
    if results.keys() != wanted.keys():
        got, want = (f"{len(each)} tensors {' '.join(each)}".strip() for each in (results, wanted))
        raise CheckFailed(f"got {got}, want {want}")
    return [wanted[place] for place in results]


def assert_close(
    actual: Any,
    expected: Any,
    *inputs: Any,
    terms: int | None = None,
    rounding: str = "eager",
    settings: Mapping[str, object] | None = None,
) -> None:
    """Raises CheckFailed unless `actual` is within the rounding noise of its dtype.

    Args:
        actual: A tensor, or a tuple or a dict of them.
        expected: Likewise, best in float64. Or a function, which gets `inputs` in float64. Only that form
            can allow for cancellation, as in a sum that comes to nearly zero.
        terms: The length of the sum behind each element: 1 for a pointwise op. By default it is 256 for
            a tensor, and follows from what a function does.
        rounding: By default, "eager": it must be as accurate as the function is in eager PyTorch, in that
            dtype. For a tensor, that allows for a few steps. "once" demands a result that is rounded once.
        settings: As for `check`, such as {"tf32": True}. They need a function as `expected`.
    """
    if rounding not in ("eager", "once"):
        raise InputError(f"rounding: expected 'eager' or 'once', got {rounding!r}")
    if inputs and not callable(expected):
        raise InputError("inputs go with a function as `expected`")
    if not isinstance(settings, Mapping | None):
        raise InputError("settings: expected a dict, such as {'tf32': True}")
    if settings and not inputs:
        raise InputError("settings go with a function as `expected`, and its inputs")
    changes = {str(name): str(value) for name, value in (settings or {}).items()}
    if terms is not None and terms < 1:
        raise InputError(f"terms: expected 1 or more, got {terms}")
    results = _tensors(actual)
    wanted = [None] * len(results) if callable(expected) else _paired(results, expected)
    if not results:
        raise CheckFailed("got 0 tensors, so nothing was checked")
    places = [i for i, value in enumerate(inputs) if isinstance(value, torch.Tensor)]
    raised: list[Exception] = []
    for index, (result, want) in enumerate(zip(results.values(), wanted)):

        def reference(*wide: torch.Tensor, index: int = index) -> torch.Tensor:
            changed = dict(zip(places, wide))
            arguments = [changed.get(i, value) for i, value in enumerate(inputs)]
            try:
                return _paired(results, expected(*arguments))[index]
            except Exception as error:
                raised.append(error)
                raise

        _host.references.append(reference)
        try:
            message, allowed_by = ops.compare(
                result.detach(),
                want,
                [inputs[i].detach() for i in places],
                terms,
                rounding == "once",
                changes,
            )
        except RuntimeError:
            # Only the text of the reference's exception passes through libcrossref.
            if raised:
                raise raised[-1] from None
            raise
        finally:
            _host.references.pop()
        if allowed_by:
            message += f'If that is by design, add `settings={{"{allowed_by}": True}}`.\n'
        elif message and want is not None and result.is_cuda and result.dtype == torch.float32:
            message += "For a product on tensor cores, pass a function as `expected`, and its inputs.\n"
        if message:
            raise CheckFailed(
                f"{'the tensor' if len(results) == 1 else f'tensor {index}'} did not pass\n{message}"
            )
