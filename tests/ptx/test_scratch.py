"""Undefined values that reach only a launch's workspace are a fault once something else reads them."""

from array import array
from ctypes import byref, c_size_t, c_uint64

import pytest
from driver import HEADER
from launches import download, faults, kernel_of, launch

# The first 16 threads have rows. Each passes its row through the workspace, and `USED` of them store it.
TEXT = f"""{HEADER}.visible .entry test(.param .u64 workspace, .param .u64 result) {{
.shared .align 4 .b8 tile[128]; .reg .b32 t, at, x; .reg .b64 w, r; .reg .pred p;
mov.u32 t, %tid.x; ld.param.u64 w, [workspace]; ld.param.u64 r, [result]; mov.u32 at, tile;
mad.wide.u32 w, t, 4, w; mad.wide.u32 r, t, 4, r; mad.lo.u32 at, t, 4, at;
setp.lt.u32 p, t, 16; @p st.shared.u32 [at], t;
ld.shared.u32 x, [at];
st.global.u32 [w], x; READ_BACK
setp.lt.u32 p, t, USED; @p st.global.u32 [r], x; }}"""
FAULT = ":9"


def fresh(gpu):
    address = c_uint64()
    gpu.call("cuMemAlloc_v2", byref(address), c_size_t(128))
    return address


def passing(gpu, used=16, read_back="ld.global.u32 x, [w];"):
    return kernel_of(gpu, TEXT.replace("USED", str(used)).replace("READ_BACK", read_back))


def is_the_unset_read(found):
    return len(found) == 1 and "unset shared memory" in found[0] and FAULT in found[0]


def test_rows_that_are_dropped_are_no_fault_even_if_the_workspace_is_used_again(gpu):
    with faults(gpu) as found:
        workspace, result = fresh(gpu), fresh(gpu)
        for _ in range(2):
            launch(gpu, passing(gpu), workspace, result)
        assert download(gpu, result, 64) == download(gpu, workspace, 64) == array("I", range(16)).tobytes()
        gpu.call("cuMemsetD8_v2", workspace, 0, c_size_t(128))
        download(gpu, workspace, 128)
    assert not found


@pytest.mark.parametrize("variant", [{"used": 17}, {"read_back": ""}])
def test_rows_that_reach_a_result_are_a_fault_at_once(gpu, variant):
    with faults(gpu) as found:
        launch(gpu, passing(gpu, **variant), fresh(gpu), fresh(gpu))
    assert is_the_unset_read(found), found


def test_a_copy_of_the_undefined_rows_brings_the_fault(gpu):
    with faults(gpu) as found:
        workspace = fresh(gpu)
        launch(gpu, passing(gpu), workspace, fresh(gpu))
        assert not found
        download(gpu, workspace, 68)
    assert is_the_unset_read(found), found


def test_a_later_kernel_that_reads_them_brings_the_fault(gpu):
    reader = TEXT.replace("ld.shared.u32 x, [at];", "").replace("st.global.u32 [w], x;", "")
    with faults(gpu) as found:
        workspace = fresh(gpu)
        launch(gpu, passing(gpu), workspace, fresh(gpu))
        text = reader.replace("USED", "32").replace("READ_BACK", "ld.global.u32 x, [w];")
        launch(gpu, kernel_of(gpu, text), workspace, fresh(gpu))
    assert is_the_unset_read(found[:1]), found


def test_adding_to_a_fresh_output_is_a_fault_at_once(gpu):
    text = TEXT.replace("ld.shared.u32 x, [at];", "ld.global.u32 x, [w]; add.u32 x, x, 1;")
    with faults(gpu) as found:
        launch(
            gpu, kernel_of(gpu, text.replace("USED", "0").replace("READ_BACK", "")), fresh(gpu), fresh(gpu)
        )
    assert len(found) == 1 and "unset global memory" in found[0], found
