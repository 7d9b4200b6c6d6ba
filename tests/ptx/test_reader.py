"""What the virtual GPU refuses, and the limits of its reader. A refusal fails `crossref simulate`, so these
modules are run by a child under a `crossref simulate` of its own.
"""

import os
import subprocess
import sys
from ctypes import byref, c_void_p
from pathlib import Path

import pytest
from driver import HEADER, DriverError, Gpu


def kernel(body, before="", parameters=""):
    """`before` is on line 4, the kernel begins on line 5, and its body on line 6."""
    registers = ".reg .b32 %r<8>; .reg .b64 %d<2>; .reg .b16 %h; .reg .pred %p;"
    return f"{HEADER}{before}\n.visible .entry test({parameters}) {{ {registers}\n{body}\nret; }}\n"


def nested(depth, inside, opening="{", closing="}"):
    return opening * depth + inside + closing * depth


def recursion(depth, frame=16):
    before = f".func down(.reg .b32 n) {{ .reg .pred p; .local .b8 own[{frame}]; st.local.b8 [own], 0;"
    before += " sub.u32 n, n, 1; setp.ne.u32 p, n, 0; @p call down, (n); ret; }"
    return kernel(f"call down, ({depth});", before)


def local_memory(size):
    return kernel(f".local .b8 x[{size}]; st.local.b8 [x], 0;")


def registers(count):
    return kernel(f".reg .b64 x<{count}>;" + "".join(f"mov.b64 x{n}, 0;" for n in range(count)))


def loads(count):
    return kernel("ld.const.b8 %h, [x];" * count, ".const .b8 x;")


def print_with(format):
    before = ".extern .func (.param .b32 n) vprintf(.param .b64 a, .param .b64 b);"
    before += f".global .b8 text[] = {{{', '.join(map(str, format))}, 0}};"
    return kernel("mov.u64 %d0, text; call (%r0), vprintf, (%d0, %d0);", before)


FOUR, TWO = "{%r0, %r1, %r2, %r3}", "{%r4, %r5}"
MMA = "mma.sync.aligned.m16n8k32.row.col"
# Legal PTX for later work, with the reason that the message gives. It also names the instruction.
LACKING = {
    f"mma.sp.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {FOUR}, {TWO}, {TWO}, {FOUR}, %r6, 0;": "sparse",
    f"{MMA}.kind::f8f6f4.f32.e2m1.e2m1.f32 {FOUR}, {FOUR}, {TWO}, {FOUR};": "Blackwell",
    f"{MMA}.f32.e4m3.e4m3.f32 {FOUR}, {FOUR}, {TWO}, {FOUR};": "--arch sm_89",
    "tcgen05.fence::before_thread_sync ;": "Blackwell",
    "cvt.rn.f16x2.e2m1x2 %r0, %h;": "Blackwell",
    "stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r0], {%r1};": "--arch sm_90",
    "cp.async.bulk.commit_group ;": "--arch sm_90",
    f"tex.2d.v4.u32.s32 {FOUR}, [%d0, {TWO}];": "textures",
    "suld.b.1d.b32.trap {%r0}, [%d0, {%r1}];": "surfaces",
    "cvt.rn.satfinite.e4m3x2.f32 %h, %r0, %r1;": "--arch sm_89",
    "cvt.rn.f16x2.e5m2x2 %r0, %h;": "--arch sm_89",
}
ACCEPTED = {
    "byte_order_mark": "\ufeff" + kernel(""),
    "carriage_returns": kernel("// a\nmov.u32 %r0, 1;").replace("\n", "\r\n"),
    "comments": "/* é */" + kernel("mov/* ; */.u32 %r0, /* \n // */ 1; // trap; /*") + "// no line end",
    "debugging": kernel(".loc 1 2 3") + '.file 1 "a//b/*.cu"\n.section .debug_str { name: .b8 97, 0 }',
    "lacking_but_not_reached": kernel("setp.eq.u32 %p, 0, 1; @%p tcgen05.fence::before_thread_sync;"),
    "long_name": kernel(f".reg .b32 {'x' * 100_000}; mov.u32 {'x' * 100_000}, 1;"),
    "deepest_braces": kernel(nested(64, "mov.u32 %r0, 1;")),
    "deepest_operand": kernel(f"mov.u32 %r0, {nested(63, '1', '(', ')')};"),
    "largest_alignment": kernel("", ".global .align 65536 .b8 x;"),
    "largest_local_memory": local_memory(512 << 10),
    "deepest_call": recursion(1024),
    "many_registers": registers(65_000),
    "most_loads": loads(65_536),
}
# The module, the line, and a part of the message.
REFUSED = {
    f"lacking_{number}": (kernel(text), 6, f"the instruction {text.split()[0]} cannot be simulated", reason)
    for number, (text, reason) in enumerate(LACKING.items())
} | {
    "malloc": (
        kernel("call (%d0), malloc, (%d1);", ".extern .func (.param .b64 p) malloc(.param .b64 n);"),
        6,
        "malloc",
    ),
    "unknown_opcode": (kernel("frob.u32 %r0;"), 6, "frob.u32"),
    "unknown_modifier": (kernel("max.frob.f32 %r0, %r1, %r2;"), 6, "max.frob.f32"),
    "extra_operand": (kernel("max.f32 %r0, %r1, %r2, %r3;"), 6, "max.f32"),
    "missing_operand": (kernel("add.u32 %r0, %r1;"), 6, "too few operands"),
    "unknown_register": (kernel("mov.u32 %r8, 0;"), 6, "no register %r8"),
    "unknown_label": (kernel("bra nowhere;"), 6, "no label nowhere"),
    "range_in_memory": (kernel(".local .b32 x<2>; st.local.b32 [x1], 0;"), 6, "only registers"),
    "label_twice": (kernel("again:\nagain:\n\n"), 7, "defined twice"),
    "function_twice": (kernel("", ".func test() { ret; }"), 5, "defined twice"),
    "no_version": (kernel("").replace(".version 8.3", ""), 2, "'.version'"),
    "narrow_addresses": (kernel("").replace("size 64", "size 32"), 3, "64 bits"),
    "no_semicolon": (kernel("mov.u32 %r0, 1"), 7, "expected ';'"),
    "line_after_comments": ("\ufeff" + kernel("/*\n*/ // a\n#").replace("\n", "\r\n"), 8, "found '#'"),
    "open_comment": (kernel("/*"), 6, "no end"),
    "open_string": (kernel("", '.file 1 "a\\'), 4, "no end"),
    "cut_short": (kernel("")[:-2], 7, "the text ends"),
    "huge_number": (kernel(f"mov.u64 %d0, {2**64};"), 6, "at most 64 bits"),
    "division_by_zero": (kernel("mov.u32 %r0, 1 / 0;"), 6, "'/' has no value"),
    "long_initializer": (kernel("", ".global .b8 x[1] = {1, 2};"), 4, "longer than its variable"),
    "unknown_initializer": (kernel("", ".global .u64 x = y;"), 4, "names y"),
    "braces_too_deep": (kernel(nested(65, "")), 6, "more than 64 deep"),
    "operand_too_deep": (kernel(f"mov.u32 %r0, {nested(64, '1', '(', ')')};"), 6, "more than 64 deep"),
    "operators_too_deep": (kernel(f"mov.u32 %r0, {'-' * 100_000}1;"), 6, "more than 64 deep"),
    "variable_too_large": (kernel("", ".global .b16 x[65536][32769];"), 4, "at most 4 GiB"),
    "alignment_too_large": (kernel("", ".global .align 131072 .b8 x;"), 4, "at most 65536"),
    "parameters_too_large": (kernel("", parameters=".param .b8 x[32765]"), 5, "at most 32764 bytes"),
    "local_memory_too_large": (local_memory((512 << 10) + 1), 6, "at most 512 KiB"),
    "shared_variable_too_large": (
        kernel(".shared .b8 x[262145]; st.shared.b8 [x], 0;"),
        6,
        "at most 256 KiB",
    ),
    "calls_too_deep": (recursion(1025), 4, "more than 1024 deep"),
    "stack_too_large": (recursion(18, 1024), 4, "16 KiB of stack"),
    "too_many_registers": (registers(65_537), 6, "at most 16 MiB"),
    "too_many_loads": (loads(65_537), 6, "at most 65536 memory instructions"),
    "printf_too_wide": (print_with(b"%10000d"), 6, "at most 9999"),
}


