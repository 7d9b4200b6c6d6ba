"""What a run gives back."""

from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Report:
    """`str()` gives what the command line prints."""

    status: int  #: The command line's exit status.
    text: str
    data: Json = field(default_factory=dict)  #: The JSON report.

    @property
    def passed(self) -> bool:
        """Whether enough was checked, and all was as expected."""
        return self.status == 0 and not self.is_idle_shard

    @property
    def is_idle_shard(self) -> bool:
        """Whether it is a shard that was left nothing to check."""
        return self.status == 0 and "shard" in self.data and all(r["status"] == "skip" for r in self.results)

    @property
    def summary(self) -> dict[str, int]:
        """The number of cases that pass, fail, xfail, xpass and skip."""
        return dict(self.data["summary"])

    @property
    def results(self) -> list[Json]:
        return list(self.data["results"])

    @property
    def failures(self) -> list[Json]:
        """The results that fail or succeed unexpectedly."""
        return [result for result in self.results if result["status"] in ("fail", "xpass")]

    @property
    def gaps(self) -> list[Json]:
        """What should have been checked and was not. Each fails the run."""
        return list(self.data.get("gaps", []))

    @property
    def not_covered(self) -> list[Json]:
        """What the cases leave out, such as other values of an argument."""
        return list(self.data.get("not_covered", []))

    @property
    def culprits(self) -> list[Json]:
        return list(self.data.get("culprits", []))

    @property
    def stage(self) -> str | None:
        """After `bisect`: "dynamo", "aot_eager", "decompositions" or "inductor"."""
        return self.data.get("model", {}).get("stage") or None

    @property
    def only_with(self) -> list[str]:
        """After `bisect`: "backward" and "dynamic_shapes", if the fault shows only with them."""
        return list(self.data.get("model", {}).get("only_with", []))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.text


class CheckFailed(AssertionError):
    """A kernel is wrong, a table is out of date, or too little could be checked."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


class InputError(ValueError):
    """The arguments, a spec or another file cannot be used."""


class Declined(Exception):
    """Tells libcrossref that a call cannot be made, which is no fault."""
