"""Checks a kernel, or one result."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree

from . import _host
from ._capture import Calls
from ._library import PathLike, flags, ops, run
from ._options import Many, many, op_name, words_of
from ._report import CheckFailed, InputError, Report
from ._subject import Subject, described


def default_backends(subject: Subject) -> list[str]:
    """The example's device, or a GPU for an op that has no other kernel, or else the CPU."""
    gpu = "rocm" if torch.version.hip else "cuda"
    for value in _pytree.tree_leaves(subject.example):
        if isinstance(value, torch.Tensor):
            return [gpu if value.is_cuda else value.device.type]
    name = op_name(subject.kernel)
    if name is not None and torch._C._dispatch_has_kernel(name):
        on_gpu, on_cpu = (
            torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in ("CUDA", "CPU")
        )
        return [gpu if on_gpu and not on_cpu else "cpu"]
    return ["cpu"]


def check(
    kernel: Callable[..., Any] | str,
    reference: Callable[..., Any] | str | None = None,
    *,
    like: Callable[..., Any] | str | None = None,
    spec: PathLike | Mapping[str, Any] | None = None,
    example: Any = None,
    mutates: Many[str] = (),
    strict: bool = False,
    cases: PathLike | Calls | None = None,
    dtypes: Many[torch.dtype | str] = (),
    backend: Many[str] = (),
    samples: Many[str] = (),
    seed: int = 0,
    refuses: Many[str] = (),
    expect: Many[PathLike] = (),
    settings: Mapping[str, object] | None = None,
    isolate: bool | None = None,
    failures: PathLike = "failures",
    args: Iterable[str] = (),
    raises: bool = True,
) -> Report:
    """Runs every check on a kernel, over samples along every axis.

    Args:
        kernel: Any callable, a `torch.library.custom_op`, or an op's name.
        reference: What it should equal. It gets float64 tensors on the CPU.
        like: The registry op whose samples and reference it gets: "aten::_softmax", or `torch.softmax`.
        spec: The path of a spec, or its content. With `reference`, it needs none of its own.
        example: One call's arguments, as a tuple or by name. With `reference`, the samples derive from it.
        mutates: The parameters of a plain function that it writes.
        strict: Hold a plain function to an op's promises: strides, fresh memory, errors on invalid input.
        cases: A file of cases or the result of `capture()`, in place of the samples. Those of the kernel
            count, and those of `like`.
        dtypes, samples: Select some. Samples are globs.
        backend: By default the example's device, or a GPU for an op with no other kernel, or else the CPU.
        refuses: Regular expressions. An error whose message matches one is a skip.
        expect: Tables of expected failures.
        settings: As `--set`.
        isolate: Run the kernel in forked workers. That is the default, except on a device, which no fork
            can use once this process has.
        failures: The folder for failing cases.
        args: More flags of `crossref run`.
        raises: If false, it returns the report of a failure too.

    Raises:
        CheckFailed: A check failed, a table expects a failure that is gone, or nothing was checked.
        InputError: The arguments or a file cannot be used.
    """
    subject = Subject(kernel, like, reference, spec, example, many(mutates), strict, many(dtypes))
    if cases is not None and (many(dtypes) or many(samples)):
        raise InputError("dtypes= and samples= select samples, so they do not go with cases=")
    if not isinstance(settings, Mapping | None):
        raise InputError("settings: expected a dict, such as {'threads': 2}")
    backends = many(backend) or default_backends(subject)
    if isolate is None:
        isolate = all(each in ("cpu", "sim32", "sim64", "nnc", "inductor") for each in backends)
    words = [
        *flags("backend", backends),
        *flags("refuses", many(refuses)),
        *flags("expect", many(expect)),
        *flags("set", (f"{name}={value}" for name, value in (settings or {}).items())),
        *["--in-process"] * (not isolate),
        f"--failures={failures}",
        *words_of(args),
    ]
    with described(subject) as standard:
        if cases is None:
            selection = [*flags("dtype", many(dtypes)), *flags("sample", many(samples)), f"--seed={seed}"]
            report = run("run", f"--op={subject.name}", *selection, *standard, *words)
        else:
            # Failing cases go on naming their side files, so those must last.
            path = cases.save(Path(failures) / "captured.jsonl") if isinstance(cases, Calls) else cases
            report = run("replay", str(path), f"--op={subject.name}", *standard, *words)
    report = replace(report, text="\n".join([report.text, *subject.notes]))
    if raises and not report.passed:
        raise CheckFailed(f"{subject.name} did not pass\n\n{report}", report)
    return report


def _tensors(value: Any, place: str = "") -> dict[str, torch.Tensor]:
    """Those in tuples, lists and dicts too, by their places. A number is one, and None is none."""
    if isinstance(value, Mapping | list | tuple):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        return {k: v for key, item in items for k, v in _tensors(item, f"{place}[{key!r}]").items()}
    if value is None:
        return {}
    return {place: torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None)}


def _paired(results: dict[str, torch.Tensor], expected: Any) -> list[torch.Tensor]:
    """In the order of the results. A tensor by itself goes with one that is alone in a tuple."""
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
) -> None:
    """Raises CheckFailed unless `actual` is within the rounding noise of its dtype.

    Args:
        actual: A tensor, or a tuple or a dict of them.
        expected: Likewise, best in float64. Or a function, which gets `inputs` in float64. Only that form
            can allow for cancellation, as in a sum that comes to nearly zero.
        terms: The length of the sum behind each element: 1 for a pointwise op. By default it is 256 for
            a tensor, and follows from what a function does.
    """
    if inputs and not callable(expected):
        raise InputError("inputs go with a function as `expected`")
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
            message = ops.compare(result.detach(), want, [inputs[i].detach() for i in places], terms)
        except RuntimeError:
            # Only its text gets through libcrossref.
            if raised:
                raise raised[-1] from None
            raise
        finally:
            _host.references.pop()
        if message:
            raise CheckFailed(
                f"{'the tensor' if len(results) == 1 else f'tensor {index}'} did not pass\n{message}"
            )
