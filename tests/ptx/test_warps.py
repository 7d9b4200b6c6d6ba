"""Instructions that threads run together: shfl, vote, match, redux, activemask and bar."""

import operator
import random
from array import array
from functools import reduce
from itertools import product

import pytest
from programs import NOT_SHOWN, assert_columns, each, run
from values import Int

ALL = 2**32 - 1
GENERATOR = random.Random(0)
# %r0 has any bits, %r1 has few values, and %d1 has few in each half.
VALUES = [(GENERATOR.getrandbits(32), GENERATOR.randrange(3), GENERATOR.randrange(2)) for _ in range(32)]
LOAD = """mad.wide.u32 %d0, %t, 16, %in; ld.v4.u32 {%r0, %r1, %r2, %r9}, [%d0]; mov.b64 %d1, {%r2, %r1};
setp.eq.u32 %p1, %r1, 1; setp.lt.u32 %p2, %r1, 5; setp.ge.u32 %p3, %t, 16;"""
# Each thread's member mask, which is in %r9, and what the threads with a mask of 0 do.
GROUPS = {
    "whole": ([ALL] * 32, ""),
    "halves": ([0xFFFF] * 16 + [0xFFFF0000] * 16, ""),
    "interleaved": ([0x55555555, 0xAAAAAAAA] * 16, ""),
    "branched": ([0x0F0F00F3 * (0x0F0F00F3 >> lane & 1) for lane in range(32)], "@%p0 bra done;"),
    "exited": ([ALL * (lane % 5 != 1) for lane in range(32)], "@%p0 exit;"),
}


def members_of(masks, lane):
    return [other for other in range(32) if masks[lane] >> other & 1 and masks[other]]


def as_mask(lanes):
    return sum(1 << lane for lane in lanes)


def check_group(gpu, group, cases):
    """A case is a text with SHOWs, and a rule that gives their values for a lane and its members."""
    masks, leave = GROUPS[group]
    inputs = array("I", [word for values, mask in zip(VALUES, masks) for word in (*values, mask)])
    body = f"{LOAD} setp.eq.u32 %p0, %r9, 0; {leave}\n" + "\n".join(text for text, _ in cases) + "\ndone:"
    got, expected = run(gpu, body, inputs=inputs), []
    for text, rule in cases:
        absent = (NOT_SHOWN,) * text.count("SHOW")
        rows = [rule(lane, members_of(masks, lane)) if masks[lane] else absent for lane in range(32)]
        expected += [(text, list(map(int, column))) for column in zip(*rows)]
    assert_columns(got, expected)


def source_lane(mode, lane, b, c):
    """The lane to read, and whether it is in range."""
    b, segment = b % 32, c >> 8 & 31
    limit = lane & segment | c & 31 & ~segment
    source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}[mode]
    is_in_range = source >= limit if mode == "up" else source <= limit
    return source if is_in_range else lane, is_in_range


def shuffle(mode, b, c, operand):
    """`b` gives each lane's operand."""

    def rule(lane, _):
        source, is_in_range = source_lane(mode, lane, b(lane), c)
        return VALUES[source][0], is_in_range

    return (
        f"mov.b32 %r3, %r0; shfl.sync.{mode}.b32 %r3|%p4, %r3, {operand}, {c}, %r9; SHOW %r3; SHOW1 %p4;",
        rule,
    )


@pytest.mark.parametrize("group", GROUPS)
def test_shuffles(gpu, group):
    masks, cases = GROUPS[group][0], []
    amounts = [(lambda _, b=b: b, b) for b in (0, 1, 2, 5, 16, 31, 34)] + [
        (lambda lane: VALUES[lane][0], "%r0")
    ]
    for mode, (b, operand), c in product(
        ("up", "down", "bfly", "idx"), amounts, (0, 31, 0x101F, 0x1800, 0x1E1F, 0x1C02, 9)
    ):
        # The value from a thread that is no member is undefined.
        if all(source_lane(mode, t, b(t), c)[0] in members_of(masks, t) for t in range(32) if masks[t]):
            cases.append(shuffle(mode, b, c, operand))
    check_group(gpu, group, cases)


def votes():
    predicates = {
        "%p1": lambda lane: VALUES[lane][1] == 1,
        "%p2": lambda _: True,
        "%p3": lambda lane: lane >= 16,
    }
    modes = {"all": all, "any": any, "uni": lambda truths: len(set(truths)) == 1}
    for (name, holds), negation in product(predicates.items(), ("", "!")):
        truth = lambda lane, holds=holds, negation=negation: holds(lane) != bool(negation)  # noqa: E731
        for mode, rule in modes.items():
            text = f"vote.sync.{mode}.pred %p4, {negation}{name}, %r9; SHOW1 %p4;"
            yield text, lambda _, members, rule=rule, truth=truth: [rule(map(truth, members))]
        text = f"vote.sync.ballot.b32 %r3, {negation}{name}, %r9; SHOW %r3;"
        yield text, lambda _, members, truth=truth: [as_mask(filter(truth, members))]


def matches():
    keys = {
        "b32 %r1": lambda lane: VALUES[lane][1],
        "b64 %d1": lambda lane: VALUES[lane][1:],
        "b32 7": lambda _: 7,
    }
    for operand, key in keys.items():
        type, name = operand.split()

        def alike(lane, members, key=key):
            return [other for other in members if key(other) == key(lane)]

        def all_alike(lane, members, alike=alike):
            return (as_mask(members), 1) if alike(lane, members) == members else (0, 0)

        yield f"match.any.sync.{type} %r3, {name}, %r9; SHOW %r3;", lambda *who, f=alike: [as_mask(f(*who))]
        yield f"match.all.sync.{type} %r3|%p4, {name}, %r9; SHOW %r3; SHOW1 %p4;", all_alike
        yield f"match.all.sync.{type} %r3, {name}, %r9; SHOW %r3;", lambda *who, f=all_alike: f(*who)[:1]


