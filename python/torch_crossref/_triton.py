"""What a check must know of Triton: whether its interpreter runs, and what its autotuners could choose."""

import gc
import sys
from dataclasses import dataclass, field
from typing import Any


def interprets_triton() -> bool:
    """Whether the user's code has defined a kernel for Triton's interpreter, which needs smaller samples."""
    kind = getattr(sys.modules.get("triton.runtime.interpreter"), "InterpretedFunction", None)
    # Triton keeps no list of its kernels, but each instance refers to its class.
    kernels = (each for each in gc.get_referrers(kind) if type(each) is kind) if kind else ()
    return any(each.fn.__module__.partition(".")[0] not in ("torch", "triton") for each in kernels)


def _unfit_errors() -> tuple[type[Exception], ...]:
    """The errors for which an autotuner passes a configuration over."""
    places = {
        "OutOfResources": "triton.runtime.errors",
        "PTXASError": "triton.runtime.errors",
        "CompileTimeAssertionFailure": "triton.compiler.errors",
    }
    found = (getattr(sys.modules.get(module), name, None) for name, module in places.items())
    return tuple(each for each in found if each is not None)


@dataclass
class _Pin:
    """Replaces `Autotuner.run`, so that each autotuner takes the configuration at one index."""

    index: int
    kind: Any  #: The class `Autotuner`.
    usual_run: Any
    most: int = 0
    chosen: dict[str, None] = field(default_factory=dict)  #: An ordered set.

    def run(self, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        listed = tuner.configs
        if len(listed) < 2:
            return self.usual_run(tuner, *args, **kwargs)
        tuner.nargs = dict(zip(tuner.arg_names, args))
        candidates = list(tuner.prune_configs(kwargs))
        self.most = max(self.most, len(candidates))
        start = self.index if self.index < len(candidates) else 0
        order = candidates[start:] + candidates[:start]
        for config in order:
            label = f"{tuner.base_fn.__name__}'s configuration ({_describe(config)})"
            # One that has run out of configurations has been checked with its first already.
            if start == self.index:
                self.chosen[label] = None
            # With one configuration, an autotuner neither times it nor remembers it.
            tuner.configs = [config]
            try:
                return self.usual_run(tuner, *args, **kwargs)
            except _unfit_errors():
                if config is order[-1]:
                    raise
                self.chosen.pop(label, None)
            finally:
                tuner.configs = listed
        return None


def _describe(config: Any) -> str:
    settings = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    return ", ".join(f"{name}={value}" for name, value in settings.items())


_pins: list[_Pin] = []


def pin_autotuners(index: int) -> list[Any]:
    """Until `release_autotuners`, each takes its configuration at `index`, or its first if it has too few."""
    if kind := getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None):
        pin = _Pin(index, kind, kind.run)
        kind.run = lambda tuner, /, *args, **kwargs: pin.run(tuner, *args, **kwargs)
        _pins.append(pin)
    return []


def release_autotuners() -> list[Any]:
    """Gives the most configurations that an autotuner had to choose from, and names those that ran."""
    if not _pins:
        return [0, ""]
    pin = _pins.pop()
    pin.kind.run = pin.usual_run
    return [pin.most, " and ".join(pin.chosen)]
