"""Runs a kernel's body, written by hand, and collects what each thread shows."""

import math
import re
from array import array

from driver import HEADER
from forms import store

NOT_SHOWN = 0xEEEE


def module(body, before="", parameters="", threads=32, head=HEADER, attributes=""):
    """`SHOW x;` shows 32 bits, and `SHOW1`, `SHOW16` and `SHOW64` show other widths, each in its own column.

    %t is the thread's number in the grid, and %in the generic address of the input. %r0 to %r9 have 32 bits,
    %d0 to %d9 have 64, %h0 to %h9 have 16, and %p0 to %p9 are predicates.
    """
    columns = iter(range(10**6))
    body = re.sub(
        r"SHOW(\d*) ([^;]+);",
        lambda match: store(match[2], int(match[1] or 32), f"[%out+{8 * threads * next(columns)}]"),
        body,
    )
    axes = ("%ctaid.y", "%nctaid.y"), ("%ctaid.x", "%nctaid.x"), *((f"%tid.{a}", f"%ntid.{a}") for a in "zyx")
    number = "".join(
        f"mov.u32 %r0, {at}; mov.u32 %r1, {of}; mad.lo.u32 %t, %t, %r1, %r0;\n" for at, of in axes
    )
    return f"""{head}{before}
.visible .entry test(.param .u64 inputs, .param .u64 outputs{parameters}) {attributes} {{
.reg .b64 %in, %out, %d<10>; .reg .b32 %word, %t, %r<10>; .reg .b16 %h<10>; .reg .pred %p<10>;
mov.u32 %t, %ctaid.z;
{number}ld.param.u64 %in, [inputs]; ld.param.u64 %out, [outputs];
cvta.to.global.u64 %out, %out; mad.wide.u32 %out, %t, 8, %out;
{body}
ret;
}}
"""


def run(gpu, body, before="", inputs=None, parameters="", arguments=(), head=HEADER, attributes="", **shape):
    """The columns. A thread that does not reach a SHOW has NOT_SHOWN there."""
    threads = math.prod(shape.get("grid", [1])) * math.prod(shape.get("block", [32]))
    outputs = array("Q", [NOT_SHOWN]) * (threads * max(1, body.count("SHOW")))
    inputs = array("Q", [0]) if inputs is None else inputs
    gpu.run(module(body, before, parameters, threads, head, attributes), inputs, outputs, *arguments, **shape)
    return [outputs[start : start + threads].tolist() for start in range(0, len(outputs), threads)]


def each(rule, threads=32):
    return [int(rule(thread)) for thread in range(threads)]


def assert_columns(got, expected):
    """`expected` has a label and a column for each SHOW."""
    pairs = zip(got, expected, strict=True)
    wrong = [
        f"{label}:\n  is        {one}\n  should be {column}"
        for one, (label, column) in pairs
        if one != column
    ]
    assert not wrong, f"{len(wrong)} of {len(got)} columns are wrong:\n" + "\n".join(wrong[:10])
