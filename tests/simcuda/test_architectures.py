"""PyTorch and `check()` on the later architectures, while this process is on an sm_80."""

import pytest
import torch
import triton
import triton.language as tl
from children import simulate_script
from torch_crossref import InputError, check

ON_HOPPER = """
import pytest, torch
import torch.nn.functional as F

assert torch.cuda.get_device_capability() == (9, 0)
card = torch.cuda.get_device_properties(0)
assert (card.multi_processor_count, card.shared_memory_per_block_optin) == (132, 227 << 10)


def close(got, want, tolerance=1e-5):
    torch.testing.assert_close(got.cpu().double(), want.double(), rtol=tolerance, atol=tolerance)


fp8 = torch.float8_e4m3fn
x, w = torch.randn(256, 256), torch.randn(384, 256)
a, b = x.cuda().to(fp8), w.cuda().to(fp8).t()
x, w = x.to(fp8).double(), w.to(fp8).double()
close(torch.full((3,), 0.3, dtype=fp8, device="cuda"), torch.tensor([0.3125] * 3))

# Each scale covers so many rows and so many terms of the sum.
Scaling = F.ScalingType
for rows_a, rows_b, terms, recipes in (
    (256, 384, 256, (Scaling.TensorWise, Scaling.TensorWise)),
    (1, 1, 256, (Scaling.RowWise, Scaling.RowWise)),
    (1, 128, 128, (Scaling.BlockWise1x128, Scaling.BlockWise128x128)),
    (128, 1, 128, (Scaling.BlockWise128x128, Scaling.BlockWise1x128)),
):
    s, t = torch.rand(256 // rows_a, 256 // terms), torch.rand(384 // rows_b, 256 // terms)
    want = (x * s.kron(torch.ones(rows_a, terms))) @ (w * t.kron(torch.ones(rows_b, terms))).t()
    s, t = s.cuda(), t.cuda()
    close(torch._scaled_mm(a, b, s, t.t(), out_dtype=torch.float32), want)
    s, t = (F.pad(each, (0, 2)).t() if rows == 128 else each for each, rows in ((s, rows_a), (t, rows_b)))
    t = t.t() if terms == 256 else t
    close(F.scaled_mm(a, b, s, recipes[0], t, recipes[1], output_dtype=torch.float32), want)

one = torch.ones((), device="cuda")
assert torch._scaled_mm(a, b, one * 100, one).float().abs().max() == 448
with pytest.raises(RuntimeError, match="row-major and column-major"):
    torch._scaled_mm(a, b.contiguous(), one, one)
with pytest.raises(RuntimeError, match="Invalid scaling configuration"):
    torch._scaled_mm(a, b, one.expand(256, 4), one.expand(4, 384))

x, w = torch.randn(24, 16).bfloat16(), torch.randn(2, 16, 8).bfloat16()
ends = torch.tensor([8, 24], dtype=torch.int32, device="cuda")
close(torch._grouped_mm(x.cuda(), w.cuda(), ends), torch.cat([x[:8] @ w[0], x[8:] @ w[1]]), 0.02)

# PyTorch aborts if the program ends while autograd's thread is still releasing a graph.
torch.autograd.set_multithreading_enabled(False)
for width in (64, 256):
    q = torch.randn(1, 2, 9, width).half()
    results = []
    for each in (q.double().requires_grad_(), q.cuda().requires_grad_()):
        out = F.scaled_dot_product_attention(each, each, each, is_causal=True)
        results.append(torch.cat([out, *torch.autograd.grad(out.sum(), each)]))
    close(results[1], results[0], 0.01)
"""


def test_atens_ops_on_sm_90():
    done = simulate_script(ON_HOPPER, env={"CROSSREF_SIM_ARCH": "sm_90"})
    assert done.returncode == 0, done.stdout


def test_sm_80_has_no_product_of_float8():
    a, one = torch.zeros(16, 16, dtype=torch.float8_e4m3fn, device="cuda"), torch.ones((), device="cuda")
    with pytest.raises(RuntimeError, match="needs --arch sm_89 or sm_90"):
        torch._scaled_mm(a, a.t(), one, one)


@triton.jit
def scale_kernel(x, y, WAITS: tl.constexpr):
    if WAITS:
        tl.extra.cuda.gdc_wait()
    source = tl.make_tensor_descriptor(x, [5, 40], [40, 1], [8, 32])
    target = tl.make_tensor_descriptor(y, [5, 40], [40, 1], [8, 32])
    at = [0, 32 * tl.program_id(0)]
    target.store(at, 2 * source.load(at))


def times_four(x, waits):
    """A dependent launch after one of ATen's ops, with tensor maps that the kernel builds."""
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    z = torch.empty_like(x)
    y = 2 * x
    scale_kernel[(2,)](y, z, waits, launch_pdl=True)
    return z


def verdict(waits, arch):
    options = {"dtypes": "float32", "samples": "example*", "raises": False, "arch": arch}
    example = (torch.randn(5, 40, device="cuda"),)
    return check(lambda x: times_four(x, waits), lambda x: 4 * x, example=example, **options)


def test_a_check_chooses_its_own_architecture():
    sound = verdict(True, "9.0")
    assert sound.passed and "as an sm_90" in str(sound), sound
    assert sound.data["request"]["replay_flags"][:2] == ["--arch", "sm_90"]
    faulty = verdict(False, "sm_90")
    assert not faulty.passed and "griddepcontrol.wait" in str(faulty), faulty
    with pytest.raises(InputError, match="sm_100: Blackwell cannot be simulated"):
        verdict(True, "sm_100")
