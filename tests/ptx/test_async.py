"""What asynchronous copies, mbarriers, named barriers and clusters compute. tests/device has their faults."""

import struct
from array import array

import pytest
from driver import header
from programs import NOT_SHOWN, assert_columns, each, run

pytestmark = pytest.mark.each_architecture

SHARED = ".shared .align 1024 .b8 tile[1024]; .shared .align 8 .b64 full;"
OWN = """mov.u32 %r1, %tid.x; mov.u32 %r2, tile; mad.lo.u32 %r2, %r1, 16, %r2;
    mad.wide.u32 %d1, %r1, 16, %in; setp.eq.u32 %p0, %r1, 0;"""
SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
COUNTED = "mbarrier::complete_tx::bytes"
BYTES = bytes(range(1, 252)) * 5


def wait(parity=0):
    return f"{{ again: mbarrier.test_wait.parity.shared.b64 %p9, [full], {parity}; @!%p9 bra again; }}"


def init(count):
    return f"@%p0 mbarrier.init.shared.b64 [full], {count};"


def run_on_hopper(gpu, body, cluster=1, **options):
    gpu.require(90)
    return run(
        gpu, OWN + body, SHARED, head=header(90), attributes=f".reqnctapercluster {cluster}", **options
    )


def word(start, kept=8):
    return int.from_bytes(BYTES[start : start + max(0, min(kept, 8))], "little")


@pytest.mark.parametrize("size", [4, 8, 16])
def test_a_copy_fills_with_zeros_what_it_does_not_read(gpu, size):
    body = f"""{OWN} st.shared.v2.u64 [%r2], {{0, 0}}; rem.u32 %r3, %r1, {size + 1};
        setp.eq.u32 %p1, %r3, 0; @%p1 mov.u64 %d1, 0;
        cp.async.ca.shared.global.L2::128B [%r2], [%d1], {size}, %r3; cp.async.wait_all;
        ld.shared.v2.u64 {{%d2, %d3}}, [%r2]; SHOW64 %d2; SHOW64 %d3;"""
    columns = [
        (half, each(lambda t, half=half: word(16 * t + half, t % (size + 1) - half))) for half in (0, 8)
    ]
    assert_columns(run(gpu, body, SHARED, array("B", BYTES)), columns)


def test_a_copy_may_ignore_its_source(gpu):
    body = f"""{OWN} setp.lt.u32 %p1, %r1, 5; createpolicy.fractional.L2::evict_last.b64 %d4;
        cp.async.cg.shared.global.L2::cache_hint [%r2], [%d1], 16, %p1, %d4; cp.async.wait_all;
        ld.shared.u64 %d2, [%r2]; SHOW64 %d2;"""
    assert run(gpu, body, SHARED, array("B", BYTES)) == [each(lambda t: word(16 * t) * (t >= 5))]


def test_each_lane_counts_its_own_groups(gpu):
    body = f"""{OWN} setp.lt.u32 %p1, %r1, 16; cp.async.cg.shared.global [%r2], [%d1], 16;
        cp.async.commit_group;
        @%p1 cp.async.commit_group; cp.async.wait_group 1; @!%p1 cp.async.wait_group 0;
        ld.shared.u64 %d2, [%r2]; SHOW64 %d2;"""
    assert run(gpu, body, SHARED, array("B", BYTES)) == [each(lambda t: word(16 * t))]


@pytest.mark.parametrize(
    "arrival", [".noinc.shared.b64 [full]", ".shared.b64 [full]; mbarrier.arrive.shared.b64 %d5, [full]"]
)
def test_copies_arrive_on_an_mbarrier(gpu, arrival):
    body = f"""{OWN} {init(64)} bar.sync 0; cp.async.cg.shared.global [%r2], [%d1], 16;
        cp.async.mbarrier.arrive{arrival}; {wait()} xor.b32 %r2, %r2, 512; ld.shared.u64 %d2, [%r2];
        SHOW64 %d2;"""
    got = run(gpu, body, SHARED, array("B", BYTES), block=(64, 1, 1))
    assert got == [each(lambda t: word(16 * (t ^ 32)), 64)]


def test_an_mbarrier_counts_arrivals_in_phases(gpu):
    def shows(test):
        return f"mbarrier.test_wait{test}; SHOW1 %p1;"

    body = f"""{OWN} {init(3)} {shows(".parity.shared.b64 %p1, [full], 1")}
        mbarrier.arrive.noComplete.shared.b64 %d2, [full], 2; mbarrier.pending_count.b64 %r3, %d2; SHOW %r3;
        {shows(".shared.b64 %p1, [full], %d2")} mbarrier.arrive_drop.shared.b64 _, [full];
        {shows(".shared.b64 %p1, [full], %d2")} {shows(".parity.shared.b64 %p1, [full], 1")}
        mbarrier.arrive.shared.b64 _, [full]; mbarrier.arrive.shared.b64 _, [full];
        {shows(".parity.shared.b64 %p1, [full], 1")} {shows(".parity.shared.b64 %p1, [full], 0")}
        mbarrier.inval.shared.b64 [full]; {init(1)} {shows(".parity.shared.b64 %p1, [full], 0")}"""
    assert run(gpu, body, SHARED, block=(1, 1, 1)) == [[1], [3], [0], [1], [0], [1], [0], [0]]


