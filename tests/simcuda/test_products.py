"""Sound products pass on tensor cores, and faulty ones fail. A kernel that needs a setting is told which."""

import functools
import re

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from product_kernels import Matmul, attention, matmul
from product_model import CORES, Cores, K, factors, in_float32, in_half_type, tile
from torch_crossref import CheckFailed, InputError, assert_close, check

SIGNS = pytest.mark.parametrize("one_sign", [False, True], ids=["mixed", "one_sign"])
TF32 = {"tf32": True}


def on_gpu(tensors):
    return tuple(each.cuda() for each in tensors)


def run(kernel, reference, example, **options):
    options = {
        "samples": "example*",
        "dtypes": example[0].dtype,
        "isolate": False,
        "raises": False,
        **options,
    }
    return check(kernel, reference, example=example, **options)


def used(report):
    assert report.passed, report
    return {name for row in report.results for name in row.get("allowances", [])}


def causes(report):
    return {(each["check"], each.get("allowed_by")) for row in report.failures for each in row["failures"]}


# assert_close sees no PTX, as on a real card.


@SIGNS
@pytest.mark.parametrize("name", ["TF32, sm_80", "bfloat16, sm_80", "e4m3, sm_89"])
def test_the_coarsest_cores_pass_and_their_faults_fail(name, one_sign):
    cores = CORES[name]
    a, b = factors(cores.dtype, one_sign)
    sound = cores.product(a, b)
    is_float8 = cores.bits == 13
    assert cores.failure(sound, a, b) is None
    assert "RMSE" in cores.failure(sound - tile(a, b, 128 if is_float8 and one_sign else 32), a, b)
    assert "RMSE" in cores.failure(in_half_type(a, b, torch.bfloat16 if is_float8 else torch.float16), a, b)


def test_only_a_product_from_a_gpu_may_be_truncated():
    a, b = factors(torch.float16, one_sign=True)
    exact, kept = a.double() @ b.double(), 1 - 4e-4
    result = (exact * kept).float()
    assert_close(result.cuda(), in_float32, a, b)
    assert_close(result.cuda(), exact, terms=K)
    with pytest.raises(CheckFailed, match="pass a function"):
        assert_close(result.cuda(), exact)
    with pytest.raises(CheckFailed):
        assert_close(result, in_float32, a, b)
    rows = a.repeat(4, 1)
    with pytest.raises(CheckFailed):
        assert_close((rows.double().sum(1) * kept).float().cuda(), lambda x: x.float().sum(1), rows)
    with pytest.raises(InputError, match="function"):
        assert_close(result.cuda(), exact, settings=TF32)


def test_a_bias_that_cancels_the_product_leaves_its_error():
    a, b = factors(torch.float16, one_sign=True)
    centered = (a.double() @ b.double() * (1 - 4e-4) - K / 4).float().cuda()
    assert_close(centered, lambda a, b: torch.einsum("mk,kn->mn", a, b) - K / 4, a, b, rounding="once")


def test_fast_accumulation_needs_its_setting():
    a, b = factors(torch.float8_e4m3fn, one_sign=True)
    fast = Cores(a.dtype, 13, 32)
    result = fast.product(a, b)
    assert 'settings={"float8_fast_accum": True}' in fast.failure(result, a, b)
    assert Cores(a.dtype, 13, 32, setting="float8_fast_accum").failure(result, a, b) is None


@SIGNS
def test_a_wrong_scale_block_fails(one_sign):
    a, b = factors(torch.float8_e4m3fn, one_sign, k=2048)
    scales = 1 + torch.arange(16.0) % 2
    blocks = torch.stack(
        [CORES["e4m3, sm_89"].product(*pair) for pair in zip(a.split(128, 1), b.split(128))], -1
    )

    def reference(a, b, scales):
        return (a.float() * scales.repeat_interleave(128)) @ b.float()

    assert_close((blocks @ scales.double()).float().cuda(), reference, a, b, scales)
    wrong = torch.cat([scales[:-1], scales[-2:-1]])
    with pytest.raises(CheckFailed, match="RMSE"):
        assert_close((blocks @ wrong.double()).float().cuda(), reference, a, b, scales)


def test_float8_weights_do_not_excuse_13_bits():
    a, b = factors(torch.float8_e4m3fn, one_sign=True, k=1024)
    result = CORES["e4m3, sm_89"].product(a, b).float().cuda()
    assert_close(result, torch.matmul, a, b, rounding="once")
    with pytest.raises(CheckFailed, match="RMSE"):
        assert_close(result, torch.matmul, a.bfloat16(), b, rounding="once")


def spelt_out(q, k, v):
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v


def heads(dtype, one_sign, keys):
    generator = torch.Generator().manual_seed(0)
    q, k, v = (torch.randn(1, 1, rows, 32, generator=generator) for rows in (4, keys, keys))
    return q.to(dtype), k.to(dtype), (v.abs() if one_sign else v).to(dtype)


@pytest.mark.parametrize("reference", [F.scaled_dot_product_attention, spelt_out])
def test_attention_in_float8_may_round_its_weights_to_float8(reference):
    q, k, v = heads(torch.float8_e4m3fn, one_sign=False, keys=512)
    scores = q.double() @ k.double().mT * 32**-0.5
    weights = (scores - scores.amax(-1, True)).exp()

    def result(keys):
        rounded = weights.to(q.dtype).double()[..., :keys]
        return (rounded @ v.double()[..., :keys, :] / weights[..., :keys].sum(-1, True)).half().cuda()

    assert_close(result(512), reference, q, k, v)
    with pytest.raises(CheckFailed, match="RMSE"):
        assert_close(result(480), reference, q, k, v)
    with pytest.raises(CheckFailed, match="RMSE"):
        assert_close(result(512), reference, q.half(), k, v)


