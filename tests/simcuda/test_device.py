"""What the virtual GPU's runtime finds in a PyTorch program, and at which Python lines."""

import re

from children import place_of, simulate_script

SCRIPT = """
import os
import torch

def streams(waits):
    x, y = torch.zeros(64, device="cuda"), torch.empty(64, device="cuda")
    side = torch.cuda.Stream()
    x.add_(1)  # produce
    if waits:
        side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        y.copy_(x)  # consume
    torch.cuda.synchronize()

def download(waits):
    host = torch.ones(3, device="cuda").to("cpu", non_blocking=True)  # copy it
    if waits:
        torch.cuda.current_stream().synchronize()
    assert host.sum() == 3  # read it

def replay(keeps):
    x = torch.ones(8, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = (x + 1) * 2
    if not keeps:
        del x  # free the input
    graph.replay()
    assert y.sum().item() == 32

for program in (streams, download, replay):
    program(True)
assert torch.ones(4, device="cuda:1").to("cuda:0").sum().item() == 4

inherited = torch.ones(1, device="cuda")
if os.fork() == 0:
    del inherited
    try:
        torch.ones(1, device="cuda")
    except RuntimeError:
        os._exit(7)
assert os.waitstatus_to_exitcode(os.wait()[1]) == 7

print("the sound ones are done", flush=True)
streams(False)
download(False)
try:
    replay(False)
except RuntimeError as error:
    print(f"raised: {error}")
"""


def test_faults_between_streams_the_host_and_graphs_have_python_lines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    finished = simulate_script(SCRIPT)
    assert finished.returncode == 1, finished.stdout
    sound, faulty = finished.stdout.split("the sound ones are done\n")
    assert "crossref" not in sound
    for expected in (
        f"stream race at {place_of('# consume')} and {place_of('# produce')}",
        f"stream race at {place_of('# read it')}: the host reads .*\n.* at {place_of('# copy it')}",
        f"use after free .* freed at {place_of('# free the input')}",
        "raised: CUDA error: an illegal memory access was encountered",
        "crossref: 3 GPU faults",
    ):
        assert re.search(expected, faulty), faulty