def test_a_phase_waits_for_its_bytes(gpu):
    test = "mbarrier.test_wait.parity.shared.b64 %p1, [full], 0; SHOW1 %p1;"
    counts = (
        "expect_tx.shared.b64 [full], 8",
        "arrive.expect_tx.shared.b64 _, [full], 4",
        "complete_tx.shared.b64 [full], 10",
        "complete_tx.shared.b64 [full], 2",
    )
    body = init(1) + "".join(f"mbarrier.{count}; {test}" for count in counts)
    assert run_on_hopper(gpu, body, block=(1, 1, 1)) == [[0], [0], [0], [1]]


def test_a_barrier_of_some_warps_counts_only_their_votes(gpu):
    body = """mov.u32 %r1, %tid.x; shr.u32 %r2, %r1, 6; add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r1, 70;
        bar.red.popc.u32 %r3, %r2, 64, %p1; SHOW %r3;"""
    assert run(gpu, body, block=(128, 1, 1)) == [[64] * 64 + [6] * 64]


def test_a_producer_and_a_consumer_take_turns_at_named_barriers(gpu):
    body = f"""{OWN} and.b32 %r2, %r2, -513; setp.ge.u32 %p1, %r1, 32; mov.u32 %r3, 0; mov.u32 %r5, 0;
        turn: add.u32 %r3, %r3, 1; @%p1 bra produce;
        bar.sync 1, 64; ld.shared.u32 %r4, [%r2]; bar.arrive 2, 64; mad.lo.u32 %r5, %r5, 10, %r4; bra next;
        produce: st.shared.u32 [%r2], %r3; bar.arrive 1, 64; bar.sync 2, 64;
        next: setp.lt.u32 %p2, %r3, 4; @%p2 bra turn; SHOW %r5;"""
    assert run(gpu, body, SHARED, block=(64, 1, 1)) == [[1234] * 32 + [0] * 32]


def test_one_lane_of_the_mask_is_elected(gpu):
    body = "setp.lt.u32 %p1, %r1, 8; @%p1 ret; elect.sync %r3|%p2, 0xffffff00; SHOW %r3; SHOW1 %p2;"
    leaders, elected = run_on_hopper(gpu, body)
    assert leaders[8] >= 8 and leaders == [NOT_SHOWN] * 8 + [leaders[8]] * 24
    assert elected[8:] == each(lambda t: t == leaders[8])[8:]


