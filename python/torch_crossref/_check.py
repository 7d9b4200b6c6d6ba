"""Checks a kernel."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils import _pytree

from ._capture import Calls
from ._library import PathLike
from ._modules import module_of
from ._options import Many, many, names, op_name, strings
from ._reduction import with_own_reduction
from ._reference import SHARED_REFUSAL
from ._report import CheckFailed, InputError, Report
from ._request import Request, run, with_flags
from ._subject import Subject, described
from ._transfer import route

#: One variant of each op that has several.
_VARIANTS = {"aten::_scaled_mm": "scales=per_row", "aten::_grouped_mm": "ranks=2x3"}


def _device_of(subject: Subject) -> torch.device | None:
    """That of the examples' tensors, or else of the kernel's weights. Any other comes before the CPU."""
    module = module_of(subject.kernel)
    values = _pytree.tree_leaves(subject.examples) or (module.parameters() if module else ())
    devices = [each.device for each in values if isinstance(each, torch.Tensor)]
    return min(devices, key=lambda each: each.type == "cpu", default=None)


def _default_backends(subject: Subject) -> list[str]:
    """The example's device, or a GPU for an op that has no other kernel, or else the CPU."""
    gpu = route.gpu_backend()
    if device := _device_of(subject):
        return [gpu if device.type == "cuda" else device.type]
    name = op_name(subject.kernel)
    if name is not None and torch._C._dispatch_has_kernel(name):
        on_gpu, on_cpu = (
            torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in ("CUDA", "CPU")
        )
        return [gpu if on_gpu and not on_cpu else "cpu"]
    return ["cpu"]


def backends_of(subject: Subject, keywords: Mapping[str, Any]) -> list[str]:
    return names(keywords["backend"]) or (["simcuda"] if keywords["arch"] else _default_backends(subject))


def check(
    kernel: Callable[..., Any] | str,
    reference: Callable[..., Any] | str | None = None,
    *,
    like: Callable[..., Any] | str | None = None,
    spec: PathLike | Mapping[str, Any] | None = None,
    example: Any = None,
    examples: Sequence[Any] = (),
    mutates: Many[str] = (),
    strict: bool = False,
    accepts: Many[str] = (),
    rounding: str | None = None,
    inplace_backward: bool = False,
    cases: PathLike | Calls | None = None,
    dtypes: Many[torch.dtype | str] = (),
    backend: Many[str] = (),
    arch: str | None = None,
    samples: Many[str] = (),
    seed: int = 0,
    refuses: Many[str] = (),
    expect: Many[PathLike] = (),
    settings: Mapping[str, object] | None = None,
    isolate: bool | None = None,
    timeout: float | None = None,
    failures: PathLike = "failures",
    args: Iterable[str] = (),
    raises: bool = True,
) -> Report:
    """Runs every check on a kernel, over samples along every axis.

    Args:
        kernel: Any callable, a module, an `autograd.Function`, a `torch.library.custom_op`, or an op's name.
        reference: What it should equal. It gets float64 tensors on the CPU.
        like: The registry op whose samples and reference it gets: "aten::_softmax", or `torch.softmax`.
        spec: The path of a spec, or its content. With `reference`, it needs none of its own.
        example: One call's arguments, as a tuple or by name. It runs as it is given, and without a spec the
            samples derive from it.
        examples: Several such calls, as of production shapes.
        mutates: The parameters of a plain function that it writes.
        strict: Hold a plain function to an op's promises: strides, fresh memory, errors on invalid input.
        accepts: The kernel's domain, forwards and backwards: "contiguous", "last_dim_contiguous", "aligned",
            "finite" or "nonempty". No sample lies outside it.
        rounding: By default, "eager": it must be as accurate as the reference is in eager PyTorch, in that
            dtype. "once" demands a result that is rounded once.
        inplace_backward: The backward pass may overwrite its incoming gradient, and the inputs that it saved.
        cases: A file of cases or the result of `capture()`, in place of the samples. Those of the kernel
            count, and those of `like`.
        dtypes, samples: Select some. Samples are globs.
        backend: By default the example's device, or a GPU for an op with no other kernel, or else the CPU.
        arch: Use simcuda as an "sm_80", an "sm_89" or an "sm_90".
        refuses: Regular expressions. An error whose message matches one is a skip.
        expect: Tables of expected failures.
        settings: As `--set`.
        isolate: Run the kernel in workers, so that no crash, hang or GPU fault can harm this process. That is
            the default, except on an out-of-tree device.
        timeout: The seconds that one call of the kernel may take, by default 30.
        failures: The folder for failing cases.
        args: More flags of `crossref run`.
        raises: If false, it returns the report of a failure too.

    Raises:
        CheckFailed: A check failed, a table expects a failure that is gone, or too little was checked.
        InputError: The arguments or a file cannot be used.
    """
    return check_with(locals(), {})


