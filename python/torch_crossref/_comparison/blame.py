"""A module that fails is not always the one at fault. Each test here puts an old module in some place."""

from .found import Failing, Found
from .judge import Judge
from .recording import Call
from .rule import Verdict
from .subject import Subject

_MAX_WRITERS_TRIED = 3


def in_other_form(judge: Judge, found: Found, verdicts: dict[int, Verdict]) -> set[str]:
    """Some modules that give their result in a form that their parent expects, such as another order.

    Such a module differs while its parent passes, and the old result in its place makes the parent fail.
    """
    # The like modules of all layers are tried together, and apart from those that they feed.
    groups: dict[tuple[str, str, int], list[tuple[Call, Call]]] = {}
    for index, verdict in verdicts.items():
        call = found.recording.calls[index]
        parent = found.parent(call)
        differs = verdict.status == "fail" and not verdict.wrong_in_float64
        if differs and parent is not None and found.verdicts[parent.index].status == "pass":
            name = call.path.rpartition(".")[2].strip("0123456789")
            groups.setdefault((call.class_name, name, parent.depth), []).append((call, parent))
    for pairs in groups.values():
        misfits = {call.path for call, _ in pairs if verdicts[call.index].check in ("shape", "dtype")}
        if not misfits:
            parents = list({parent.index: parent for _, parent in pairs}.values())
            again = judge.alone(parents, dict.fromkeys(call.path for call, _ in pairs))[0]
            misfits = {call.path for call, parent in pairs if again[parent.index].status == "fail"}
        if misfits:
            return misfits
    return set()


def without_victims(judge: Judge, found: Found, culprits: Failing, old: Subject | None) -> Failing:
    """The first culprit may spoil a part of a cache that is not its own, and so make others fail."""
    writers = [calls for calls in culprits.values() if any(key.role == "write" for key in calls[0].results)]
    if old is None or len(writers) < 2:
        return culprits
    first, later = writers[0][0].path, [call for calls in writers[1:] for call in calls]
    for depth in {call.depth for call in later}:
        again = judge.alone([call for call in later if call.depth == depth], {first: old.modules[first]})[0]
        found.verdicts |= {index: each for index, each in again.items() if each.status == "pass"}
    left = {
        path: [call for call in calls if found.verdicts[call.index].status == "fail"]
        for path, calls in culprits.items()
    }
    return {path: calls for path, calls in left.items() if calls}


def writer_inside(judge: Judge, found: Found, call: Call) -> Call | None:
    """A module that makes this call fail, by overwriting an input that its caller still needs."""
    inside = reversed(found.recording.calls[call.index + 1 : call.end])
    writers = [each for each in inside if each.index in found.seen and found.seen[each.index].mutations]
    for writer in writers[:_MAX_WRITERS_TRIED]:
        if judge.alone([call], {writer.path: None})[0][call.index].status == "pass":
            name, error = found.seen[writer.index].mutations[0], found.verdicts[call.index].error
            message = f"it writes to its input `{name}`, which its caller still needs"
            found.verdicts[writer.index] = Verdict("fail", "mutation", message, error)
            return writer
    return None
