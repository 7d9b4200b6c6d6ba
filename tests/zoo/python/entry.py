"""The record of one kernel in the zoo. A family's file declares each kernel with a decorator:

    zoo = Family()

    @zoo.faulty(VALUES, float32, forward(lambda: (randn(4, 100),)), reference=lambda x: x * 2)
    def double_drops_the_tail(x): ...

The keywords are those of `check`. An example, like the call of a witness, is given as a function that makes
the arguments. It runs with a fixed seed, and with the entry's dtype as the default dtype.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from witness import Raises, Witness, forward, made

#: The checks that wrong values can fail.
VALUES = ("rmse", "element", "nonfinite")
#: The checks that a kernel can fail if one call affects another.
STATE = (*VALUES, "determinism", "alias", "memory")
GRADIENT = ("gradient",)


@dataclass(frozen=True)
class Entry:
    name: str
    kernel: Callable[..., Any]
    #: The one dtype in which it is checked.
    dtype: torch.dtype
    #: The keyword arguments of `check`, with the examples not yet made.
    options: Mapping[str, Any]
    #: A call on which plain PyTorch shows a faulty kernel wrong, or a sound one right.
    witness: Witness | Raises
    #: A faulty kernel must fail at least one of these checks. A sound kernel has none.
    fails: tuple[str, ...] = ()

    def keywords(self) -> dict[str, Any]:
        """The keyword arguments of `check`."""
        keywords = {**self.options, "dtypes": self.dtype}
        if "example" in keywords:
            keywords["example"] = made(keywords["example"], self.dtype)
        if "examples" in keywords:
            keywords["examples"] = [made(each, self.dtype) for each in keywords["examples"]]
        return keywords

    def is_right_on(self, witness: Witness | Raises) -> bool:
        """Whether the kernel agrees with its reference there. crossref has no part in this verdict."""
        return witness.agrees(self.kernel, self.options["reference"], self.dtype)


class Family(list[Entry]):
    """The entries of one file. Each is named after its kernel, unless `name` is given."""

    def faulty(self, fails, dtype, witness, *, name=None, **options):
        def add(kernel):
            self.append(Entry(name or kernel.__name__, kernel, dtype, options, witness, fails))
            return kernel

        return add

    def sound(self, dtype, witness=None, *, name=None, **options):
        """The witness of a sound kernel is its example by default."""
        return self.faulty((), dtype, witness or forward(options["example"]), name=name, **options)