def check_with(keywords: Mapping[str, Any], request: Request) -> Report:
    """`keywords` has a value for each parameter of `check`. `request` has options that are not among them."""
    subject = Subject.of(keywords["kernel"], keywords["reference"], keywords)
    request = request | _running(subject, keywords)
    if not request["in_process"]:
        route.prepare(request["backends"], request["arch"])
    with described(subject) as standard:
        request = _with_inputs(request | standard | {"not_covered": subject.not_covered}, keywords)
        report = run(with_own_reduction(subject.name, with_flags(request, keywords["args"])))
    if not report.passed and (variant := _VARIANTS.get(request.get("like", ""))):
        subject.notes.append(
            f'If the kernel is for one variant only, name it: like="{request["like"]}({variant})"'
        )
    report = replace(report, text="\n".join([report.text, *subject.notes]))
    if keywords["raises"] and not report.passed:
        raise CheckFailed(f"{subject.name} did not pass\n\n{report}", report)
    return report


def _running(subject: Subject, keywords: Mapping[str, Any]) -> Request:
    """The options that say how the kernel runs, and how its results are judged."""
    if keywords["cases"] is not None and (many(keywords["dtypes"]) or many(keywords["samples"])):
        raise InputError("leave out dtypes= and samples= with cases=, since each case has its own dtype")
    if not isinstance(keywords["cases"], str | os.PathLike | Calls | None):
        raise InputError("cases: expected the path of one file, or the result of capture()")
    if not isinstance(keywords["settings"], Mapping | None):
        raise InputError("settings: expected a dict, such as {'threads': 2}")
    settings = [f"{name}={value}" for name, value in (keywords["settings"] or {}).items()]
    settings += [f"rounding={each}" for each in many(keywords["rounding"])]
    if keywords["inplace_backward"]:
        settings.append("inplace_backward=true")
    backends = backends_of(subject, keywords)
    isolate, timeout = keywords["isolate"], keywords["timeout"]
    if isolate is None:
        isolate = all(
            each.removeprefix("inductor-")
            in ("cpu", "sim32", "sim64", "nnc", "inductor", *route.GPU_BACKENDS)
            for each in map(str.lower, backends)
        )
    try:
        seconds = None if timeout is None else float(timeout)
    except (TypeError, ValueError):
        raise InputError(f"timeout: expected a number of seconds, got {timeout!r}") from None
    return {
        "backends": backends,
        "arch": str(keywords["arch"] or ""),
        # Whatever else the kernel uses, such as its weights, lies there too.
        "device": device.index if (device := _device_of(subject)) else None,
        "refuses": [*strings(keywords["refuses"]), SHARED_REFUSAL],
        "accepts": names(keywords["accepts"]),
        "tables": strings(keywords["expect"]),
        "settings": settings,
        "in_process": not isolate,
        "timeout": seconds,
        "failures": str(keywords["failures"]),
    }


def _with_inputs(request: Request, keywords: Mapping[str, Any]) -> Request:
    """Adds the selection of samples, or else the cases to replay."""
    cases = keywords["cases"]
    if cases is None:
        return request | {
            "command": "run",
            "dtypes": names(keywords["dtypes"]),
            "samples": strings(keywords["samples"]),
            "seed": str(keywords["seed"]),
        }
    if not isinstance(cases, Calls):
        return request | {"command": "replay", "files": [str(cases)]}
    captured = cases._replay()
    return request | {
        "command": "replay",
        "files": captured["files"],
        "attachments": request.get("attachments", {}) | captured["attachments"],
        "not_covered": request["not_covered"] + cases.not_covered,
    }
