"""Which of an example's sizes may vary, how far, and which follow others."""

import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .._report import Json
from .integers import Slot
from .probe import Trace

#: Those that stay 1 where the reference can broadcast them.
_SHARED = re.compile(r"weight|bias|gamma|beta|^w\d?$")
_LONG = 1031
_BLOCK = 16
_SCALE_BLOCKS = (16, 32, 64, 128, 256)
_LARGEST_TRIAL = 1 << 23
#: A call of an op costs about as much as this many elements of it.
_CALL_COST = 1000
#: A loop is charged for one in so many of its steps, as a formula is for its largest alone.
_STEPS_PER_TURN = 2


@dataclass(eq=False)
class Size:
    """Dimensions and integer arguments that are equal in every sample."""

    slots: list[Slot]
    given: int  #: Its value in the example.
    value: int = -1  #: In the trial calls, which get small as the sizes turn out to be free.
    step: int = 0  #: It may be any multiple of this. 0 means that it is fixed.
    #: If it follows others: "*", "+" or "ceildiv", and the operands.
    tie: "tuple[str, Size | int, Size | int] | None" = None
    least: int = 1
    most: int | None = None
    name: str = ""

    def __post_init__(self) -> None:
        self.value = self.given

    def at(self, changes: "Mapping[Size, int]") -> int:
        if self.tie is None:
            return changes.get(self, self.value)
        sign, *operands = self.tie
        a, b = (each.at(changes) if isinstance(each, Size) else each for each in operands)
        return a * b if sign == "*" else a + b if sign == "+" else -(-a // b)

    def spelt(self) -> int | str:
        if self.tie is None:
            return self.name if self.step else self.value
        sign, *operands = self.tie
        words = [each.spelt() if isinstance(each, Size) else each for each in operands]
        if all(isinstance(each, int) for each in words):
            return self.at({})
        if sign == "ceildiv":
            return f"ceildiv({words[0]}, {words[1]})"
        return f" {sign} ".join(f"({each})" if " " in str(each) else str(each) for each in words)


@dataclass
class Sizes:
    """Equal sizes stay equal, and each varies as far as the reference takes it."""

    given: dict[Slot, int]
    ranks: dict[str, int]  #: The rank of each tensor. The first is the main one.
    #: The reference's trace at these sizes, or None if it raises.
    trial: Callable[[Mapping[Slot, int]], Trace | None]
    long: set[Slot]  #: Those that packed sequences fill.
    structured: Collection[str]  #: The tensors of indices and lengths.
    even: set[Slot]  #: Those that must stay even, although the reference may take odd ones.
    scales: Collection[str]  #: The tensors that may hold a scale for each block of another.
    all: list[Size] = field(default_factory=list)
    constraints: list[tuple[Size, Size]] = field(default_factory=list)  #: The first is at most the second.

    def values(self, changes: Mapping[Size, int] | None = None) -> dict[Slot, int]:
        return self.given | {slot: size.at(changes or {}) for size in self.all for slot in size.slots}

    def spell(self, slot: Slot) -> int | str:
        return next((size.spelt() for size in self.all if slot in size.slots), self.given[slot])

    @property
    def free(self) -> list[Size]:
        return [size for size in self.all if size.step and size.tie is None]

    @property
    def stuck(self) -> list[Size]:
        return [size for size in self.all if not size.step and size.tie is None]

    def from_end(self, slot: Slot) -> int | None:
        """The dimension counted from the end, where -1 is the last. None if the slot is no dimension."""
        name, dim = slot
        return dim - self.ranks[name] if name in self.ranks and dim is not None else None

    def elements(self, values: Mapping[Slot, int]) -> dict[str, int]:
        return {
            name: math.prod(values[name, dim] for dim in range(rank)) for name, rank in self.ranks.items()
        }

    def is_last(self, size: Size) -> bool:
        return any(self.from_end(slot) == -1 and slot[0] not in self.structured for slot in size.slots)

    def is_valid(self, changes: Mapping[Size, int]) -> bool:
        values = self.values(changes)
        trace = None if any(values[slot] % 2 for slot in self.even) else self.trial(values)
        if trace is None:
            return False
        # `chunk` takes an odd size, but no kernel is meant to.
        halves = (
            {value // 2, value // 2 + 1}
            for size, value in changes.items()
            if value % 2 and value > 8 and size.given % 2 == 0
        )
        return not any(each <= trace.sizes and not each <= set(values.values()) for each in halves)

    def small(self, size: Size, step: int) -> int:
        """An odd number of steps, longer than a vector in a last dimension, and unlike the other sizes."""
        wanted = 45 if self.long & {*size.slots} else 37 if self.is_last(size) else 5
        # It counts the blocks of a long row, as the last dimension of scales does.
        ties = [other.tie for other in self.all if other.tie and other.tie[0] == "*" and other.tie[2] is size]
        if wanted == 37 and any(isinstance(factor, int) and factor >= _BLOCK for _, factor, _ in ties):
            wanted = 5
        # It is cut into blocks, so it needs several, and a part of one.
        for other in self.all:
            if other.tie and other.tie[:2] == ("ceildiv", size) and isinstance(other.tie[2], int):
                wanted = 2 * other.tie[2] + 37
        taken = {other.at({}) for other in self.all if other is not size}
        first = -(-wanted // step) | 1
        counts = (
            itertools.count(first, 2) if wanted > 5 else itertools.chain([first, 3, 6], itertools.count(7))
        )
        return next(count * step for count in counts if count * step not in taken)

    def set_free(self, size: Size) -> bool:
        """Finds the smallest step by which the reference lets it move."""
        for step in (each for each in range(1, min(size.given, 256) + 1) if size.given % each == 0):
            small = self.small(size, step)
            # A bound may keep it near its value in the example.
            for first, second in (
                (small, small + step),
                (size.value + step, size.value + 2 * step),
                (size.value - step, size.value - 2 * step),
            ):
                if second > 0 and self.is_valid({size: first}) and self.is_valid({size: second}):
                    if not self.tie_to_divisor(size, step):
                        size.step, size.value = step, small if first == small else size.value
                    return True
        return False

    def tie_to_divisor(self, size: Size, step: int, among: Iterable[Size] | None = None) -> bool:
        """Makes the size a multiple of another, as the number of heads is of the number of key heads."""
        for other in among or (each for each in self.stuck if each is not size and each.value == step > 1):
            if self.is_valid({other: 5 if step % 5 else 3, size: 4 * step}):
                continue
            ratio = Size([], max(size.given // step, 1), step=1, most=16)
            size.tie, ratio.value = ("*", ratio, other), 2
            if all(self.is_valid({other: a, ratio: b}) for a, b in ((3, 2), (2, 3), (5, 1))):
                other.step, other.value, size.step = 1, 3, 0
                self.all.append(ratio)
                return True
            size.tie = None
        return False

    def ties_to(self, root: Size) -> Iterator[dict[Size, tuple[str, Size | int, Size | int]]]:
        larger = [each for each in self.stuck if each is not root and each.given >= root.given][:5]
        for count in range(1, len(larger) + 1):
            for some in itertools.combinations(larger, count):
                if all(each.given % root.given == 0 for each in some):
                    yield {each: ("*", each.given // root.given, root) for each in some}
                if count == 1:
                    (whole,) = some
                    for other in (
                        each for each in self.all if each not in (root, whole) and each.tie is None
                    ):
                        if whole.given == root.given * other.given > root.given:
                            yield {whole: ("*", root, other)}
                        if whole.given == root.given + other.given:
                            yield {whole: ("+", root, other)}
                if count <= 2:
                    yield {each: ("+", root, each.given - root.given) for each in some}

    def tie_others(self, root: Size) -> None:
        for ties in self.ties_to(root):
            for size, tie in ties.items():
                size.tie = tie
            changed = root.value // 2 if root.value % 2 == 0 and root.value > 256 else 2 * root.value
            if self.is_valid({root: changed}) and self.set_free(root):
                return
            for size in ties:
                size.tie = None

    def counts_blocks(self, count: Size, whole: Size, block: int) -> bool:
        """Whether `whole` may end anywhere in the last of `count` blocks, and no later."""

        def takes(blocks: int, length: int) -> bool:
            return self.trial(self.values({count: blocks, whole: length})) is not None

        more = count.given + 2
        return (
            count.given == -(-whole.given // block)
            and takes(more, more * block - block // 2)
            and not takes(more, more * block + block // 2)
        )

    def tie_block_counts(self, ones: list[Slot]) -> None:
        """Finds the dimensions of block scales, and takes them from `ones`.

        A reference that repeats each scale and cuts off the rest takes too many scales. No kernel does.
        """
        wholes = [size for size in self.all if size.given >= _BLOCK]
        parts = [[*size.slots] for size in self.all] + [ones]
        for slots in parts:
            dims = [slot for slot in slots if slot[0] in self.scales][:6]
            for count in range(1, len(dims) + 1):
                for some in itertools.combinations(dims, count):
                    if set(some) <= set(slots):
                        self.tie_block_count([*some], slots, wholes)
        for size, slots in zip(self.all, parts[:-1]):
            size.slots = slots
        self.all = [size for size in self.all if size.slots]

    def tie_block_count(self, some: list[Slot], slots: list[Slot], wholes: Sequence[Size]) -> None:
        count = Size(some, self.given[some[0]])
        self.all.append(count)
        for whole, block in itertools.product(wholes, _SCALE_BLOCKS):
            if self.counts_blocks(count, whole, block):
                count.tie = ("ceildiv", whole, block)
                slots[:] = [slot for slot in slots if slot not in some]
                return
        self.all.remove(count)

    def settle(self) -> None:
        # One that is bounded by another can shrink once that has.
        for _ in range(2):
            for size in sorted(self.stuck, key=lambda each: -each.given):
                if size in self.stuck:
                    self.set_free(size)
            if not self.free:
                break
        for root in sorted(self.stuck, key=lambda each: each.given):
            if root in self.stuck and not self.set_free(root):
                self.tie_others(root)

    def learn(self, groups: Sequence[list[Slot]], ones: Sequence[Slot], integers: Sequence[Slot]) -> None:
        """`groups` are equal in the example. `integers` may have to follow a size that they equal."""
        self.all = [Size(slots, self.given[slots[0]]) for slots in groups]
        ones = list(ones)
        self.tie_block_counts(ones)
        self.settle()
        for size in self.stuck:
            equal = [slot for slot in integers if self.given[slot] == size.given]
            size.slots += equal
            if equal and not self.set_free(size):
                del size.slots[-len(equal) :]
        # Some may be equal by chance, such as a batch and a fixed width.
        for size in self.stuck:
            for place in dict.fromkeys(self.from_end(slot) for slot in size.slots):
                part = Size([slot for slot in size.slots if self.from_end(slot) == place], size.given)
                if place is None or len(part.slots) == len(size.slots):
                    continue
                self.all.append(part)
                if self.set_free(part):
                    size.slots = [slot for slot in size.slots if slot not in part.slots]
                else:
                    self.all.remove(part)
        self.grow_ones(ones)
        for size in self.free:
            self.find_limits(size)

    def facing(self, first: Slot, ones: Sequence[Slot]) -> tuple[list[Slot], list[Slot]]:
        """The slots aligned with `first`: counted from the end, and as a leading batch dimension."""
        others = [slot for slot in ones if slot[0] != first[0] and not _SHARED.search(slot[0])]
        from_end = [
            slot for slot in others if self.from_end(slot) == self.from_end(first) and self.ranks[slot[0]] > 1
        ]
        own_ones = {self.from_end(slot) for slot in ones if slot[0] == first[0]} | {self.from_end(first)}
        batches = [
            slot
            for slot in others
            if slot[1] == first[1] == 0
            and slot not in from_end
            and (
                slot[0] in self.structured
                or (self.ranks[slot[0]] > 1 and self.from_end(slot) not in own_ones)
            )
        ]
        return from_end, batches

    def grow_ones(self, ones: list[Slot]) -> None:
        """A dimension of 1 is a size like any other, unless the reference broadcasts it against more."""
        main = next(iter(self.ranks))
        while ones:
            first = ones.pop(0)
            along, batches = self.facing(first, ones)
            rest = [slot for slot in ones if slot not in along][:6]
            subsets = [[*some] for count in range(4) for some in itertools.combinations(rest, count)]
            tries = (
                [[*along, *batches]] * bool(batches)
                + [[*along, *some] for some in subsets]
                + subsets * bool(along)
            )
            for others in tries:
                size = Size([first, *others], 1)
                self.all.append(size)
                if self.is_valid({size: 11}) and self.set_free(size):
                    ones = [slot for slot in ones if slot not in others]
                    break
                self.all.remove(size)
            else:
                self.share_heads(Size([first, *along], 1), main)
                ones = [slot for slot in ones if slot not in along]

    def share_heads(self, size: Size, main: str) -> None:
        """A single key head is one number of key heads, if the reference repeats them."""
        facing = [
            each
            for each in self.free
            if any(
                slot[0] == main and self.from_end(slot) == self.from_end(size.slots[0]) for slot in each.slots
            )
        ]
        self.all.append(size)
        if not (facing and facing[0].step == 1 and self.tie_to_divisor(facing[0], 1, [size])):
            self.all.remove(size)

    def edge(self, size: Size, valid: int, invalid: int) -> int:
        """The last valid value on the way from `valid` to `invalid`."""
        while abs(valid - invalid) > size.step:
            middle = (valid + invalid) // size.step // 2 * size.step
            valid, invalid = (middle, invalid) if self.trial(self.values({size: middle})) else (valid, middle)
        return valid

    def find_limits(self, size: Size) -> None:
        others = {each.value: each for each in self.free if each is not size}
        size.least = size.step
        if not self.trial(self.values({size: size.step})):
            least = self.edge(size, size.value, size.step)
            other = others.get(least)
            if other and not self.trial(self.values({size: least, other: least + other.step})):
                self.constraints.append((other, size))
            else:
                size.least = least
                size.value = (
                    max(least + size.step, self.small(size, size.step))
                    if size.value > 4 * least
                    else size.value
                )
        elif (
            (next(iter(self.ranks)), 0) in size.slots
            and not self.is_last(size)
            and self.trial(self.values({size: 0}))
        ):
            size.least = 0
        if all(self.from_end(slot) is None for slot in size.slots):
            size.most = size.most or max(256, size.given)
        long = -(-_LONG // size.step) * size.step
        # A size that stands twice in a tensor would make it huge.
        while long > size.value and max(self.elements(self.values({size: long})).values()) > _LARGEST_TRIAL:
            long = long // size.step // 2 * size.step
        if size.most is None and size.value < long and not self.trial(self.values({size: long})):
            most = self.edge(size, size.value, long)
            other = others.get(most)
            past = most + size.step * other.step if other else most
            if not (other and self.trial(self.values({size: past, other: past}))):
                size.most = max(most, size.given)
            elif (size, other) not in self.constraints:
                self.constraints.append((size, other))

    def work(self, row_cost: int) -> str | None:
        """How the reference's largest step grows with the sizes. None if no more than the inputs do.

        `row_cost` is what the kernel spends on each row of the main tensor, in elements.
        """

        def costs(changes: Mapping[Size, int]) -> dict[str, float]:
            values = self.values(changes)
            trace = self.trial(values)
            inputs = {f"input {name}": float(count) for name, count in self.elements(values).items()}
            main, rank = next(iter(self.ranks.items()))
            rows = math.prod(values[main, dim] for dim in range(rank - 1))
            if trace is None:
                return {}
            loop = {"calls": trace.calls * _CALL_COST, "all calls": trace.total_cost / _STEPS_PER_TURN}
            return {**trace.costs, **loop, "rows": rows * row_cost, **inputs}

        base = {name: cost for name, cost in costs({}).items() if cost > 0}
        powers: dict[str, list[int]] = {name: [] for name in base}
        for size in self.free:
            above = {
                other: max(other.value, 2 * size.value) for each, other in self.constraints if each is size
            }
            doubled = costs({**above, size: 2 * size.value})
            for name, cost in base.items():
                powers[name].append(max(0, round(math.log2(max(doubled.get(name, 0), cost) / cost) + 0.2)))
        # Only a loop over some size costs much more than its largest step.
        if not any(powers.get("calls", ())):
            base.pop("all calls", None)
        terms = {
            name: (
                cost / math.prod(size.value**power for size, power in zip(self.free, powers[name])),
                powers[name],
            )
            for name, cost in base.items()
        }
        kept: list[tuple[float, list[int]]] = [
            term for name, term in terms.items() if name.startswith("input ")
        ]
        words = []
        for factor, own in sorted(terms.values(), key=lambda term: (-sum(term[1]), -term[0])):
            if any(own) and not any(
                factor <= 4 * other and all(a <= b for a, b in zip(own, theirs)) for other, theirs in kept
            ):
                kept.append((factor, own))
                words.append(
                    " * ".join(
                        [
                            f"{factor:.3g}",
                            *(size.name for size, power in zip(self.free, own) for _ in range(power)),
                        ]
                    )
                )
        work = None
        for word in words[:5]:
            work = word if work is None else f"max({work}, {word})"
        return work

    def describe(self, names: Mapping[int, str], row_cost: int) -> Json:
        """The spec's keys on sizes. `names` names some by their values in the example."""
        numbered = [size for size in self.all if size.slots] + [size for size in self.all if not size.slots]
        for number, size in enumerate(numbered):
            size.name = (
                names.get(size.given, f"s{number}")
                if [each.given for each in self.all].count(size.given) == 1
                else f"s{number}"
            )
        sizes = {
            size.name: {"min": size.least, "multiple_of": size.step, "usual": size.value}
            | ({} if size.most is None else {"max": max(size.most, size.value)})
            for size in self.free
        }
        constraints = [f"{low.name} <= {high.name}" for low, high in self.constraints]
        work = self.work(row_cost)
        return {"sizes": sizes, "constraints": constraints} | ({"work": work} if work else {})
