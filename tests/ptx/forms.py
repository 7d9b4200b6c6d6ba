"""Runs instruction forms on many operands, one row of operands for each thread, and judges the results.

A form runs in three ways: plainly, under a guard that half the threads fail and with its result in the
register of a source, and with constants for sources.
"""

import itertools
import random
import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from driver import header
from values import Allowed, accepts, show

SOURCES, RESULTS = "abce", "dfgh"
UNTOUCHED = 0x5A5A5A5A5A5A5A5B


@dataclass
class Form:
    """`text` reads a, b, c and e, whose domains are `sources`, and writes d, f, g and h, of `results` bits.

    `oracle` takes the sources' bits. It gives an integer, which is cut to the result's width, or an
    Allowed, or a tuple of those. %scratch is the address of 8 bytes of the thread's own.
    `relate` turns a random row into one whose operands make a hard case.
    """

    text: str
    results: int | tuple
    sources: tuple
    oracle: Callable
    relate: Callable | None = None
    takes_constants: bool = True
    is_approximate: bool = False

    def __post_init__(self):
        self.results = self.results if isinstance(self.results, tuple) else (self.results,)
        self.sources = tuple(self.sources)


def suffix(*modifiers):
    return "".join(f".{modifier}" for modifier in modifiers if modifier)


