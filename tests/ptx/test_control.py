"""Branches, calls, the stack, special registers and printf."""

import ctypes
import math
from itertools import product

from programs import NOT_SHOWN, assert_columns, each, run


def collatz(n):
    return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


def test_each_thread_leaves_a_loop_in_its_own_time(gpu):
    body = """add.u32 %r0, %t, 1; mov.u32 %r1, 0;
    again: setp.eq.u32 %p0, %r0, 1; @%p0 bra done; add.u32 %r1, %r1, 1;
    and.b32 %r2, %r0, 1; setp.eq.u32 %p1, %r2, 0; @!%p1 bra odd; shr.u32 %r0, %r0, 1; bra again;
    odd: mad.lo.u32 %r0, %r0, 3, 1; bra again;
    done: SHOW %r1;"""
    assert run(gpu, body, block=(50, 1, 1)) == [each(lambda t: collatz(t + 1), 50)]


def test_guards_apply_to_ret_and_exit(gpu):
    body = """bra.uni start; trap; start: setp.eq.u32 %p0, %t, 99; @%p0 trap; @%p0 brkpt;
    setp.lt.u32 %p0, %t, 4; @%p0 ret; SHOW %t; setp.lt.u32 %p0, %t, 20; @!%p0 exit; SHOW %t;"""
    assert run(gpu, body) == [[t if 4 <= t < end else NOT_SHOWN for t in range(32)] for end in (32, 20)]


def test_a_first_result_may_replace_the_guard(gpu):
    body = """setp.lt.u32 %p0, %t, 16; mov.pred %p1, 0; @%p0 setp.ge.u32 %p0|%p1, %t, 8; SHOW1 %p0; SHOW1 %p1;
    setp.lt.u32 %p0, %t, 16; mov.u32 %r0, 99; @%p0 shfl.sync.up.b32 %r0|%p0, %t, 4, 0, 0xffff; SHOW %r0;"""
    shifted = each(lambda t: t if t < 4 else t - 4 if t < 16 else 99)
    assert run(gpu, body) == [each(lambda t: 8 <= t < 16), each(lambda t: t < 8), shifted]


def test_a_branch_table(gpu):
    body = """rem.u32 %r0, %t, 4; mov.u32 %r1, 0; setp.ne.u32 %p0, %t, 6;
    table: .branchtargets two, zero, one, zero;
    @%p0 brx.idx %r0, table; mov.u32 %r1, 1000; bra done;
    zero: add.u32 %r1, %r1, 1; one: add.u32 %r1, %r1, 10; bra done; two: mov.u32 %r1, 100;
    done: SHOW %r1;"""
    assert run(gpu, body) == [each(lambda t: 1000 if t == 6 else (100, 11, 10, 11)[t % 4])]


def test_braces_hide_outer_names(gpu):
    body = """.reg .b32 x; mov.u32 x, 1;
    { .reg .b32 x; mov.u32 x, 2; bra skip; mov.u32 x, 9; skip: { add.u32 x, x, 1; } SHOW x; }
    { .reg .b64 x; .reg .b32 %r<2>; mov.u64 x, 5; bra skip; mov.u64 x, 9; skip: mov.u32 %r1, 7;
    mov.u32 %r2, 8; SHOW64 x; }
    SHOW x; SHOW %r2;"""
    assert run(gpu, body) == [[value] * 32 for value in (3, 5, 1, 8)]


def function(name, body):
    """A function whose body reads %a and writes %v."""
    return f""".func (.param .b32 result) {name}(.param .b32 argument) {{
    .reg .b32 %a, %v, %w; .reg .pred %p; .reg .b64 %x, %y; ld.param.b32 %a, [argument];
    {body}
    done: st.param.b32 [result], %v; ret; }}\n"""


def call(target, result, argument, guard="", after=""):
    return f"""{{ .param .b32 p; .param .b32 r; st.param.b32 [p], {argument};
    {guard} call (r), {target}, (p){after}; ld.param.b32 {result}, [r]; }}"""


