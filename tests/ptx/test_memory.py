"""Loads, stores and addresses in each state space, and variables' initializers."""

import random
import struct
from array import array
from itertools import product

import pytest
from forms import suffix
from programs import assert_columns, each, run
from values import Int

DATA = random.Random(0).randbytes(32 * 16)
SIZES = {f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)} | {"f32": 32, "f64": 64}
VARIABLES = f""".shared .align 16 .b8 shared[{len(DATA)}];
.const .align 16 .b8 constant[{len(DATA)}] = {{{", ".join(map(str, DATA))}}};"""
# %d0 is the thread's 16 bytes of input, and %d1 is its 16 bytes in the space.
OWN_INPUT = "cvta.to.global.u64 %d0, %in; mad.wide.u32 %d0, %t, 16, %d0;"
ADDRESSES = {
    "global": "mov.u64 %d1, %d0;",
    "shared": "mov.u64 %d1, shared; mad.wide.u32 %d1, %t, 16, %d1;",
    "local": ".local .align 16 .b8 local[16]; mov.u64 %d1, local;",
    "const": "mov.u64 %d1, constant; mad.wide.u32 %d1, %t, 16, %d1;",
}


def accesses():
    """Each type, vector length and width of register, with the last offset in 16 bytes that is aligned."""
    for (type, bits), count in product(SIZES.items(), (1, 2, 4)):
        for register in sorted({bits} if type[0] == "f" else {bits, max(bits, 32), 64}):
            if bits * count <= 128 and (count == 1 or register < 64 or bits >= 32):
                names = [f"v{index}" for index in range(count)]
                operand = "{" + ", ".join(names) + "}" if count > 1 else names[0]
                modifiers = suffix(f"v{count}" * (count > 1), type)
                yield modifiers, type, bits // 8, register, names, operand, 16 - bits * count // 8


def read(thread, offset, size):
    return int.from_bytes(DATA[16 * thread + offset :][:size], "little")


def loads(opcode, address, rule=read):
    body, expected = "", []
    for modifiers, type, size, register, names, operand, offset in accesses():
        text = f"{opcode}{modifiers} {operand}, [{address}+{offset}];"
        body += f"{{ .reg .b{register} {', '.join(names)}; {text}"
        for index, name in enumerate(names):
            body += f" SHOW{register} {name};"
            value = Int(type.replace("f", "b")).value
            column = each(lambda t: value(rule(t, offset + index * size, size)) % 2**register)  # noqa: B023
            # A narrow SHOW leaves the rest of NOT_SHOWN.
            expected.append((f"{text} into b{register}", [one | 0xEE00 * (register == 8) for one in column]))
        body += " }\n"
    return body, expected


def address_in(space, is_generic):
    return OWN_INPUT + ADDRESSES[space] + f"cvta.{space}.u64 %d1, %d1;" * is_generic


@pytest.mark.parametrize("is_generic", [False, True])
@pytest.mark.parametrize("space", ADDRESSES)
def test_loads(gpu, space, is_generic):
    where = suffix(space * (not is_generic))
    fill = f"ld.global.v2.b64 {{%d2, %d3}}, [%d0]; st{where}.v2.b64 [%d1], {{%d2, %d3}};"
    body, expected = loads("ld" + where, "%d1")
    body = address_in(space, is_generic) + fill * (space in ("shared", "local")) + body
    assert_columns(run(gpu, body, VARIABLES, array("B", DATA)), expected)


def test_loads_of_a_kernel_parameter(gpu):
    body, expected = loads("ld.param", "block", lambda _, offset, size: read(0, offset, size))
    parameters = ", .param .u8 small, .param .align 16 .b8 block[16]"
    body += "mov.u64 %d0, block; ld.param.u32 %r0, [%d0+4]; SHOW %r0; ld.param.s8 %r0, [small]; SHOW %r0;"
    body += "cvta.param.u64 %d1, %d0; ld.u32 %r0, [%d1+8]; SHOW %r0;"
    expected += [("by address", [read(0, 4, 4)] * 32), ("small", [0xFFFFFF80] * 32)]
    expected += [("by generic address", [read(0, 8, 4)] * 32)]
    assert_columns(run(gpu, body, parameters=parameters, arguments=(b"\x80", DATA[:16])), expected)


