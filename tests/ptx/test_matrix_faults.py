"""Faults of matrix instructions, and sound kernels that come close."""

from array import array
from contextlib import nullcontext, suppress

import pytest
from driver import HEADER, DriverError
from launches import faults

FOUR, EIGHT = "{x0, x1, x2, x3}", "{x0, x1, x2, x3, x4, x5, x6, x7}"
MMA = f"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {FOUR}, {FOUR}, {{x4, x5}}, {FOUR};"
FILL = "st.shared.v4.b32 [row], {t, t, t, t};"
LOAD = f"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {FOUR}, [row];"
WMMA_LOAD = f"wmma.load.a.sync.aligned.row.m16n16k16.global.f16 {EIGHT}, [memory]"
WMMA_STORE = f"wmma.store.d.sync.aligned.row.m16n16k16.global.f32 [memory], {EIGHT};"
OTHER_ROW = "xor.b32 x0, t, {}; mov.u32 row, tile; mad.lo.u32 row, x0, 16, row;"

# The threads, the body, and the start of the fault's message and a part of it. The input has 1,024 bytes.
CASES = {
    "exited_lanes": (32, f"@odd exit; {MMA}", "warp mask", "lane 1 has exited"),
    "short_block": (24, MMA, "warp mask", "lane 24 lies past the end of the block"),
    "lanes_at_barrier": (32, f"@odd {MMA} bar.sync 0;", "warp mask", "at a barrier"),
    "two_instructions": (
        32,
        f"@odd bra other; {MMA} bra end; other: {MMA} end:",
        "warp mask",
        "another path",
    ),
    "row_outside": (64, f"{FILL} bar.sync 0; add.u32 row, row, 16; {LOAD}", "out of bounds", "shared 'tile'"),
    "row_misaligned": (32, f"{FILL} add.u32 row, row, 8; {LOAD}", "misaligned", "16"),
    "row_in_global": (
        32,
        "ldmatrix.sync.aligned.m8n8.x1.b16 {x0}, [memory];",
        "out of bounds",
        "state space",
    ),
    "row_unset": (32, f"{LOAD} mad.wide.u32 memory, t, 4, memory; st.u32 [memory], x0;", "unset", "'tile'"),
    "row_of_other_warp": (64, f"{FILL} {OTHER_ROW.format(32)} {LOAD}", "race", "'tile'"),
    "row_after_barrier": (64, f"{FILL} bar.sync 0; {OTHER_ROW.format(32)} {LOAD}"),
    "row_of_own_warp": (64, f"{FILL} {OTHER_ROW.format(1)} {LOAD} {OTHER_ROW.format(2)} {FILL}"),
    "widest_stride": (32, f"{WMMA_LOAD}, 32;"),
    "padded_stride": (32, f"{WMMA_LOAD}, 24;"),
    "stride_too_wide": (32, f"{WMMA_LOAD}, 40;", "out of bounds", "1024 bytes"),
    "stride_misaligned": (32, f"{WMMA_LOAD}, 20;", "misaligned", "16"),
    "strides_differ": (32, f"selp.u32 x0, 16, 32, odd; {WMMA_LOAD}, x0;", "warp mask", "another stride"),
    "one_tile_twice": (64, f"mov.b32 x0, t; {WMMA_STORE}", "race", "writes"),
    "tile_read_back": (32, f"mov.b32 x0, t; {WMMA_STORE} {WMMA_LOAD};"),
}


def kernel(body):
    """The body is on line 8."""
    return f"""{HEADER}.visible .entry test(.param .u64 input) {{ .shared .align 16 .b8 tile[1024];
.reg .b32 t, row, x<8>; .reg .b64 memory; .reg .pred odd; ld.param.u64 memory, [input];
mov.u32 t, %tid.x; and.b32 row, t, 1; setp.ne.u32 odd, row, 0;
mov.u32 row, tile; mad.lo.u32 row, t, 16, row; {"".join(f"mov.b32 x{i}, 0;" for i in range(8))}
{body}
ret; }}"""


@pytest.mark.parametrize("name", CASES)
def test_verdict(gpu, name):
    threads, body, *fault = CASES[name]
    with faults(gpu) as found, suppress(DriverError) if fault else nullcontext():
        gpu.run(kernel(body), array("I", range(256)), block=(threads, 1, 1))
    if fault:
        kind, part = fault
        assert any(kind in one.splitlines()[0] and ":8" in one and part in one for one in found), found
    else:
        assert not found
