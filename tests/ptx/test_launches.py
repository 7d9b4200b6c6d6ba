"""What each architecture allows of a launch, and the order of dependent launches."""

import functools
from ctypes import byref, c_int, c_size_t, c_void_p

import pytest
from driver import DriverError, header
from launches import config, download, faults, kernel_of, launch, upload

pytestmark = pytest.mark.each_architecture

MOST_DYNAMIC_SHARED, LARGE_CLUSTERS = 8, 14


@functools.cache
def kernel(gpu, body="", directives="", architecture=90):
    """%x and %y are the thread's own words of two buffers, and %other is another warp's word of the first.

    Each line of the body is that line of the file body.cu.
    """
    lines = "".join(f".loc 1 {number} 0\n{line}\n" for number, line in enumerate(body.splitlines(), 1))
    return kernel_of(
        gpu,
        f"""{header(architecture)}.file 1 "body.cu"
.visible .entry test(.param .u64 x, .param .u64 y) {directives} {{
.reg .b64 %x, %y, %other, %flag; .reg .b32 %t, %v; .reg .pred %warp0, %p; .shared .align 16 .b64 s[2];
mov.u32 %t, %tid.x; setp.lt.u32 %warp0, %t, 32; ld.param.u64 %x, [x]; ld.param.u64 %y, [y];
add.u64 %flag, %y, 256; xor.b32 %v, %t, 32; mad.wide.u32 %other, %v, 4, %x;
mad.wide.u32 %x, %t, 4, %x; mad.wide.u32 %y, %t, 4, %y;
{lines}ret; }}""",
    )


def start(gpu, function, **shape):
    launch(gpu, function, c_void_p(), c_void_p(), **shape)
    gpu.call("cuCtxSynchronize")


def answer(gpu, question, *arguments):
    value = c_int()
    gpu.call(question, byref(value), *arguments)
    return value.value