@pytest.mark.parametrize("is_generic", [False, True])
@pytest.mark.parametrize("space", ["global", "shared", "local"])
def test_stores_change_their_own_bytes_only(gpu, space, is_generic):
    where, background = suffix(space * (not is_generic)), b"\x55" * 16
    body = (
        address_in(space, is_generic) + "ld.global.v2.b64 {%d2, %d3}, [%d0]; mov.b64 %d4, 0x5555555555555555;"
    )
    expected = []
    for modifiers, _, size, register, names, operand, offset in accesses():
        text = f"st{where}{modifiers} [%d1+{offset}], {operand};"
        body += f"{{ .reg .b{register} {', '.join(names)}; st{where}.v2.b64 [%d1], {{%d4, %d4}};"
        for index, name in enumerate(names):
            body += f"add.u64 %d5, %d2, {index}; cvt.u{register}.u64 {name}, %d5;"
        body += f"{text} ld{where}.v2.b64 {{%d5, %d6}}, [%d1]; SHOW64 %d5; SHOW64 %d6; }}\n"
        stored = [
            b"".join((read(t, 0, 8) + index).to_bytes(8, "little")[:size] for index in range(len(names)))
            for t in range(32)
        ]
        halves = zip(*(struct.unpack("QQ", background[:offset] + one) for one in stored))
        expected += [(f"{text} from b{register}", list(half)) for half in halves]
    assert_columns(run(gpu, body, VARIABLES, array("B", DATA)), expected)


def test_qualifiers_and_hints_do_not_change_values(gpu):
    scopes = ("cta", "gpu", "sys")
    priorities = [
        f"L1::{name}"
        for name in ("evict_normal", "evict_unchanged", "evict_first", "evict_last", "no_allocate")
    ]
    shared = ["weak.global", "volatile.global", *(f"global.{name}" for name in priorities)]
    shared += [f"relaxed.{scope}.global" for scope in scopes] + ["mmio.relaxed.sys.global"]
    reads = [*shared, *(f"acquire.{scope}" for scope in scopes)]
    reads += [f"global.{name}" for name in ("ca", "cg", "cs", "lu", "cv", "L2::64B", "L2::128B", "L2::256B")]
    writes = [
        *shared,
        *(f"release.{scope}" for scope in scopes),
        *(f"global.{n}" for n in ("wb", "cg", "cs", "wt")),
    ]
    body = OWN_INPUT + "createpolicy.fractional.L2::evict_last.b64 %d2, 1.0;"
    body += "createpolicy.range.L2::evict_last.L2::evict_first.b64 %d3, [%in], 128, 256;"
    body += "createpolicy.cvt.L2.b64 %d3, %d3;"
    body += "prefetch.global.L1 [%d0]; prefetch.global.L2::evict_last [%d0]; prefetch.L2 [%d0];"
    body += "prefetchu.L1 [%in];"
    body += "applypriority.global.L2::evict_normal [%in], 128; nanosleep.u32 10; pmevent 1; pmevent.mask 3;"
    body += (
        "membar.cta; membar.gl; membar.sys; fence.sc.cta; fence.acq_rel.gpu; fence.sys; fence.proxy.alias;"
    )
    body += "discard.global.L2 [%in+512], 128;"
    texts = [
        f"ld.{name}.u32 %r0, [%d0];"
        for name in (*reads, "global.nc", "global.ca.nc", "global.nc.L1::evict_last")
    ]
    texts += [
        "ld.global.L2::cache_hint.u32 %r0, [%d0], %d2;",
        "add.u64 %d4, %d0, 8; ld.global.u32 %r0, [%d4+-8];",
    ]
    expected = [(text, each(lambda t: read(t, 0, 4))) for text in texts]
    expected += [(f"{name}.u32 %r0, [%in+4];", [read(0, 4, 4)] * 32) for name in ("ldu", "ldu.global")]
    stores = [f"st.{name}.u32 [%d0+8], {number};" for number, name in enumerate(writes)]
    stores.append(f"st.global.L2::cache_hint.u32 [%d0+8], {len(writes)}, %d2;")
    expected += [(text + "ld.global.u32 %r0, [%d0+8];", [number] * 32) for number, text in enumerate(stores)]
    body += "\n".join(f"mov.u32 %r0, -1; {text} SHOW %r0;" for text, _ in expected)
    assert_columns(run(gpu, body, inputs=array("B", DATA + bytes(128))), expected)


def test_a_guarded_access_of_a_bad_address_does_nothing(gpu):
    body = """and.b32 %r0, %t, 1; setp.eq.u32 %p0, %r0, 1; selp.b64 %d0, %in, 1, %p0; mov.u32 %r1, 7;
    mov.u32 %r2, 8;
    @%p0 ld.v2.u32 {%r1, %r2}, [%d0]; SHOW %r1; SHOW %r2; ld.v2.u32 {_, %r1}, [%in]; SHOW %r1;"""
    got = run(gpu, body, inputs=array("I", [3, 4]))
    assert got == [[7, 3] * 16, [8, 4] * 16, [4] * 32]


