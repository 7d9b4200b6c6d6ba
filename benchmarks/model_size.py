"""Measures time and peak memory on a language model of a given size, with 16 tokens. It needs transformers.

export PYTHONPATH=build/python
python benchmarks/model_size.py build/bin/crossref --model HuggingFaceTB/SmolLM2-135M-Instruct
python benchmarks/model_size.py build/bin/crossref --model 1.35B --dtype bfloat16

A size stands for a Llama with random weights, and downloads nothing.
"""

import argparse
import contextlib
import copy
import importlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

TOKENS = 16
FIELDS = (
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
    "tie_word_embeddings",
)
SIZES = {
    "135M": (30, 576, 1536, 9, 3, 49152, True),
    "1.35B": (24, 2048, 5504, 16, 16, 32000, False),
    # Two of the 32 layers, with the embedding and the head, need as much working memory as the whole.
    "7B-slice": (2, 4096, 11008, 32, 32, 32000, False),
    "7B": (32, 4096, 11008, 32, 32, 32000, False),
}


def load(name: str, dtype: str) -> tuple[Any, Any]:
    """Gives the model and its tokens. PyTorch is imported late, so that the measuring process lacks it."""
    import torch

    transformers = importlib.import_module("transformers")
    torch.manual_seed(0)
    if name in SIZES:
        config = transformers.LlamaConfig(**dict(zip(FIELDS, SIZES[name])))
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=getattr(torch, dtype))
    return model.eval(), torch.randint(model.config.vocab_size, (1, TOKENS))


def export(name: str, dtype: str, path: str) -> None:
    import torch

    model, tokens = load(name, dtype)
    torch.export.save(torch.export.export(model, (tokens,), {"use_cache": False}), path)


def resident(field: str) -> int:
    """In MiB."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) >> 10


def compare(name: str, dtype: str) -> None:
    """Compares eager attention with sdpa, in this process. The two models share their weights."""
    import torch_crossref

    old, tokens = load(name, dtype)
    new = copy.deepcopy(old, {id(weight): weight for weight in old.parameters()})
    old.set_attn_implementation("eager")
    # It brings in the weights, which may be mapped from a file.
    old.requires_grad_(False)(tokens)
    Path("/proc/self/clear_refs").write_text("5")
    start, cpu, before = time.monotonic(), time.process_time(), resident("VmRSS")
    report = torch_crossref.compare(old, new, tokens)
    if not report.passed:
        raise SystemExit(report)
    wall, cpu, peak = time.monotonic() - start, time.process_time() - cpu, resident("VmHWM") - before
    print(f"compare  {wall:6.1f} s {cpu:6.1f} CPU-seconds {peak:6} MiB beyond the loaded models")


def memory_of_tree(process: int) -> int:
    """In KiB, with its descendants. A page that several of them share counts once."""
    total = 0
    with contextlib.suppress(OSError):
        lines = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
        total = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(memory_of_tree(int(child)) for child in children.read_text().split())
    return total


def measure(label: str, command: list[str]) -> None:
    start, before, peak = time.monotonic(), os.times(), 0
    with tempfile.TemporaryFile("w+") as output, subprocess.Popen(command, stdout=output) as process:
        while process.poll() is None:
            peak = max(peak, memory_of_tree(process.pid))
            time.sleep(0.05)
        if process.returncode != 0:
            output.seek(0)
            raise SystemExit(output.read())
    wall, after = time.monotonic() - start, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"{label:8} {wall:6.1f} s {cpu:6.1f} CPU-seconds {peak / 1024:6.0f} MiB in all its processes")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures time and memory against the size of a model.")
    parser.add_argument("crossref")
    parser.add_argument("--model", default="135M", help=f"{', '.join(SIZES)} or a pretrained model's name")
    parser.add_argument("--dtype", default="float32", choices=("float32", "bfloat16", "float16"))
    parser.add_argument("--export", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.export:
        export(options.model, options.dtype, options.export)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.pt2"
        subprocess.run([sys.executable, *sys.argv, "--export", path], check=True)
        print(f"{options.model} in {options.dtype}: {path.stat().st_size >> 20} MiB on disk")
        for command in ("model", "bisect"):
            measure(command, [options.crossref, command, str(path), "--failures", folder])
    compare(options.model, options.dtype)


if __name__ == "__main__":
    main()