def run_all():
    """The child. It prints each module's name, and whether it ran."""
    gpu = Gpu()
    for path in sorted(Path().glob("*.ptx")):
        module = c_void_p()
        try:
            gpu.call("cuModuleLoad", byref(module), bytes(path))
            gpu.launch(module, block=(64 if path.stem == "partial_barrier" else 1, 1, 1))
            print(path.stem, "ran")
        except DriverError:
            print(path.stem, "failed")
    try:
        gpu.load(kernel("").ljust((256 << 20) + 1))
    except DriverError:
        print("too_long failed")


@pytest.fixture(scope="module")
def child(gpu, tmp_path_factory):
    if not gpu.is_virtual:
        pytest.skip("this is about the virtual GPU")
    folder = tmp_path_factory.mktemp("modules")
    for name, text in (ACCEPTED | {name: case[0] for name, case in REFUSED.items()}).items():
        (folder / f"{name}.ptx").write_bytes(text.encode())
    command = [os.environ.get("CROSSREF", "crossref"), "simulate", "--", sys.executable, "-B", __file__]
    packages = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = os.environ | {"PYTHONPATH": packages}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300, check=False
    )


def test_a_refusal_gives_exit_status_2(child):
    assert child.returncode == 2, child.stderr


@pytest.mark.parametrize("name", ACCEPTED)
def test_accepted(child, name):
    assert f"{name} ran" in child.stdout.splitlines(), child.stderr


@pytest.mark.parametrize("name", REFUSED)
def test_refused_by_name_and_line(child, name):
    _, line, *parts = REFUSED[name]
    assert f"{name} failed" in child.stdout.splitlines()
    (message,) = (one for one in child.stderr.splitlines() if f" {name}.ptx:" in one)
    assert all(part in message for part in (f"{name}.ptx:{line}: ", *parts)), message


def test_a_text_that_is_too_long_is_refused(child):
    assert "too_long failed" in child.stdout and "at most 256 MiB of text" in child.stderr


if __name__ == "__main__":
    run_all()