def test_generic_addresses_know_their_space(gpu):
    body, expected = OWN_INPUT, []
    for space, address in ADDRESSES.items():
        body += f"{address} cvta.{space}.u64 %d2, %d1; cvta.to.{space}.u64 %d3, %d2;"
        body += "setp.eq.u64 %p0, %d1, %d3; SHOW1 %p0;"
        expected.append((f"{space} and back", [1] * 32))
        # The ISA does not say whether the constant window lies within the global one.
        for asked in (name for name in ADDRESSES if (space, name) != ("const", "global")):
            body += f"isspacep.{asked} %p0, %d2; SHOW1 %p0;"
            expected.append((f"isspacep.{asked} of {space}", [int(asked == space)] * 32))
    assert_columns(run(gpu, body, VARIABLES, array("B", DATA)), expected)


def test_one_generic_access_reaches_three_spaces(gpu):
    body = "".join(
        f"{address_in(space, True)} mov.u64 %d{5 + n}, %d1;" for n, space in enumerate(list(ADDRESSES)[:3])
    )
    body += """st.u32 [%d5], 100; st.u32 [%d6], 100; st.u32 [%d7], 100;
    rem.u32 %r0, %t, 3; setp.eq.u32 %p0, %r0, 0; setp.eq.u32 %p1, %r0, 1;
    selp.b64 %d1, %d6, %d7, %p1; selp.b64 %d1, %d5, %d1, %p0; st.u32 [%d1], %t; ld.u32 %r0, [%d1]; SHOW %r0;
    ld.u32 %r0, [%d5]; SHOW %r0; ld.u32 %r0, [%d6]; SHOW %r0; ld.u32 %r0, [%d7]; SHOW %r0;"""
    spaces = [[t if t % 3 == n else 100 for t in range(32)] for n in range(3)]
    assert run(gpu, body, VARIABLES, array("B", DATA)) == [list(range(32)), *spaces]


def test_shared_memory_by_name_by_32_bit_address_and_dynamic(gpu):
    before = ".extern .shared .align 16 .b8 dynamic[]; .extern .shared .align 16 .b8 same[];"
    body = """.shared .align 4 .b32 fixed[64];
    mov.u32 %r0, %tid.x; mov.u32 %r1, fixed; mad.lo.u32 %r1, %r0, 4, %r1; st.shared::cta.u32 [%r1], %t;
    mov.u32 %r2, dynamic; mad.lo.u32 %r2, %r0, 4, %r2; add.u32 %r3, %t, 1000; st.shared.u32 [%r2], %r3;
    bar.sync 0;
    ld.shared.u32 %r0, [fixed+252]; SHOW %r0; ld.shared.u32 %r0, [same+4]; SHOW %r0;
    cvta.shared.u64 %d0, fixed+8; ld.u32 %r0, [%d0]; SHOW %r0; ld.shared.u32 %r0, fixed[5]; SHOW %r0;
    mov.u32 %r0, %dynamic_smem_size; SHOW %r0;"""
    got = run(gpu, body, before, grid=(2, 1, 1), block=(64, 1, 1), shared=256)
    assert got == [[first] * 64 + [first + 64] * 64 for first in (63, 1001, 2, 5)] + [[256] * 128]


INITIALIZERS = [
    (".u32 V", "I", [0]),
    (".u32 V = 0x80000001U", "I", [0x80000001]),
    (".s16 V[] = {-1, 017, 0b101, 0X1f}", "4h", [-1, 15, 5, 31]),
    (".align 8 .b8 V[8] = {1, 2, 255}", "8B", [1, 2, 255, 0, 0, 0, 0, 0]),
    (".s64 V = -9223372036854775807", "q", [1 - 2**63]),
    (
        ".f32 V[5] = {0.1, -2.5e3, 0f3F800001, 0d3FF8000000000000, .5}",
        "5f",
        [0.1, -2500, 1 + 2**-23, 1.5, 0.5],
    ),
    (".f64 V[3] = {0.1, 1E-300, 0D8000000000000000}", "3d", [0.1, 1e-300, -0.0]),
    (".u32 V[3][2] = {{1, 2}, {3, 4}, {5, 6}}", "6I", [1, 2, 3, 4, 5, 6]),
    (".u32 V[][2] = {{1, 2}, {3, 4}}", "4I", [1, 2, 3, 4]),
    (".u8 V[2][2] = {{1, 2}, {3}}", "4B", [1, 2, 3, 0]),
    (".u8 V[2] = {0xFF(0x1234), 0xFF00(0x1234)}", "2B", [0x34, 0x12]),
    (".b32 V = 1.1", "f", [1.1]),
    (".v4 .u16 V = {1, 2, 3, 4}", "4H", [1, 2, 3, 4]),
    (".s32 V[4] = {1 + 2 * 3, (1 << 4) - 1, ~0, 7 / 2 > 2 ? WARP_SZ : 0}", "4i", [7, 15, -1, 32]),
]