# These run on the virtual GPU's tensor cores.


@SIGNS
def test_a_long_product_and_its_gradients_pass(one_sign):
    example = on_gpu(factors(torch.float16, one_sign))
    report = run(Matmul.apply, lambda a, b: a @ b, example)
    assert report.passed and "gradient" in report.results[0]["passed"], report
    assert "uses" not in str(report)
    assert_close(matmul(*example, torch.float32), in_float32, *example)


def test_tf32_fails_by_name_and_passes_with_its_setting():
    example = on_gpu(factors(torch.float32, one_sign=True))
    place = r"uses TF32 at \S*product_kernels.py:\d+"
    report = run(Matmul.apply, lambda a, b: a @ b, example)
    assert causes(report) - {("element", "tf32")} == {("rmse", "tf32")}
    assert re.search(place + '; if that is by design, add `settings={"tf32": True}`', str(report))
    assert "tf32" in report.results[0]["imprecise"][0]["instruction"]
    report = run(Matmul.apply, lambda a, b: a @ b, example, settings=TF32)
    assert "tf32" in used(report) and re.search(place + ", and was judged with `", str(report))
    assert "tf32" in used(run(matmul_of_two, None, example, like="aten::mm", settings=TF32))

    report = run(lambda a, b: matmul(a[:, 256:], b[256:]), lambda a, b: a @ b, example)
    assert ("rmse", None) in causes(report) and re.search(place + ", and was judged without", str(report))


def test_tf32_in_the_backward_pass_alone_is_named():
    class Backward(Matmul):
        @staticmethod
        def forward(context, a, b):
            context.save_for_backward(a, b)
            return a @ b

    example = on_gpu(factors(torch.float32, one_sign=False, side=8, k=40))
    report = run(Backward.apply, lambda a, b: a @ b, example)
    assert causes(report) == {("gradient", "tf32")} and "uses TF32 at" in str(report)


def matmul_of_two(a, b):
    return matmul(a, b)


def test_the_default_samples_catch_a_half_accumulator():
    example = on_gpu(torch.randn(sizes).half() for sizes in ((4, 64), (64, 6)))
    report = run(
        lambda a, b: matmul(a, b, total=tl.float16), lambda a, b: a @ b, example, samples="positive/*=16384"
    )
    assert not report.passed and "uses a float16 accumulator at" in str(report)


@SIGNS
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_long_attention_passes(dtype, one_sign):
    q, k, v = on_gpu(heads(dtype, one_sign, keys=K))
    close = functools.partial(assert_close, settings=TF32 if dtype == torch.float32 else None)
    close(attention(q, k, v), F.scaled_dot_product_attention, q, k, v)
    if not one_sign:
        with pytest.raises(CheckFailed, match="RMSE"):
            close(attention(q, k[..., 32:, :], v[..., 32:, :]), F.scaled_dot_product_attention, q, k, v)


@triton.jit
def promoting_kernel(a, b, c):
    rows, columns, at = tl.arange(0, 64)[:, None], tl.arange(0, 16)[None, :], tl.arange(0, 128)
    total = tl.zeros((64, 16), tl.float32)
    for start in range(0, 1024, 128):
        left = tl.load(a + rows * 1024 + start + at[None, :])
        right = tl.load(b + columns * 1024 + start + at[:, None])
        total = tl.dot(left, right, total, max_num_imprecise_acc=128)
    tl.store(c + rows * 16 + columns, total)


def promoting(a, b):
    c = torch.empty(64, 16, device=a.device)
    promoting_kernel[(1,)](a, b, c)
    return c


def test_tritons_promotion_of_float8_passes_on_hopper():
    example = on_gpu(torch.rand(rows, 1024).to(torch.float8_e4m3fn) for rows in (64, 16))
    report = run(promoting, lambda a, b: in_float32(a, b.T), example, arch="sm_90", isolate=True)
    assert "float8_tensor_cores" in used(report)


@triton.jit
def tanh_kernel(x, y, IS_FAST: tl.constexpr):
    u = tl.load(x + tl.arange(0, 128))
    if IS_FAST:
        w = tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=r,r", [u], tl.float32, True, 1)
    else:
        w = (tl.exp(u) - tl.exp(-u)) / (tl.exp(u) + tl.exp(-u)) + 0 * tl.erf(u)
    tl.store(y + tl.arange(0, 128), w)


def tanh(is_fast, factor=1):
    def launch(x):
        y = torch.empty_like(x)
        tanh_kernel[(1,)](x, y, is_fast)
        return y * factor

    return launch


def test_fast_math_fails_by_name_and_passes_with_its_setting():
    example = (torch.linspace(0.5, 3, 128, device="cuda"),)
    fast = {"settings": {"fast_math": True}}
    report = run(tanh(True), torch.tanh, example)
    assert re.search(r'uses fast math at \S*test_products.py:\d+.*settings={"fast_math": True}', str(report))
    assert "fast_math" in used(run(tanh(True), torch.tanh, example, **fast))
    assert "fast_math" in used(run(tanh(True), None, example, like="aten::tanh", **fast))
    assert ("rmse", None) in causes(run(tanh(True, 1.005), torch.tanh, example, **fast))
    report = run(tanh(False, 1.0001), torch.tanh, example)
    assert not report.passed and "fast" not in str(report).replace("test_fast_math", "")