@cache
def rows_for(sources, count, relate):
    generator = random.Random(f"{[source.bits for source in sources]} {count}")
    rows = list(itertools.product(*(source.edges for source in sources)))
    rows = generator.sample(rows, min(len(rows), count * 3 // 4 if len(rows) < count else count // 2))
    while len(rows) < count:
        row = [source.draw(generator) for source in sources]
        if relate and len(rows) % 2:
            row = relate(generator, *row)
        elif len(rows) % 8 == 0 and len(row) > 1 and sources[0] is sources[1]:
            row[1] = row[0]
        rows.append(tuple(row))
    generator.shuffle(rows)
    return rows


@cache
def guards(count):
    """The first warp is wholly off, if there are several."""
    generator = random.Random(count)
    return tuple(generator.getrandbits(1) if thread >= 32 or count <= 64 else 0 for thread in range(count))


def declare(name, bits):
    return f".reg .{'pred' if bits == 1 else f'b{bits}'} {name};"


def load(name, bits, address):
    if bits == 1:
        return f"ld.global.u32 %word, {address}; setp.ne.u32 {name}, %word, 0;"
    return f"ld.global.b{bits} {name}, {address};"


def store(name, bits, address):
    if bits == 1:
        return f"selp.u32 %word, 1, 0, {name}; st.global.u32 {address}, %word;"
    return f"st.global.b{bits} {address}, {name};"


def renamed(text, names):
    return re.sub(r"(?<![\w.%])[a-h]\b", lambda match: names.get(match[0], match[0]), text)


class Kernel:
    """Its inputs and outputs are columns of 64 bits for each thread."""

    def __init__(self, count):
        self.count, self.lines, self.inputs, self.columns, self.checks = count, [], array("Q"), {}, []

    def column(self, values):
        if values not in self.columns:
            self.columns[values] = f"[%in+{8 * len(self.inputs)}]"
            self.inputs.extend(values)
        return self.columns[values]

    def emit(self, form, text, rows, expected):
        self.lines.append(text + ";")
        for name, bits, column in zip(RESULTS, form.results, expected):
            self.lines.append(store(name, bits, f"[%out+{8 * self.count * len(self.checks)}]"))
            self.checks.append((form, f"{text}: {name}", rows, column))

    def add(self, form, number):
        rows = rows_for(form.sources, self.count, form.relate)
        answers = [form.oracle(*row) for row in rows]
        columns = zip(*answers) if len(form.results) > 1 else [answers]
        expected = [
            [value if isinstance(value, Allowed) else value % 2**bits for value in column]
            for bits, column in zip(form.results, columns, strict=True)
        ]
        self.lines += ["{", *map(declare, RESULTS, form.results)]
        for name, source, values in zip(SOURCES, form.sources, zip(*rows)):
            self.lines += [declare(name, source.bits), load(name, source.bits, self.column(values))]
        self.emit(form, form.text, rows, expected)
        if form.takes_constants and any(source.prefix for source in form.sources):
            index = number * 7 % self.count
            row = zip(SOURCES, form.sources, rows[index])
            text = renamed(form.text, {name: of.literal(value) for name, of, value in row if of.prefix})
            self.add_constant(form, text, rows, expected, index)
        if ";" not in form.text:
            self.add_guarded(form, rows, expected, number)
        self.lines.append("}")

    def add_constant(self, form, text, rows, expected, index):
        for name, source, value in zip(SOURCES, form.sources, rows[index]):
            if not source.prefix:
                self.lines.append(load(name, source.bits, self.column((value,) * self.count)))
        self.emit(form, text, [rows[index]] * self.count, [[one[index]] * self.count for one in expected])
        for name, source, values in zip(SOURCES, form.sources, zip(*rows)):
            if not source.prefix:
                self.lines.append(load(name, source.bits, self.column(values)))

    def add_guarded(self, form, rows, expected, number):
        alike = [index for index, source in enumerate(form.sources) if source.bits == form.results[0]]
        before = [(UNTOUCHED % 2**bits,) * self.count for bits in form.results]
        names = {}
        if alike:
            index = alike[number % len(alike)]
            names[SOURCES[index]], before[0] = "d", tuple(row[index] for row in rows)
        self.lines += map(load, RESULTS, form.results, map(self.column, before))
        enabled = guards(self.count)
        merged = [
            [n if on else o for n, o, on in zip(new, old, enabled)] for new, old in zip(expected, before)
        ]
        self.emit(form, "@%guard " + renamed(form.text, names), rows, merged)

    def text(self, architecture):
        guard = load("%guard", 1, self.column(guards(self.count)))
        body = "\n".join(self.lines)
        return f"""{header(architecture)}.visible .entry test(.param .u64 inputs, .param .u64 outputs) {{
.reg .b64 %in, %out, %scratch; .reg .b32 %word, %lane; .reg .pred %guard;
ld.param.u64 %in, [inputs]; ld.param.u64 %out, [outputs];
cvta.to.global.u64 %in, %in; cvta.to.global.u64 %out, %out;
mov.u32 %word, %ctaid.x; mov.u32 %lane, %tid.x; mad.lo.u32 %word, %word, 32, %lane;
mad.wide.u32 %in, %word, 8, %in; mad.wide.u32 %out, %word, 8, %out;
add.u64 %scratch, %out, {8 * self.count * len(self.checks)};
{guard}
{body}
ret;
}}
"""


def mismatches(gpu, forms, count, architecture):
    kernel = Kernel(count)
    for number, form in enumerate(forms):
        kernel.add(form, number)
    assert kernel.checks
    outputs = array("Q", bytes(8 * count * (len(kernel.checks) + 1)))
    gpu.run(kernel.text(architecture), kernel.inputs, outputs, grid=(count // 32, 1, 1))
    for number, (form, label, rows, expected) in enumerate(kernel.checks):
        got = outputs[number * count : (number + 1) * count].tolist()
        if got != expected and (wrong := [i for i in range(count) if not accepts(expected[i], got[i])]):
            first = wrong[0]
            yield (
                f"{label} is {got[first]:#x}, and should be {show(expected[first])}, for"
                f" {', '.join(map(hex, rows[first]))} ({len(wrong)} of {count} rows are wrong)"
            )
        # Kernels that rely on more than the bound must fail on the virtual GPU. A card may be exact.
        if gpu.is_virtual and form.is_approximate and label == f"{form.text}: d":
            if all(getattr(one, "nearest", None) in (None, bits) for one, bits in zip(expected, got)):
                yield f"{label} is always correctly rounded"


def check(gpu, forms, count, architecture=80):
    """`count`, the number of rows, is a multiple of 32."""
    gpu.require(architecture)
    found = list(mismatches(gpu, forms, count, architecture))
    assert not found, f"{len(found)} mismatches:\n" + "\n".join(found[:40])
