"""The peer of `crossref replay`: the least that a test in Python does, on inputs that are made beforehand.

    python benchmarks/python_loop.py CASES.jsonl

It prints the seconds that the loop took, and the number of cases that failed.
"""

import json
import sys
import time
from typing import Any, NamedTuple

import torch


class Call(NamedTuple):
    op: Any
    reference: Any
    args: dict[str, Any]


def find_op(name: str) -> Any:
    packet, _, overload = name.removeprefix("aten::").partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def make_argument(name: str, value: Any) -> Any:
    if name == "dtype" and value is not None:
        return getattr(torch, value)
    if not isinstance(value, dict):
        return value
    dtype = getattr(torch, value["dtype"])
    listed = value.get("values")
    values = torch.tensor(listed).reshape(value["sizes"]) if listed else torch.randn(value["sizes"])
    return torch.empty_strided(value["sizes"], value["strides"], dtype=dtype).copy_(values)


def make_call(line: str) -> Call:
    case = json.loads(line)
    args = {name: make_argument(name, value) for name, value in case["args"].items()}
    return Call(find_op(case["op"]), find_op(case.get("like", case["op"])), args)


def run(op: Any, args: dict[str, Any], target: Any = None) -> torch.Tensor:
    if target is not None:
        args = {name: arg.to(target) if torch.is_tensor(arg) else arg for name, arg in args.items()}
    result = op(**args)
    return result[0] if isinstance(result, tuple) else result


def passes(call: Call) -> bool:
    got = run(call.op, call.args)
    meta = run(call.op, call.args, "meta")
    want = run(call.reference, call.args, torch.float64).to(got.dtype)
    try:
        # The tolerance is loose, so that the loop spends no time on messages for right results.
        torch.testing.assert_close(got, want, rtol=0.05, atol=0.05)
    except AssertionError:
        return False
    return bool(got.shape == meta.shape)


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with open(sys.argv[1]) as file:
        calls = [make_call(line) for line in file]
    # PyTorch sets much up during the first call of each op.
    for call in {call.op: call for call in calls}.values():
        passes(call)
    start = time.perf_counter()
    failures = sum(not passes(call) for call in calls)
    print(time.perf_counter() - start, failures)


if __name__ == "__main__":
    main()