def test_shared_memory_and_occupancy_are_the_cards(gpu):
    kib, blocks, threads = {80: (163, 32, 2048), 89: (99, 24, 1536), 90: (227, 32, 2048)}[gpu.architecture]
    function = kernel(gpu, architecture=80)
    assert answer(gpu, "cuDeviceGetAttribute", 97, 0) == kib << 10
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        gpu.call("cuFuncSetAttribute", function, MOST_DYNAMIC_SHARED, (kib << 10) + 1)
    gpu.call("cuFuncSetAttribute", function, MOST_DYNAMIC_SHARED, kib << 10)
    start(gpu, function, shared=kib << 10)
    assert [
        answer(gpu, "cuOccupancyMaxActiveBlocksPerMultiprocessor", function, size, c_size_t(shared))
        for size, shared in ((32, 0), (512, 0), (32, kib << 10))
    ] == [blocks, threads // 512, 1]


def test_what_needs_a_later_card_names_it(gpu):
    with faults(gpu) as found, pytest.raises(DriverError):
        gpu.call("cuModuleLoadData", byref(c_void_p()), b".version 8.7\n.target sm_100a\n")
    assert "PTX for sm_100a" in found[0] and "Blackwell" in found[0]
    if gpu.architecture == 90:
        return
    for attempt in (
        lambda: kernel(gpu),
        lambda: start(gpu, kernel(gpu, architecture=80), grid=(2, 1, 1), cluster=(2, 1, 1)),
        lambda: gpu.call("cuTensorMapReplaceAddress", None, None),
    ):
        with faults(gpu) as found, pytest.raises(DriverError):
            attempt()
        assert "It needs --arch sm_90" in found[0]


def test_an_attribute_of_later_cards_cannot_be_set(gpu):
    """Triton asks for more than 48 KiB of shared memory only if this fails."""
    shared_memory_mode, oversized = 17, 3
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        gpu.call("cuFuncSetAttribute", kernel(gpu, architecture=80), shared_memory_mode, oversized)


REQUIRED = ".explicitcluster .reqnctapercluster 2, 3"
SHOW_CLUSTER = "mov.u32 %v, %cluster_nctarank; red.global.max.u32 [%x], %v;"


@pytest.mark.parametrize(
    ("directives", "cluster", "blocks"),
    [("", None, 1), ("", (2, 2, 2), 8), (REQUIRED, None, 6), (REQUIRED, (2, 3, 1), 6)],
)
def test_the_cluster_is_the_launchs_or_the_kernels(gpu, directives, cluster, blocks):
    gpu.require(90)
    x = upload(gpu, bytes(128))
    launch(gpu, kernel(gpu, SHOW_CLUSTER, directives), x, x, grid=(4, 6, 2), cluster=cluster)
    assert download(gpu, x, 1)[0] == blocks


@pytest.mark.parametrize(
    ("directives", "cluster", "reason"),
    [
        ("", (3, 1, 1), "must divide the grid"),
        ("", (1, 4, 1), "must divide the grid"),
        ("", (2, 0, 1), "no size of 0"),
        ("", (4, 2, 2), "may have 8 blocks, or 16 with"),
        (REQUIRED, (2, 1, 1), "must be (2,3,1)"),
        (".explicitcluster", None, "must give their size"),
        (".maxclusterrank 2", (4, 1, 1), "may have 2 blocks"),
    ],
)
def test_an_illegal_cluster_is_a_fault(gpu, directives, cluster, reason):
    gpu.require(90)
    with faults(gpu) as found, pytest.raises(DriverError, match="INVALID_CLUSTER_SIZE"):
        start(gpu, kernel(gpu, "", directives), grid=(4, 6, 2), cluster=cluster)
    assert len(found) == 1 and found[0].startswith("launch") and reason in found[0]


def test_a_function_may_allow_clusters_of_16(gpu):
    gpu.require(90)
    function, shape = (
        kernel(gpu, "mov.u32 %v, 16;"),
        {"grid": (32, 1, 1), "threads": 1024, "shared": 120 << 10},
    )
    gpu.call("cuFuncSetAttribute", function, MOST_DYNAMIC_SHARED, 120 << 10)
    assert answer(gpu, "cuOccupancyMaxPotentialClusterSize", function, byref(config(**shape))) == 8
    gpu.call("cuFuncSetAttribute", function, LARGE_CLUSTERS, 1)
    assert answer(gpu, "cuOccupancyMaxPotentialClusterSize", function, byref(config(**shape))) == 16
    start(gpu, function, grid=(16, 1, 1), cluster=(16, 1, 1))
    pairs = answer(gpu, "cuOccupancyMaxActiveClusters", function, byref(config(**shape, cluster=(2, 1, 1))))
    assert pairs == answer(gpu, "cuDeviceGetAttribute", 16, 0) // 2
    with faults(gpu), pytest.raises(DriverError, match="INVALID_CLUSTER_SIZE"):
        start(gpu, function, grid=(17, 1, 1), cluster=(17, 1, 1))


STEPS = {
    "wait": "griddepcontrol.wait;",
    "warp0-waits": "@%warp0 griddepcontrol.wait;",
    "trigger": "griddepcontrol.launch_dependents;",
    "read": "ld.global.u32 %v, [%other];",
    "write": "st.global.u32 [%x], %t;",
    "write-y": "st.global.u32 [%y], %t;",
    "add": "red.global.add.u32 [%x], 1;",
    "copy": "setp.eq.u32 %p, %t, 0; @%p cp.async.cg.shared.global [s], [%x], 16; cp.async.wait_all;",
    "barrier": "bar.sync 0;",
    "handover": "@%warp0 bar.arrive 1, 64; @!%warp0 bar.sync 1, 64;",
    "fence": "fence.acq_rel.gpu;",
    "signal": "red.release.gpu.global.add.u32 [%flag], 1;",
    "poll": "POLL: ld.acquire.gpu.global.u32 %v, [%flag]; setp.lt.u32 %p, %v, 64; @%p bra POLL;",
}


def faults_of_chain(gpu, chain, captured=False):
    """Kernels are separated by `>` if the next is a dependent launch, and otherwise by `|`."""
    gpu.require(90)
    x, y, stream, graph = upload(gpu, bytes(256)), upload(gpu, bytes(260)), c_void_p(), c_void_p()
    gpu.call("cuStreamCreate", byref(stream), 0)
    with faults(gpu) as found:
        if captured:
            gpu.call("cuStreamBeginCapture_v2", stream, 2)
        for group in chain.split("|"):
            for number, steps in enumerate(group.split(">")):
                if steps.strip() == "memset":
                    gpu.call("cuMemsetD8Async", y, 0, c_size_t(4), stream)
                elif steps.strip() == "synchronize":
                    gpu.call("cuStreamSynchronize", stream)
                else:
                    function = kernel(gpu, "\n".join(STEPS[each] for each in steps.split()))
                    launch(gpu, function, x, y, threads=64, stream=stream, dependent=number > 0)
        if captured:
            gpu.call("cuStreamEndCapture", stream, byref(graph))
            gpu.call("cuGraphInstantiateWithFlags", byref(graph), graph, c_size_t(0))
            gpu.call("cuGraphLaunch", graph, stream)
            gpu.call("cuGraphLaunch", graph, stream)
        gpu.call("cuCtxSynchronize")
    return found


@pytest.mark.parametrize(
    ("faulty", "lines", "sound"),
    [
        ("trigger write > read", (1, 2), "trigger write > wait read"),
        ("trigger write > read wait", (1, 2), "trigger write | read wait"),
        ("trigger write > write", (1, 2), "trigger write > write-y"),
        ("trigger write > copy", (1, 2), "trigger write > wait copy"),
        ("trigger write > add", (1, 2), "trigger add > add"),
        ("trigger read > write", (1, 2), "read trigger > write"),
        ("trigger read > add", (1, 2), "trigger read > read"),
        ("write > read", (1, 1), "read > write"),
        ("write trigger > read", (1, 1), "write fence barrier trigger > read"),
        ("fence trigger write > read", (1, 3), "fence trigger write > memset > read"),
        ("trigger write > warp0-waits read", (2, 2), "trigger write > warp0-waits barrier read"),
        ("trigger write > handover warp0-waits read", (3, 2), "trigger write > warp0-waits handover read"),
        ("trigger write signal > read poll", (1, 2), "trigger write signal > poll read"),
        ("trigger write > trigger wait > read", (1, 2), "trigger write > wait trigger > read"),
        ("trigger write > write-y > read", (1, 2), "trigger write > wait > read"),
        ("trigger write > trigger > read wait", (1, 2), "trigger write > trigger > wait read"),
    ],
)
@pytest.mark.parametrize("captured", [False, True])
def test_a_dependent_launch_must_wait_for_what_it_uses(gpu, faulty, lines, sound, captured):
    assert faults_of_chain(gpu, sound, captured) == []
    (message,) = set(faults_of_chain(gpu, faulty, captured))
    assert message.startswith(f"async: missing griddepcontrol.wait at body.cu:{lines[0]},")
    assert f" it at body.cu:{lines[1]}," in message


def test_a_dependent_launch_comes_after_what_the_host_has_waited_for(gpu):
    assert faults_of_chain(gpu, "trigger write > synchronize > read") == []