def reductions():
    rules = {"add": operator.add, "min": min, "max": max}
    forms = [*product(rules.items(), ("u32", "s32"))]
    forms += [((name, getattr(operator, f"__{name}__")), "b32") for name in ("and", "or", "xor")]
    for ((name, rule), type), index in product(forms, (0, 1)):

        def total(_, members, rule=rule, type=Int(type), index=index):  # noqa: B008
            return [reduce(rule, (type.value(VALUES[lane][index]) for lane in members)) % 2**32]

        yield f"redux.sync.{name}.{type} %r3, %r{index}, %r9; SHOW %r3;", total


@pytest.mark.parametrize("group", GROUPS)
def test_votes_matches_and_reductions(gpu, group):
    check_group(gpu, group, [*votes(), *matches(), *reductions()])


def test_threads_meet_at_different_instructions_of_one_kind(gpu):
    body = """and.b32 %r0, %t, 1; setp.eq.u32 %p0, %r0, 0; setp.lt.u32 %p1, %t, 8; setp.ge.u32 %p2, %t, 24;
    add.u32 %r1, %t, 100; add.u32 %r2, %t, 200; @%p0 bra even;
    shfl.sync.bfly.b32 %r3, %r1, 1, 31, -1; vote.sync.ballot.b32 %r4, %p1, -1; SHOW %r3; SHOW %r4; bra done;
    even: shfl.sync.bfly.b32 %r5, %r2, 1, 31, -1; vote.sync.ballot.b32 %r6, %p2, -1; SHOW %r5; SHOW %r6;
    done:"""
    odd, odd_ballot, even, even_ballot = run(gpu, body)
    assert (odd[1::2], even[::2]) == (list(range(200, 232, 2)), list(range(101, 132, 2)))
    assert odd_ballot[1::2] == even_ballot[::2] == [0x550000AA] * 16


def test_the_active_mask_holds_the_thread_and_none_that_is_elsewhere(gpu):
    """Threads on one path need not run together, so the ISA allows any such mask."""
    body = """setp.lt.u32 %p0, %t, 3; @%p0 exit; and.b32 %r0, %t, 1; setp.eq.u32 %p0, %r0, 0; mov.u32 %r1, 0;
    @%p0 activemask.b32 %r1; SHOW %r1; @%p0 bra done; activemask.b32 %r1; SHOW %r1; done:"""
    guarded, branched = run(gpu, body, block=(44, 1, 1))
    for thread in range(3, 44):
        alive = ALL - 7 if thread < 32 else 0xFFF
        mask, path = (branched[thread], 0xAAAAAAAA) if thread % 2 else (guarded[thread], 0x55555555)
        assert mask >> thread % 32 & 1 and mask & ~(alive & path) == 0
        assert mask == alive & path or not gpu.is_virtual


def test_a_warp_barrier_orders_its_members(gpu):
    body = """.shared .b32 words[32]; mov.u32 %r0, words; mad.lo.u32 %r1, %t, 4, %r0;
    xor.b32 %r2, %t, 3; mad.lo.u32 %r2, %r2, 4, %r0; and.b32 %r3, %t, 28; shl.b32 %r3, 15, %r3;
    st.shared.u32 [%r1], %t; bar.warp.sync %r3; ld.shared.u32 %r4, [%r2]; SHOW %r4;"""
    assert run(gpu, body) == [each(lambda t: t ^ 3)]


@pytest.mark.parametrize("threads", [32, 96, 77])
def test_barriers_reduce_over_the_block(gpu, threads):
    body = "rem.u32 %r0, %t, 3; setp.eq.u32 %p0, %r0, 0; setp.lt.u32 %p1, %r0, 3; mov.u32 %r5, 3;"
    truths = {"%p0": each(lambda t: t % 3 == 0, threads), "%p1": [1] * threads}
    truths |= {"!" + name: [1 - truth for truth in column] for name, column in truths.items()}
    expected = []
    for opcode, (name, column) in product(
        ("bar.red.{}", "bar.cta.red.{}", "barrier.red.{}", "barrier.cta.red.{}.aligned"), truths.items()
    ):
        expected += [
            (f"{opcode.format('popc')}.u32 %r1, 0, {name}; SHOW %r1;", [sum(column)] * threads),
            (f"{opcode.format('and')}.pred %p2, 1, {name}; SHOW1 %p2;", [min(column)] * threads),
            (f"{opcode.format('or')}.pred %p2, 15, {name}; SHOW1 %p2;", [max(column)] * threads),
        ]
    body += "barrier.sync 0; barrier.sync.aligned 1; bar.cta.sync 2; bar.sync %r5;"
    assert_columns(run(gpu, body + "\n".join(text for text, _ in expected), block=(threads, 1, 1)), expected)


def test_an_unaligned_barrier_may_be_reached_on_different_paths(gpu):
    body = """.shared .b32 words[64]; mov.u32 %r0, words; mad.lo.u32 %r1, %t, 4, %r0;
    xor.b32 %r2, %t, 33; mad.lo.u32 %r2, %r2, 4, %r0; and.b32 %r3, %t, 1; setp.eq.u32 %p0, %r3, 0;
    @%p0 bra even;
    st.shared.u32 [%r1], %t; barrier.sync 0; bra done;
    even: st.shared.u32 [%r1], %t; barrier.sync 0;
    done: ld.shared.u32 %r4, [%r2]; SHOW %r4;"""
    assert run(gpu, body, block=(64, 1, 1)) == [each(lambda t: t ^ 33, 64)]
