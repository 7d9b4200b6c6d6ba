"""Pairs the parameters of two functions. The rules and the synonyms are those of opinfo/pairing.h."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal, Protocol, TypeVar

from ._library import ops


class _Named(Protocol):
    @property
    def name(self) -> str: ...


P = TypeVar("P", bound=_Named)


@functools.cache
def usual_name(name: str) -> str:
    """ATen's name for a parameter, such as `weight` for `gamma`."""
    return str(ops.usual_name(name))


def pair(
    ours: Sequence[P],
    theirs: Sequence[P],
    match: Literal["equal", "synonym", "last_word", "any"],
    pairs: dict[str, P],
    fits: Callable[[P, P], bool] = lambda our, their: True,
) -> None:
    """Adds to `pairs`, which maps the name of each of our parameters to one of theirs.

    Each of ours that has no pair yet takes the first free one of theirs whose name matches, and which fits.
    """
    taken = {each.name for each in pairs.values()}
    unpaired = [each for each in ours if each.name not in pairs]
    free = {each.name: each for each in theirs if each.name not in taken}
    matrix = [int(fits(our, their)) for our in unpaired for their in free.values()]
    names = ops.pair_names([each.name for each in unpaired], list(free), match, matrix)
    pairs.update({our: free[their] for their, our in zip(names[::2], names[1::2])})