@pytest.mark.parametrize("space", ["global", "const"])
def test_initializers(gpu, space):
    before, body, expected = "", "", []
    for number, (declaration, layout, values) in enumerate(INITIALIZERS):
        before += f".{space} {declaration.replace('V', f'v{number}')};\n"
        for offset, byte in enumerate(struct.pack(layout, *values)):
            body += f"ld.{space}.u8 %r0, [v{number}+{offset}]; SHOW %r0;"
            expected.append((f"{declaration}, byte {offset}", [byte] * 32))
    assert_columns(run(gpu, body, before), expected)


def test_initializers_that_are_addresses(gpu):
    masks = ", ".join(f"0x{0xFF << 8 * byte:X}(generic(g)+8)" for byte in range(8))
    before = f""".global .u32 g[3] = {{10, 11, 12}}; .const .u32 c[2] = {{20, 21}};
    .global .u64 table[4] = {{g, generic(g)+4, c+4, generic(c)}};
    .global .align 8 .u8 bytes[8] = {{{masks}}};"""
    cases = [("table", ".global"), ("table+8", ""), ("table+16", ".const"), ("table+24", ""), ("bytes", "")]
    body = "".join(f"ld.global.u64 %d0, [{at}]; ld{space}.u32 %r0, [%d0]; SHOW %r0;" for at, space in cases)
    assert run(gpu, body, before) == [[value] * 32 for value in (10, 11, 21, 20, 12)]


def test_constant_expressions(gpu):
    cases = {
        "1 + 2 * 3 - 4": 3,
        "-7 / 2": -3,
        "-7 / 2U": (2**64 - 7) // 2,
        "-7 % 4": (2**64 - 7) % 4,
        "-8 >> 1": -4,
        "(.u64)-8 >> 1": 2**63 - 4,
        "~0 >> 63": 1,
        "(.s64)~0 >> 63": -1,
        "1 << 2 + 1": 8,
        "6 & 3 | 8 ^ 1": 11,
        "(-1 < 0) + 2 * (-1 < 0U)": 1,
        "!5 + !0 + (2 && 3) + (0 || 0) + (2 != 2) + (2 == 2) + (2 >= 3) + (2 <= 3)": 4,
        "0 ? 1 : 2 ? 3 : 4": 3,
        "1.5 < 2.5": 1,
        "- -WARP_SZ": 32,
    }
    expected = [(f"mov.u64 %d0, {text};", [value % 2**64] * 32) for text, value in cases.items()]
    expected.append(("mov.f64 %d0, 1.0 / 4.0 + 0.5;", [0x3FE8 << 48] * 32))
    expected.append(("ld.u32 %d0, [%in + 2 * 4 - 4];", [9] * 32))
    body = "\n".join(f"{text} SHOW64 %d0;" for text, _ in expected)
    assert_columns(run(gpu, body, inputs=array("I", [8, 9])), expected)


def test_vector_registers(gpu):
    body = """.reg .v4 .u32 v; .reg .v2 .u32 w;
    ld.v4.u32 v, [%in]; add.u32 v.x, v.w, v.g; mov.v2.u32 w, {v.x, v.z}; mov.b64 %d0, w; SHOW64 %d0;
    mov.v2.u32 {w.y, w.x}, w; .local .b64 kept; st.local.v2.u32 [kept], w; ld.local.b64 %d0, [kept];
    SHOW64 %d0;
    mov.v4.u32 v, %ntid; SHOW v.x; SHOW v.y;"""
    got = run(gpu, body, inputs=array("I", [1, 2, 3, 4]))
    assert got == [[value] * 32 for value in (6 | 3 << 32, 3 | 6 << 32, 32, 1)]


def test_registers_of_128_bits(gpu):
    body = """.reg .b128 q, r; .local .align 16 .b8 kept[16];
    ld.relaxed.gpu.b128 q, [%in]; mov.b128 {%d0, %d1}, q; mov.b128 r, {%d1, %d0}; mov.b128 q, r;
    st.local.b128 [kept], q; ld.local.v2.b64 {%d2, %d3}, [kept]; SHOW64 %d2; SHOW64 %d3;"""
    assert run(gpu, body, inputs=array("Q", [2**40, 5])) == [[5] * 32, [2**40] * 32]


def test_a_function_may_declare_global_and_constant_variables(gpu):
    body = """.global .u32 counter = 7; .const .u32 step[2] = {1, 5};
    ld.const.u32 %r0, step[1]; atom.global.add.u32 %r1, [counter], %r0; SHOW %r1;"""
    assert sorted(*run(gpu, body)) == list(range(7, 7 + 5 * 32, 5))