def test_calls_pass_structures_and_registers(gpu):
    before = """.func (.param .align 8 .b8 out[16]) swap(.param .align 8 .b8 in[16], .param .b32 more) {
    .reg .b64 x; .reg .b32 y, z; .reg .b16 h; ld.param.b64 x, [in]; ld.param.v2.b32 {y, z}, [in+8];
    st.param.b64 [out+8], x; ld.param.s8 z, [more]; st.param.v2.b32 [out], {z, y}; ret; }
    .func (.reg .b32 sum) add(.reg .b32 x, .reg .b32 y) { add.u32 sum, x, y; mov.u32 x, 0; }
    .func nothing() { ret; }
    .func (.param .b32 out) indexed(.param .align 4 .b8 in[8], .param .b32 offset) {
    .reg .b64 x, y; .reg .b32 z; mov.u64 x, in; ld.param.u32 y, [offset]; add.u64 x, x, y;
    ld.local.b32 z, [x]; st.param.b32 [out], z; ret; }"""
    body = """{ .param .align 8 .b8 a[16]; .param .b32 b; .param .align 8 .b8 c[16];
    st.param.b64 [a], 0x100000002; st.param.b32 [a+8], %t; st.param.b32 [a+12], 0; st.param.b32 [b], 0xfe;
    call.uni (c), swap, (a, b); ld.param.v2.b32 {%r0, %r1}, [c]; ld.param.b64 %d0, [c+8]; }
    SHOW %r0; SHOW %r1; SHOW64 %d0; call nothing; call.uni nothing, ();
    mov.u32 %r2, 5; setp.lt.u32 %p0, %t, 9; @%p0 call (%r2), add, (%t, 100); SHOW %r2; SHOW %t;
    and.b32 %r3, %t, 4;
    { .param .align 4 .b8 a[8]; .param .b32 b; .param .b32 c; st.param.b32 [a], 70; st.param.b32 [a+4], 71;
    st.param.b32 [b], %r3; call (c), indexed, (a, b); ld.param.b32 %r0, [c]; } SHOW %r0;"""
    lanes, sums = list(range(32)), each(lambda t: t + 100 if t < 9 else 5)
    indexed = each(lambda t: 70 + t // 4 % 2)
    assert run(gpu, body, before) == [[2**32 - 2] * 32, lanes, [0x100000002] * 32, sums, lanes, indexed]


def test_a_constant_argument_takes_the_precision_of_its_parameter(gpu):
    before = """.func (.reg .f64 sum) add(.reg .f32 x, .reg .f64 y) {
    cvt.f64.f32 sum, x; add.f64 sum, sum, y; ret; }"""
    assert run(gpu, "call (%d0), add, (1.5, 0.25); SHOW64 %d0;", before) == [[0x3FFC << 48] * 32]


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_recursion_gives_each_call_its_registers_and_local_memory(gpu):
    before = ".func (.param .b32 result) down(.param .b32 argument);\n"
    before += function(
        "fibonacci",
        f""".local .b32 kept; mov.u32 %v, %a; setp.lt.u32 %p, %a, 2; @%p bra done;
        sub.u32 %w, %a, 1; {call("fibonacci", "%v", "%w")} st.local.b32 [kept], %v;
        {call("down", "%w", "%a")} ld.local.b32 %v, [kept]; add.u32 %v, %v, %w;""",
    )
    before += function("down", f"sub.u32 %a, %a, 2; {call('fibonacci', '%v', '%a')}")
    body = f"rem.u32 %r0, %t, 7; {call('fibonacci', '%r1', '%r0')} SHOW %r1;"
    assert run(gpu, body, before) == [each(lambda t: fibonacci(t % 7))]


def test_indirect_calls(gpu):
    before = function("twice", "add.u32 %v, %a, %a;") + function("square", "mul.lo.u32 %v, %a, %a;")
    before += function("leave", "setp.eq.u32 %p, %a, 5; @%p exit; mov.u32 %v, 0;")
    before += ".func (.param .b32 result) other(.param .b32 argument); .alias other, twice;"
    before += ".global .u64 table[3] = {twice, square, leave};"
    body = f"""prototype: .callprototype (.param .b32 _) _ (.param .b32 _);
    targets: .calltargets twice, square;
    {call("other", "%r1", "%t")} SHOW %r1;
    setp.lt.u32 %p0, %t, 10; mov.u64 %d1, twice; mov.u64 %d2, square; selp.b64 %d1, %d1, %d2, %p0;
    {call("%d1", "%r1", "%t", after=", targets")} SHOW %r1;
    rem.u32 %r0, %t, 3; mov.u64 %d0, table; mad.wide.u32 %d0, %r0, 8, %d0; ld.global.u64 %d1, [%d0];
    {call("%d1", "%r1", "%t", after=", prototype")} SHOW %r1;
    {call("%d1", "%r1", "%t", after=", table")} SHOW %r1;"""
    by_table = each(lambda t: NOT_SHOWN if t == 5 else (2 * t, t * t, 0)[t % 3])
    assert run(gpu, body, before) == [
        each(lambda t: 2 * t),
        each(lambda t: t * (2 if t < 10 else t)),
        by_table,
        by_table,
    ]


def test_a_function_writes_its_callers_local_memory_and_shuffles(gpu):
    before = """.func put(.param .b64 address) { .reg .b64 x; .reg .b32 v; .local .b32 own;
    ld.param.b64 x, [address];
    st.local.b32 [own], 0; mov.u32 v, %laneid; shfl.sync.bfly.b32 v, v, 1, 31, -1; st.b32 [x], v; ret; }"""
    body = """.local .b32 word; cvta.local.u64 %d0, word; { .param .b64 p; st.param.b64 [p], %d0;
    call put, (p); }
    ld.local.b32 %r0, [word]; SHOW %r0;"""
    assert run(gpu, body, before) == [each(lambda t: t ^ 1)]


def test_a_callee_has_its_local_memory_aligned(gpu):
    before = function(
        "low", ".local .align 64 .b8 own[4]; mov.u64 %x, own; cvt.u32.u64 %v, %x; rem.u32 %v, %v, 64;"
    )
    assert run(gpu, call("low", "%r0", "%t") + "SHOW %r0;", before) == [[0] * 32]


def test_alloca_gives_aligned_memory_until_the_stack_is_restored(gpu):
    before = function(
        "clobber",
        ".local .b32 own[4]; st.local.b32 [own], 0; alloca.u64 %x, 8; st.local.b32 [%x], 0; mov.u32 %v, 0;",
    )
    body = f"""and.b32 %r0, %t, 3; mad.wide.u32 %d0, %r0, 4, 4; alloca.u64 %d1, %d0, 32;
    add.u64 %d2, %d1, %d0;
    st.local.b32 [%d2+-4], %t; and.b64 %d3, %d1, 31; SHOW64 %d3; mov.u32 %r1, 0;
    again: stacksave.u64 %d4; alloca.u64 %d5, 256; st.local.b32 [%d5], %r1; {call("clobber", "%r3", "%t")}
    ld.local.b32 %r1, [%d5]; stackrestore.u64 %d4; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 3000;
    @%p0 bra again;
    ld.local.b32 %r2, [%d2+-4]; SHOW %r2;"""
    assert run(gpu, body, before) == [[0] * 32, list(range(32))]


def test_special_registers_that_place_the_thread(gpu):
    grid, block = (2, 3, 2), (5, 3, 3)
    size, threads = math.prod(block), math.prod(grid) * math.prod(block)
    rules = {"%laneid": lambda t: t % size % 32, "WARP_SZ": lambda _: 32}
    for index, axis in enumerate("xyz"):
        rules[f"%tid.{axis}"] = lambda t, i=index: t // math.prod(block[:i]) % block[i]
        rules[f"%ctaid.{axis}"] = lambda t, i=index: t // size // math.prod(grid[:i]) % grid[i]
        rules[f"%ntid.{axis}"] = lambda _, i=index: block[i]
        rules[f"%nctaid.{axis}"] = lambda _, i=index: grid[i]
    for name in ("eq", "lt", "le", "gt", "ge"):
        holds = getattr(int, f"__{name}__")
        rules[f"%lanemask_{name}"] = lambda t, f=holds: sum(
            f(lane, t % size % 32) << lane for lane in range(32)
        )
    expected = [(f"mov.u32 %r0, {name}; SHOW %r0;", each(rule, threads)) for name, rule in rules.items()]
    expected.append(("mov.u16 %h0, %tid.y; SHOW16 %h0;", each(rules["%tid.y"], threads)))
    expected.append(("cvt.u64.u32 %d0, %ctaid.x; SHOW64 %d0;", each(rules["%ctaid.x"], threads)))
    assert_columns(run(gpu, "\n".join(text for text, _ in expected), grid=grid, block=block), expected)


def test_special_registers_of_the_machine(gpu):
    narrow = [
        "warpid",
        "nwarpid",
        "smid",
        "nsmid",
        "total_smem_size",
        "dynamic_smem_size",
        "clock",
        "clock_hi",
    ]
    narrow += ["globaltimer_lo", "globaltimer_hi", "envreg3", "pm0"]
    wide = ["clock64", "globaltimer", "gridid", "pm0_64"]
    body = "".join(f"mov.u32 %r0, %{name}; SHOW %r0;" for name in narrow)
    body += "".join(f"mov.u64 %d0, %{name}; SHOW64 %d0;" for _, name in product(range(2), wide))
    columns = run(gpu, body, grid=(2, 1, 1), block=(64, 1, 1), shared=100)
    for row in zip(*columns):
        first = dict(zip(narrow + wide, row))
        second = dict(zip(wide, row[-len(wide) :]))
        assert first["warpid"] < first["nwarpid"] and first["smid"] < first["nsmid"]
        assert 100 == first["dynamic_smem_size"] <= first["total_smem_size"]
        assert first["clock64"] < second["clock64"] and first["globaltimer"] <= second["globaltimer"]
        assert first["gridid"] == second["gridid"] == columns[len(narrow) + 2][0]


def test_printf(gpu, capfd):
    text = b"%d %u %05x|%-4s|%c %lld %hd %.2f %e %g %*d %%\n"
    before = f""".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
    .global .b8 format[] = {{{", ".join(map(str, text))}, 0}}; .global .b8 word[] = {{111, 107, 0}};"""
    body = """.local .align 8 .b8 values[80]; setp.gt.u32 %p0, %t, 1; @%p0 ret; sub.s32 %r0, %t, 1;
    cvta.global.u64 %d0, word;
    st.local.b32 [values], %r0; st.local.b32 [values+4], -1; st.local.b32 [values+8], 255;
    st.local.b64 [values+16], %d0;
    st.local.b32 [values+24], 65; st.local.b64 [values+32], -5000000000; st.local.b32 [values+40], -2;
    st.local.f64 [values+48], 2.5; st.local.f64 [values+56], 1e10; st.local.f64 [values+64], 0.125;
    st.local.b32 [values+72], 3; st.local.b32 [values+76], 7;
    cvta.global.u64 %d0, format; cvta.local.u64 %d1, values;
    { .param .b64 a; .param .b64 b; .param .b32 c; st.param.b64 [a], %d0; st.param.b64 [b], %d1;
    call (c), vprintf, (a, b); ld.param.b32 %r0, [c]; } SHOW %r0;"""
    (counts,) = run(gpu, body, before)
    ctypes.CDLL(None).fflush(None)
    rest = "4294967295 000ff|ok  |A -5000000000 -2 2.50 1.000000e+10 0.125   7 %"
    assert sorted(capfd.readouterr().out.splitlines()) == [f"-1 {rest}", f"0 {rest}"]
    # CUDA's printf returns the number of arguments that it has parsed.
    assert counts[:2] == [12, 12]
