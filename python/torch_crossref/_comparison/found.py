"""What a search has found so far."""

from dataclasses import dataclass, field

from .recording import RUN, Call, Recording, Seen
from .replay import Outcome
from .rule import Verdict

#: Calls that fail, by the recorded path of their module.
Failing = dict[str, list[Call]]


@dataclass
class Whole:
    """The verdict on the model as a whole."""

    outcome: Outcome
    verdicts: dict[int, Verdict]  #: Of the run and of the outermost calls.

    @property
    def fails(self) -> bool:
        return any(each.status == "fail" for each in self.verdicts.values())

    @property
    def passes(self) -> bool:
        """A run need not return anything, but each outermost call must have been judged."""
        return not self.fails and all(each.status == "pass" for i, each in self.verdicts.items() if i != RUN)


@dataclass
class Found:
    recording: Recording
    whole: Whole
    verdicts: dict[int, Verdict] = field(default_factory=dict)  #: Of each call alone.
    seen: dict[int, Seen] = field(default_factory=dict)
    #: The relative errors of the new and the old model at each call, as they run freely.
    errors: dict[int, tuple[float, float]] = field(default_factory=dict)
    #: The failing calls of each recorded module that is a culprit.
    culprits: Failing = field(default_factory=dict)
    confirmed: bool = False

    def parent(self, call: Call) -> Call | None:
        """The nearest call around it that has been judged."""
        return next((each for each in self.recording.ancestors(call) if each.index in self.verdicts), None)
