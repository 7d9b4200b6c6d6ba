"""The peer of `crossref replay`: the least that a test in Python does. It prints its seconds."""

import json
import sys
import time
from typing import Any

import torch


def main() -> None:
    torch.set_num_threads(1)
    with open(sys.argv[1]) as file:
        lines = file.readlines()
    check(lines[0])
    start = time.perf_counter()
    for line in lines:
        check(line)
    print(time.perf_counter() - start)


def check(line: str) -> None:
    case = json.loads(line)
    name, _, overload = case["op"].removeprefix("aten::").partition(".")
    op = getattr(getattr(torch.ops.aten, name), overload or "default")
    args = [torch.randn(arg["sizes"]) if isinstance(arg, dict) else arg for arg in case["args"].values()]

    def on(target: Any) -> Any:
        return op(*(arg.to(target) if torch.is_tensor(arg) else arg for arg in args))

    got = op(*args)
    meta = on("meta")
    assert (got.shape, got.stride()) == (meta.shape, meta.stride())
    torch.testing.assert_close(got, on(torch.float64).float())


if __name__ == "__main__":
    main()