def test_a_block_knows_its_place_in_its_cluster(gpu):
    rules = {
        "%cluster_ctaid.x": lambda x, y: x % 2,
        "%cluster_ctaid.y": lambda x, y: y % 3,
        "%clusterid.x": lambda x, y: x // 2,
        "%clusterid.y": lambda x, y: y // 3,
        "%nclusterid.x": lambda x, y: 3,
        "%cluster_nctaid.y": lambda x, y: 3,
        "%cluster_ctarank": lambda x, y: x % 2 + y % 3 * 2,
        "%cluster_nctarank": lambda x, y: 6,
    }
    body = "".join(f"mov.u32 %r3, {name}; SHOW %r3;" for name in rules)
    got = run_on_hopper(gpu, body, "2, 3", grid=(6, 6, 1), block=(1, 1, 1))
    assert_columns(got, [(name, [rule(t % 6, t // 6) for t in range(36)]) for name, rule in rules.items()])


def test_blocks_read_and_update_each_other(gpu):
    body = f"""mov.u32 %r3, %cluster_ctarank; add.u32 %r4, %r3, 1; rem.u32 %r4, %r4, 4;
        st.shared.v2.u32 [%r2], {{%t, 0}}; {SYNC}
        mapa.shared::cluster.u32 %r5, %r2, %r4; ld.shared::cluster.u32 %r6, [%r5]; SHOW %r6;
        getctarank.shared::cluster.u32 %r6, %r5; SHOW %r6;
        cvt.u64.u32 %d2, %r2; cvta.shared.u64 %d2, %d2; mapa.u64 %d3, %d2, %r4; ld.u32 %r6, [%d3]; SHOW %r6;
        isspacep.shared::cluster %p1, %d3; SHOW1 %p1; isspacep.shared %p1, %d3; SHOW1 %p1;
        mapa.u64 %d3, %d2, 0; red.cluster.add.u32 [%d3+4], %r4; {SYNC} ld.shared.u32 %r6, [%r2+4];
        SHOW %r6;"""
    neighbour = each(lambda t: t // 128 * 128 + (t + 32) % 128, 256)
    ranks, sums = each(lambda t: (t // 32 + 1) % 4, 256), each(lambda t: 6 * (t % 128 < 32), 256)
    assert run_on_hopper(gpu, body, 4, grid=(8, 1, 1)) == [
        neighbour,
        ranks,
        neighbour,
        [1] * 256,
        [0] * 256,
        sums,
    ]


def test_a_bulk_copy_goes_to_the_blocks_of_its_mask(gpu):
    body = f"""{init(1)} {SYNC} mov.u32 %r3, %cluster_ctarank; setp.eq.and.u32 %p1, %r3, 1, %p0;
        setp.eq.u32 %p2, %r3, 1;
        @%p1 cp.async.bulk.shared::cluster.global.{COUNTED}.multicast::cluster
            [tile], [%in+16], 512, [full], 5;
        @%p2 bra done; @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [full], 512; {wait()}
        ld.shared.u64 %d2, [%r2]; SHOW64 %d2; done: {SYNC}"""
    copied = each(lambda t: word(16 + 16 * t))
    assert run_on_hopper(gpu, body, 3, grid=(3, 1, 1), inputs=array("B", BYTES)) == [
        copied + [NOT_SHOWN] * 32 + copied
    ]


@pytest.mark.parametrize(
    ("send", "value"),
    [
        (
            f"st.async.weak.shared::cluster.{COUNTED}.v4.b32 [%r5], {{%t, 0, 0, 0}}, [%r6];",
            lambda theirs: theirs,
        ),
        (
            f"red.async.relaxed.cluster.shared::cluster.{COUNTED}.add.u32 [%r5], %t, [%r6];" * 4,
            lambda theirs: 7 + 4 * theirs,
        ),
        (
            f"cp.async.bulk.shared::cluster.shared::cta.{COUNTED} [%r5], [%r2+512], 16, [%r6];",
            lambda theirs: theirs,
        ),
        (
            f"cp.reduce.async.bulk.shared::cluster.shared::cta.{COUNTED}.max.u32 "
            "[%r5], [%r2+512], 16, [%r6];",
            lambda theirs: max(7, theirs),
        ),
    ],
)
def test_a_block_sends_to_another(gpu, send, value):
    body = f"""{init(1)} st.shared.v4.u32 [%r2], {{7, 7, 7, 7}}; st.shared.v4.u32 [%r2+512], {{%t, 0, 0, 0}};
        fence.proxy.async; {SYNC} mov.u32 %r3, %cluster_ctarank; xor.b32 %r3, %r3, 1; mov.u32 %r6, full;
        mapa.shared::cluster.u32 %r5, %r2, %r3; mapa.shared::cluster.u32 %r6, %r6, %r3; {send}
        @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [full], 512; {wait()} ld.shared.u32 %r7, [%r2];
        SHOW %r7; {SYNC}"""
    assert run_on_hopper(gpu, body, 2, grid=(2, 1, 1)) == [each(lambda t: value(t ^ 32), 64)]


@pytest.mark.parametrize(
    ("operation", "code", "rule"),
    [
        ("", "i", lambda old, new: new),
        (".add.f32", "f", lambda old, new: old + new),
        (".add.f64", "d", lambda old, new: old + new),
        (".add.noftz.f16", "e", lambda old, new: old + new),
        (".min.f16", "e", min),
        (".max.s64", "q", max),
        (".xor.b32", "i", lambda old, new: old ^ new),
    ],
)
def test_a_bulk_store_replaces_or_reduces(gpu, operation, code, rule):
    count = 512 // struct.calcsize(code)
    new, old = [i * 7 % 50 - 20 for i in range(count)], [i % 31 - 9 for i in range(count)]
    memory = array("B", struct.pack(f"{2 * count}{code}", *new, *old))
    copy = f"cp{'.reduce' * bool(operation)}.async.bulk.global.shared::cta.bulk_group{operation}"
    body = f"""ld.global.v2.u64 {{%d2, %d3}}, [%d1]; st.shared.v2.u64 [%r2], {{%d2, %d3}};
        fence.proxy.async.shared::cta;
        bar.sync 0; @%p0 {copy} [%in+512], [tile], 512;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; cp.async.bulk.wait_group 0; bar.sync 0;
        ld.global.u32 %r3, [%d1+512];"""
    run_on_hopper(gpu, body, inputs=memory)
    assert struct.unpack(f"{count}{code}", memory[512:]) == tuple(map(rule, old, new))
