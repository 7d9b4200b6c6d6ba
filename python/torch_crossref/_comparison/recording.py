"""What a run of the old model leaves behind, and what a later run of either model is seen to do."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import torch

from .store import Stored

#: The index of the call that stands for the whole run. The calls that it makes are the outermost ones.
RUN = 0

#: "own" is the model's own, and "jittered" is its own with other roundings.
Precision = Literal["own", "float64", "jittered"]


class Key(NamedTuple):
    """Names one of a call's results."""

    #: A "write" is to an argument, a buffer or a cache. A "gradient" is an input's.
    role: Literal["output", "write", "gradient", "parameter"]
    name: str
    nth: int = 0  #: For gradients, it counts the backward passes.

    def __str__(self) -> str:
        if self.role == "output":
            return f"output{self.name}" if self.name[:1] in ("", "[") else self.name
        if self.role == "write":
            return self.name.removeprefix("self.")
        return f"{self.name}.grad" + (f" of backward pass {self.nth}" if self.nth else "")


class Op(NamedTuple):
    """A computing op that a module calls itself, and not through a submodule."""

    name: str
    constants: tuple[tuple[str, float | str], ...]  #: Its arguments that are floats or words, by name.


@dataclass
class Traits:
    """What is known of the code that ran inside a call, its submodules included."""

    opaque: bool = False  #: A kernel other than ATen's ran, so the call cannot be computed in float64.
    unreplayed: bool = False  #: Some of its random numbers are not those of the old model.
    has_other_probabilities: bool = False  #: It drew from another distribution than the old one did.
    #: In float64, the sum of the sizes of the weights and other numbers in a half type that it read.
    constants: float = 0

    def absorb(self, inner: "Traits") -> None:
        self.opaque |= inner.opaque
        self.unreplayed |= inner.unreplayed
        self.has_other_probabilities |= inner.has_other_probabilities
        self.constants += inner.constants


@dataclass
class Scope:
    """The innermost watched call that is running."""

    precision: Precision = "own"
    events: tuple[int, int] = (0, 0)
    ops: list[Op] = field(default_factory=list)
    sources: list[str] | None = None
    traits: Traits = field(default_factory=Traits)
    drew_unrecorded: bool = False
    unset: set[int] = field(default_factory=set)  #: The storages that it allocated and no op has written.


@dataclass
class Call:
    """One call of one of the old model's modules."""

    index: int
    path: str
    class_name: str
    parent: int = RUN
    depth: int = 0
    step: int = 0
    end: int = 0  #: One past the index of the last call inside it.
    inputs: dict[str, Stored] = field(default_factory=dict)
    scalars: dict[str, Any] = field(default_factory=dict)  #: Its other arguments.
    results: dict[Key, Stored] = field(default_factory=dict)
    length: int = 0  #: That of the tuple that it returns, if it does.
    incoming: dict[Key, Stored] = field(default_factory=dict)  #: The gradients of its outputs.
    padding: Stored | None = None  #: Which tokens of its outermost call are real, if some are not.
    encoder_padding: Stored | None = None  #: For the encoder's results, in a model that has a decoder too.
    ops: list[Op] = field(default_factory=list)
    opaque: bool = False
    training: bool = False
    events: tuple[int, int] = (0, 0)  #: The range of the recording's events that happened inside it.


class Event(NamedTuple):
    """A random draw, or a discrete choice such as a router's `topk`."""

    kind: str
    is_draw: bool
    parameters: tuple[float, ...]
    value: Stored | None  #: None for a draw inside a fused kernel.
    probabilities: Stored | None = None  #: For a draw that takes them as a tensor.


class Weight(NamedTuple):
    fingerprint: Stored
    is_saved: bool  #: Whether a checkpoint holds it.


@dataclass
class Recording:
    description: str
    calls: list[Call] = field(default_factory=list)  #: In the order in which they start.
    events: list[Event] = field(default_factory=list)
    modules: dict[str, str] = field(default_factory=dict)  #: The class at each path.
    weights: dict[str, Weight] = field(default_factory=dict)
    dtype: torch.dtype = torch.float64  #: The least precise one in which the model computes.
    has_fixed_inputs: bool = False  #: Whether it came from `inputs=` and not from `run=`.

    def ancestors(self, call: Call) -> list[Call]:
        """From its parent outwards, without the run itself."""
        found = []
        while (call := self.calls[call.parent]).index != RUN:
            found.append(call)
        return found

    @property
    def has_gradients(self) -> bool:
        return any(call.incoming for call in self.calls)

    def outermost(self) -> list[Call]:
        return [call for call in self.calls if call.depth == 1]


@dataclass
class Seen:
    """What the counterpart of a recorded call did. Its results have the recorded call's keys."""

    path: str
    number: int  #: It counts this module's calls from 0.
    results: dict[Key, Stored] = field(default_factory=dict)
    training: bool = False
    finished: bool = False
    error: str = ""
    error_source: str = ""
    same_inputs: bool = True  #: Whether its own inputs equal the recorded ones, bit for bit.
    #: Its inputs that hold something else than the recorded ones, beyond rounding.
    other_inputs: list[str] = field(default_factory=list)
    other_scalars: list[str] = field(default_factory=list)
    has_unpaired_inputs: bool = False
    is_partly_recorded: bool = False  #: Whether a result was filled up with recorded values.
    mutations: list[str] = field(default_factory=list)  #: What only it wrote to.
    took_gradient: set[int] = field(default_factory=set)  #: The backward passes that reached its outputs.
    wants_gradient: set[str] = field(default_factory=set)  #: The inputs that require one.
    lacks: list[str] = field(default_factory=list)  #: The old model's outputs that an outermost call lacks.
    detached: list[str] = field(default_factory=list)  #: The outputs that have lost their gradient.
    ops: list[Op] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)  #: Where each of `ops` was called, if that was asked.
    traits: Traits = field(default_factory=Traits)


class Error(NamedTuple):
    """How far a tensor is from its reference."""

    rmse: float = 0
    worst: float = 0  #: The largest error of an element, relative to the size of the element and its row.


@dataclass
class Standard:
    """What a call's counterpart is judged against."""

    #: The old module's results in float64. Without them, its recorded results stand in.
    references: dict[Key, Stored] | None = None
    constants: float = 0
    #: The errors of the old module when each of its steps is rounded in other ways.
    trials: dict[Key, Error] | None = None
