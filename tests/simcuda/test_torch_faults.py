"""Faults, assertions and refusals in PyTorch programs, each at its line of Python."""

import re

from children import place_of, simulate_script

# Each case runs in a fork, with a device of its own, since importing PyTorch takes seconds.
PREAMBLE = """
import os, traceback
import torch, triton, triton.language as tl

def say(*words):
    "Writes a line in one piece, since faults go to the same pipe."
    os.write(1, (" ".join(map(str, words)) + "\\n").encode())

def case(function):
    if os.fork() != 0:
        return os.wait()
    try:
        function()
        torch.cuda.synchronize()
        say(function.__name__, "gave no error")
    except Exception as error:
        where = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == __file__]
        say(function.__name__, "at", where[-1].line, "raised", str(error).splitlines()[0])
    os._exit(0)
"""


def assert_printed(done, *patterns):
    for pattern in patterns:
        assert re.search(pattern, done.stdout), f"{pattern} is not in\n{done.stdout}"


FAULTS = """
@triton.jit
def shift(x, y, reach):
    offsets = tl.arange(0, 64)
    tl.device_assert(reach >= 0, "reach is negative")  # asserts
    tl.store(y + offsets, tl.load(x + offsets + reach))  # accesses

@case
def overrun():
    shift[(1,)](torch.ones(64, device="cuda"), torch.ones(64, device="cuda"), 2, debug=True)

@case
def race_and_assertion():
    x, y = torch.ones(128, device="cuda"), torch.ones(64, device="cuda")
    shift[(2,)](x, x, 2, debug=True)
    shift[(1,)](x, y, -2, debug=True)

@triton.jit
def add_unless_first(total, is_started):
    offsets = tl.arange(0, 128)
    value = offsets.to(tl.float32)
    if tl.load(is_started) == 0:  # other warps read the flag late
        tl.store(is_started, 1)
    else:
        value += tl.load(total + offsets)  # reads the total
    tl.store(total + offsets, value)

@triton.jit
def double(x):
    tl.store(x + tl.arange(0, 8), 2 * tl.load(x + tl.arange(0, 8)))  # other warps drop their copies

@case
def races_within_a_block():
    add_unless_first[(1,)](torch.empty(128, device="cuda"), torch.zeros(1, device="cuda").int())
    double[(1,)](torch.ones(8, device="cuda"))

@case
def streams():
    x = torch.ones(8, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        x[:4].add_(1)  # writes aside
    x[4:].sum()  # reads the rest
    x.sum()  # reads too early
    x.index_select(0, torch.tensor([7], device="cuda"))  # picks from the rest
    y = torch.ones(8, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        y.index_select(0, torch.arange(1, device="cuda"))  # picks too early

@case
def stale_graph():
    x, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.add_(1)
    del x  # frees
    graph.replay()

@case
def bad_index():
    picked = torch.ones(3, device="cuda")[torch.tensor([3], device="cuda")]  # indexes
    picked.item()

@case
def bad_index_in_replay():
    x, index, graph = torch.ones(3, device="cuda"), torch.tensor([0], device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.index_select(0, index)
    index.fill_(-4)
    graph.replay()

@case
def waits_in_capture():
    x = torch.ones(3, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.nonzero()
"""


def test_faults_and_assertions_are_reported_at_their_lines():
    done = simulate_script(PREAMBLE + FAULTS)
    assert done.returncode == 1, done.stdout
    assert_printed(
        done,
        rf"out of bounds.* {place_of('# accesses')}",
        "overrun .* illegal memory access",
        rf"race.* {place_of('# accesses')}",
        rf"{place_of('# asserts')}.*reach is negative",
        "race_and_assertion .* device-side assert",
        rf"stream.* {place_of('# reads too early')}(.*\n)+.*{place_of('# writes aside')}",
        rf"use after free(.*\n)*.*{place_of('# frees')}",
        f"{place_of('# indexes')}: aten::index.Tensor: index 3 is out of bounds",
        r"bad_index at picked.item\(\) raised .* device-side assert",
        "bad_index_in_replay .* device-side assert",
        "waits_in_capture .* during capture",
    )
    assert_printed(done, rf"race on global memory at {place_of('# other warps read the flag late')}")
    assert place_of("# reads the total") not in done.stdout
    assert place_of("# other warps drop their copies") not in done.stdout
    assert place_of("# picks too early") in done.stdout
    assert place_of("# reads the rest") not in done.stdout
    assert place_of("# picks from the rest") not in done.stdout


REFUSALS = """
@triton.jit
def fence(x):
    asm: tl.constexpr = "tcgen05.fence::before_thread_sync; mov.b32 $0, 0;"
    tl.store(x, tl.inline_asm_elementwise(asm, "=r", [], tl.int32, False, 1))  # is for Blackwell

@case
def blackwell():
    fence[(1,)](torch.ones(1, device="cuda").int())

@case
def without_cpu_kernel():
    torch.batch_norm_stats(torch.ones(2, 2, device="cuda"), 1e-5)  # is only on CUDA

@case
def sparse():
    torch.ones(2, 2, device="cuda").to_sparse()  # is sparse

@case
def without_cpu_dtype():
    torch.fft.rfft(torch.ones(4, device="cuda").half())  # is only in float32

@case
def undefined():
    torch.ones(2, device="cuda").long() // 0  # divides

@case
def own_kernel():
    library = torch.library.Library("aten", "IMPL")
    library.impl("neg", lambda x: x + 41, "CUDA")
    say("the user's kernel gave", torch.ones(1, device="cuda").neg().item())
"""


def test_what_cannot_be_simulated_is_refused_by_name_and_line():
    done = simulate_script(PREAMBLE + REFUSALS)
    assert done.returncode == 2, done.stdout
    assert_printed(
        done,
        rf"cannot simulate.*{place_of('# is for Blackwell')}.* tcgen05.*Blackwell",
        rf"cannot simulate aten::batch_norm_stats.*{place_of('# is only on CUDA')}",
        rf"cannot simulate aten::_fft_r2c.*{place_of('# is only in float32')}",
        rf"cannot simulate aten::_to_sparse.*{place_of('# is sparse')}",
        rf"cannot simulate aten::floor_divide.*{place_of('# divides')}",
        "the user's kernel gave 42",
    )
