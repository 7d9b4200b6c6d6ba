"""Which module, argument or result of the new model stands for which of the old one."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch

from .._report import InputError
from .recording import Key
from .store import Stored


def enclosing_paths(path: str) -> Iterator[str]:
    """From the module that holds it to the model itself."""
    while path:
        path = path.rpartition(".")[0]
        yield path


def _pattern(glob: str, star: str) -> re.Pattern[str]:
    """It matches a path, and those inside it. The last group is the rest of such a path."""
    body = re.escape(glob).replace(r"\*", star).replace(r"\?", ".")
    return re.compile(body + (r"(|\..*)" if glob else "(.*)"), re.DOTALL)


class Layers:
    """The modules that the user selected, or all."""

    def __init__(self, globs: Sequence[str], paths: Iterable[str]) -> None:
        self._patterns = [_pattern(glob, ".*") for glob in globs]
        paths = list(paths)
        for glob, pattern in zip(globs, self._patterns):
            if not any(map(pattern.fullmatch, paths)):
                example = f", such as {max(paths, key=len).rpartition('.')[0] or paths[-1]!r}" * (
                    len(paths) > 1
                )
                raise InputError(f"layers: {glob!r} matches no path of named_modules(){example}")

    @property
    def are_all(self) -> bool:
        return not self._patterns

    def __call__(self, path: str) -> bool:
        return not self._patterns or any(each.fullmatch(path) for each in self._patterns)


def _wrappers(names: Sequence[str]) -> list[str]:
    """The model, and each next module while one holds nothing else, as DataParallel and PEFT's models do."""
    chain, inside = [""], [name.split(".") for name in names if name]
    while len({parts[0] for parts in inside}) == 1 and any(len(parts) > 1 for parts in inside):
        chain.append(f"{chain[-1]}.{inside[0][0]}".lstrip("."))
        inside = [parts[1:] for parts in inside if len(parts) > 1]
    return chain


def _inside(prefix: str, names: Sequence[str]) -> set[str]:
    start = f"{prefix}.".lstrip(".")
    return {name.removeprefix(start) for name in names if name and name.startswith(start)}


class Paths:
    """Translates the new model's paths, of modules and of weights, to the old model's."""

    def __init__(self, mapping: Mapping[str, str], old: Iterable[str], new: Iterable[str]) -> None:
        old, new = list(old), list(new)
        chains = _wrappers(old), _wrappers(new)
        cores = max(
            itertools.product(*chains), key=lambda pair: len(_inside(pair[0], old) & _inside(pair[1], new))
        )
        #: The paths that stand for the whole model, in the old one and in the new one.
        self.old_roots, self.new_roots = (
            [""] if all(cores) else chain[: chain.index(core) + 1] for chain, core in zip(chains, cores)
        )
        self._old_root = ""
        rules = sorted(
            [*mapping.items(), cores] if any(cores) else mapping.items(), key=lambda pair: -len(pair[1])
        )
        self._rules = [(_pattern(theirs, r"([^.]+)"), ours) for ours, theirs in rules]
        for ours, theirs in mapping.items():
            if ours.count("*") != theirs.count("*"):
                raise InputError(f"mapping: {ours!r} and {theirs!r} must have the same number of *")
            for side, glob, paths in ("old", ours, old), ("new", theirs, new):
                if not any(map(_pattern(glob, r"[^.]+").fullmatch, paths)):
                    raise InputError(f"mapping: the {side} model has no module or weight {glob!r}")
        self._claimed = {path for path in map(self._mapped, new) if path is not None}

    def _mapped(self, path: str) -> str | None:
        for pattern, ours in self._rules:
            if match := pattern.fullmatch(path):
                *parts, rest = match.groups()
                start = "".join(a + b for a, b in zip(ours.split("*"), [*parts, ""]))
                return f"{start}.{rest.lstrip('.')}".strip(".")
        return None

    def take_root_from(self, outermost: Iterable[str]) -> None:
        """Takes the paths of the old model's outermost calls, which may have bypassed its wrapper."""
        self._old_root = next((path for path in outermost if path in self.old_roots), "")

    def to_old(self, path: str) -> str | None:
        """None if the mapping gives this path to another module."""
        if path in self.new_roots:
            return self._old_root
        mapped = self._mapped(path)
        return mapped if mapped is not None else None if path in self._claimed else path


def is_last_position(ours: Sequence[int], theirs: Sequence[int]) -> bool:
    """Whether both are batches of sequences, and just one of them has a single position."""
    is_alike = len(ours) == len(theirs) == 3 and (ours[0], ours[2]) == (theirs[0], theirs[2])
    return is_alike and ours[1] != theirs[1] and 1 in (ours[1], theirs[1])


def pair_outputs(recorded: Mapping[Key, Stored], outputs: Mapping[str, torch.Tensor]) -> dict[Key, str]:
    """By their places, or by order and size if no place is in both, as when a tuple is now a dict."""
    keys = [key for key in recorded if key.role == "output"]
    pairs = {key: key.name for key in keys if key.name in outputs}
    if pairs:
        ours, theirs = [key for key in keys if key not in pairs], list(outputs.keys() - pairs.values())
        # One field may have been renamed.
        if len(ours) == len(theirs) == 1 and recorded[ours[0]].shape == outputs[theirs[0]].shape:
            pairs[ours[0]] = theirs[0]
        return pairs
    left = list(outputs)
    for key in keys:
        name = next((name for name in left if outputs[name].numel() == recorded[key].numel), None)
        if name is not None:
            pairs[key] = name
            left.remove(name)
    return pairs or dict(zip(keys[:1], left))


def may_lack(
    name: str, shape: Sequence[int], held: Mapping[str, object], scalars: Mapping[str, object]
) -> bool:
    """A tuple of tensors may have become a cache, and fused attention returns None for its weights."""
    is_cached = bool(held) and re.search(r"\[\d+\]\[\d+\]$", name) is not None
    return len(shape) == 4 and (is_cached or (name.startswith("[") and name in scalars))


def pair_writes(recorded: Mapping[Key, Stored], state: Mapping[str, torch.Tensor]) -> dict[Key, str]:
    """By their places inside an argument, whatever that is called. Caches of other kinds stay unpaired."""
    keys = [key for key in recorded if key.role == "write"]
    inside = {name.partition(".")[2]: name for name in state if not name.startswith("self.")} if keys else {}
    inside.pop("", None)
    names = {key: key.name if key.name in state else inside.get(key.name.partition(".")[2]) for key in keys}
    return {
        key: name
        for key, name in names.items()
        if name is not None and tuple(state[name].shape) == recorded[key].shape
    }
