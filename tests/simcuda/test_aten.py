"""ATen's own ops on the virtual GPU: the CPU's values, with CUDA's behaviour."""

import copy
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right
from torch.testing import assert_close
from torch.utils.data import DataLoader


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def output_and_gradients(function, inputs, parameters=()):
    inputs = [each.detach().requires_grad_(each.is_floating_point()) for each in inputs]
    output = function(*inputs)
    output = output[0] if isinstance(output, tuple) else output
    weights = torch.arange(output.numel(), device=output.device).remainder(7).sub(3).view(output.shape)
    wanted = [each for each in (*inputs, *parameters) if each.requires_grad]
    return [output, *torch.autograd.grad(output, wanted, weights.to(output.dtype) / 4)]


def assert_near(actual, exact, tolerance):
    assert all(each.is_cuda for each in actual)
    assert_close(actual, exact, check_device=False, check_dtype=False, rtol=tolerance, atol=tolerance)


LAYERS = {
    "linear": (lambda: nn.Linear(6, 3), (4, 6)),
    "conv1d": (lambda: nn.Conv1d(2, 3, 3, dilation=2), (2, 2, 9)),
    "depthwise": (lambda: nn.Conv2d(4, 4, 3, groups=4), (2, 4, 5, 5)),
    "transposed": (lambda: nn.ConvTranspose3d(2, 3, 2, stride=2), (1, 2, 2, 3, 2)),
    "batch_norm": (lambda: nn.BatchNorm2d(3), (4, 3, 2, 2)),
    "batch_norm_eval": (lambda: nn.BatchNorm2d(3).eval(), (4, 3, 2, 2)),
    "instance_norm": (lambda: nn.InstanceNorm1d(3, affine=True, track_running_stats=True), (2, 3, 8)),
    "group_norm": (lambda: nn.GroupNorm(2, 4), (2, 4, 5)),
    "layer_norm": (lambda: nn.LayerNorm(8), (3, 8)),
    "rms_norm": (lambda: nn.RMSNorm((2, 4), eps=1e-5), (3, 2, 4)),
    "lstm": (lambda: nn.LSTM(3, 4, num_layers=2, bidirectional=True), (3, 2, 3)),
    "gru": (lambda: nn.GRU(3, 4, batch_first=True), (2, 3, 3)),
    "gru_cell_without_bias": (lambda: nn.GRUCell(3, 4, bias=False), (2, 3)),
    "rnn": (lambda: nn.RNN(3, 4), (3, 2, 3)),
    "transformer": (lambda: nn.TransformerEncoderLayer(16, 2, 8, 0.0, "gelu"), (3, 2, 16)),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 2e-2)])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_gives_the_values_gradients_and_statistics_of_float64(name, dtype, tolerance):
    make, shape = LAYERS[name]
    layer, x = make().to(dtype), torch.randn(shape).to(dtype)
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -0.5, 0.5)
    exact, layer = copy.deepcopy(layer).double(), layer.cuda()
    actual = output_and_gradients(layer, [x.cuda()], layer.parameters())
    assert {each.dtype for each in actual} == {dtype}
    expected = output_and_gradients(exact, [x.double()], exact.parameters())
    assert_near([*actual, *layer.buffers()], [*expected, *exact.buffers()], tolerance)


def test_grid_sample_and_ctc_loss_need_no_cudnn():
    def sample(image, grid):
        return F.grid_sample(image, grid, align_corners=True)

    def loss(scores):
        targets = torch.tensor([1, 2, 2, 1], dtype=torch.int32)
        return F.ctc_loss(scores.log_softmax(2), targets, [5, 5], [2, 2], reduction="none")

    for function, shapes in ((sample, [(1, 2, 4, 4), (1, 3, 3, 2)]), (loss, [(5, 2, 3)])):
        inputs = [torch.randn(shape) for shape in shapes]
        actual = output_and_gradients(function, [each.cuda() for each in inputs])
        assert_near(actual, output_and_gradients(function, inputs), 1e-5)


FLASH, EFFICIENT = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION


@pytest.mark.parametrize(
    ("backend", "key_shape", "has_bias", "options"),
    [
        (FLASH, (2, 4, 5, 8), False, {"is_causal": True}),
        (FLASH, (2, 2, 7, 8), False, {"enable_gqa": True, "scale": 0.5}),
        (FLASH, (2, 4, 7, 8), False, {"attn_mask": causal_lower_right(5, 7)}),
        (EFFICIENT, (2, 4, 7, 8), False, {"is_causal": True}),
        (EFFICIENT, (2, 4, 7, 8), True, {}),
        (SDPBackend.CUDNN_ATTENTION, (2, 4, 7, 8), False, {"is_causal": True}),
    ],
)
def test_each_fused_attention_gives_the_values_and_gradients_of_float64(
    backend, key_shape, has_bias, options
):
    def attend(*tensors):
        return F.scaled_dot_product_attention(*tensors, **options)

    shapes = [(2, 4, 5, 8), key_shape, key_shape, *([(5, 7)] if has_bias else [])]
    inputs = [torch.randn(shape).half() for shape in shapes]
    with sdpa_kernel(backend):
        actual = output_and_gradients(attend, [each.cuda() for each in inputs])
    assert_near(actual, output_and_gradients(attend, [each.double() for each in inputs]), 5e-3)


@pytest.mark.parametrize("backend", [FLASH, EFFICIENT])
def test_attention_drops_the_same_weights_forwards_and_backwards(backend):
    query = torch.randn(1, 1, 8, 8, device="cuda").half()
    value = torch.eye(8, device="cuda").half().view_as(query).requires_grad_()
    with sdpa_kernel(backend):
        weights = F.scaled_dot_product_attention(query, query, value, dropout_p=0.5)
    weights.backward(value.detach())
    assert 10 < (weights == 0).sum() < 54
    assert_close(value.grad, weights.mT)


@pytest.mark.parametrize("options", [{"foreach": True}, {"fused": True}])
@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.SGD])
def test_optimizers_take_the_steps_of_the_cpu(kind, options):
    def train(device, **options):
        parameters = [torch.arange(1.0, size, device=device).requires_grad_() for size in (3, 6)]
        optimizer = kind(parameters, lr=0.1, weight_decay=0.1, **options)
        for _ in range(3):
            optimizer.zero_grad()
            sum(each.sin().sum() for each in parameters).backward()
            nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
        return parameters

    assert_near(train("cuda", **options), train("cpu"), 1e-5)


def test_autocast_and_the_gradient_scaler_skip_a_step_that_overflows():
    layer = nn.Linear(4, 3).cuda()
    optimizer, scaler = torch.optim.SGD(layer.parameters(), lr=0.1), torch.amp.GradScaler(init_scale=4)
    for size, changes, scale in ((1.0, True, 4), (1e6, False, 2)):
        before = layer.weight.detach().clone()
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            scores = layer(torch.full((2, 4), size, device="cuda"))
            loss = scores.log_softmax(1)[0, 0]
        assert (scores.dtype, loss.dtype) == (torch.float16, torch.float32)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        assert (not torch.equal(layer.weight, before), scaler.get_scale()) == (changes, scale)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@torch.no_grad()
def test_an_encoder_skips_padding_in_inference():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 8, batch_first=True), 2).eval()
    x, padding = torch.randn(2, 3, 16), torch.tensor([[False, False, True], [False] * 3])
    expected = encoder(x, src_key_padding_mask=padding)
    assert_near([encoder.cuda()(x.cuda(), src_key_padding_mask=padding.cuda())], [expected], 1e-5)


def test_a_write_to_a_lazy_clone_leaves_its_source_alone():
    x = torch.ones(2, device="cuda")
    assert (x._lazy_clone().add_(1).tolist(), x.tolist()) == ([2, 2], [1, 1])


def test_dtypes_and_layouts_are_cudas():
    x = torch.randn(4, 4, device="cuda").bfloat16()
    assert [each.dtype for each in torch.native_layer_norm(x, [4], None, None, 1e-5)[1:]] == [torch.float] * 2
    assert_close(torch.mm(x, x, out_dtype=torch.float32), x.float() @ x.float())
    weight = torch.randn(4, 3, 2, 2, device="cuda").to(memory_format=torch.channels_last)
    output = F.conv2d(torch.randn(2, 3, 5, 5, device="cuda"), weight, dilation=2)
    assert output.is_contiguous(memory_format=torch.channels_last)
    with pytest.raises(NotImplementedError, match="not implemented for 'Long'"):
        x.long() @ x.long()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x + torch.ones(2),
        lambda x: x + x.to("cuda:1"),
        lambda x: torch.cat([x, torch.ones(2)]),
        lambda x: torch.tensor(1.0).add_(x[0]),
        lambda x: torch.neg(x, out=torch.ones(2)),
        lambda x: F.embedding(torch.tensor([0]), x[None]),
        lambda x: torch.ones(2)[x.long()],
        lambda x: torch._foreach_add([x], [torch.ones(2)]),
    ],
)
def test_tensors_on_different_devices_are_an_error(call):
    with pytest.raises(RuntimeError, match="same device"):
        call(torch.ones(2, device="cuda"))


def test_scalars_and_indices_may_be_on_the_cpu():
    x = torch.arange(3.0, device="cuda") * torch.tensor(2.0)
    x[torch.tensor([0])] = 7
    assert x[torch.tensor([2, 0])].tolist() == [4, 7]


def test_an_error_in_the_shapes_is_raised_at_once_and_is_not_sticky():
    x = torch.ones(2, 3, device="cuda")
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        x @ x
    with pytest.raises(RuntimeError, match="single memory location"):
        x.view(-1)[1:].add_(x.view(-1)[:-1])
    assert x.sum().item() == 6


def test_out_arguments_are_resized_and_views_are_written_through():
    x, out = torch.arange(6.0, device="cuda").view(2, 3), torch.empty(0, device="cuda")
    assert torch.add(x.T, 1, out=out) is out
    assert (out.tolist(), out.stride()) == ([[1, 4], [2, 5], [3, 6]], (1, 3))
    x[:, 1].mul_(10)
    assert x.tolist() == [[0, 10, 2], [3, 40, 5]]
    assert x.resize_(8)[:6].tolist() == [0, 10, 2, 3, 40, 5]


@pytest.mark.parametrize("source", ["cpu", "cuda:0", "cuda:1"])
@pytest.mark.parametrize("target", ["cpu", "cuda:0"])
def test_a_copy_converts_transposes_and_broadcasts(source, target):
    values = torch.tensor([[1 + 2j, 3], [4, 5j]], device=source).T
    into = torch.zeros(2, 2, 4, dtype=torch.complex128, device=target)
    into[..., ::2].copy_(values)
    assert into.tolist() == [[[1 + 2j, 0, 4, 0], [3, 0, 5j, 0]]] * 2
    assert torch.empty_like(values, device=target).copy_(values.conj()).tolist() == [[1 - 2j, 4], [3, -5j]]


def test_copies_without_blocking_are_complete_after_a_synchronise():
    pinned = torch.arange(4.0).pin_memory()
    result = pinned.to("cuda", non_blocking=True).mul(2).to("cpu", non_blocking=True)
    torch.cuda.synchronize()
    assert (result.is_pinned(), result.tolist()) == (True, [0, 2, 4, 6])


@pytest.mark.parametrize(
    "draw",
    [torch.rand_like, F.dropout, lambda x: torch.randperm(64, device="cuda"), lambda x: x.multinomial(9)],
)
def test_random_ops_follow_the_cuda_generator_and_leave_the_cpus_alone(draw):
    x, on_cpu, state = torch.ones(64, device="cuda"), torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = draw(x), draw(x)
    torch.cuda.set_rng_state(state)
    assert torch.equal(draw(x), first) and not torch.equal(second, first)
    torch.cuda.manual_seed(1)
    assert not torch.equal(draw(x), first)
    assert torch.equal(torch.get_rng_state(), on_cpu)


def test_a_generator_must_be_of_the_tensors_device():
    def draw(device, generator):
        return torch.randn(3, device=device, generator=torch.Generator(generator).manual_seed(5))

    assert torch.equal(draw("cuda", "cuda"), draw("cuda", "cuda"))
    for devices in (("cuda", "cpu"), ("cpu", "cuda")):
        with pytest.raises(RuntimeError, match="device type for generator"):
            draw(*devices)


def test_a_graph_runs_its_ops_at_each_replay_and_not_at_the_capture():
    total, index = torch.zeros(3, device="cuda"), torch.tensor([0], device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total.add_(torch.arange(3, device="cuda"))
        picked = total[index] * 2
    assert total.tolist() == [0, 0, 0]
    graph.replay()
    index.fill_(2)
    graph.replay()
    assert (total.tolist(), picked.tolist()) == ([0, 2, 4], [8])


def test_replays_draw_the_random_numbers_that_eager_calls_would():
    def draw():
        return F.dropout(torch.rand(32, device="cuda"))

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        drawn = draw()
    torch.manual_seed(3)
    eager = [draw(), draw()]
    torch.manual_seed(3)
    for expected in eager:
        graph.replay()
        assert torch.equal(drawn, expected)


def test_a_module_trains_from_graphs():
    layer, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh()).cuda(), torch.randn(2, 4, device="cuda")
    graphed = torch.cuda.make_graphed_callables(copy.deepcopy(layer), (torch.zeros_like(x).requires_grad_(),))
    assert_close(*(output_and_gradients(each, [x], each.parameters()) for each in (graphed, layer)))


def test_memory_statistics_follow_the_tensors():
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    x = torch.ones(1 << 20, device="cuda")
    assert torch.cuda.memory_allocated() == before + (4 << 20)
    del x
    assert torch.cuda.memory_allocated() == before
    assert torch.cuda.max_memory_allocated() >= before + (4 << 20)
    free, total = torch.cuda.mem_get_info()
    assert 0 < free <= total == torch.cuda.get_device_properties(0).total_memory


def test_ordered_streams_and_timing_events_work():
    side, x = torch.cuda.Stream(), torch.ones(8, device="cuda")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        start.record()
        torch.cuda._sleep(1000)
        x.add_(1)
        end.record()
    end.wait()
    assert x.sum().item() == 16
    assert start.elapsed_time(end) > 0


def test_a_data_loader_pins_the_batches_of_its_workers():
    torch.cuda.init()
    with warnings.catch_warnings(action="ignore"):
        batches = list(DataLoader(range(6), batch_size=3, num_workers=2, pin_memory=True))
    assert all(batch.is_pinned() for batch in batches)
    assert [batch.cuda(non_blocking=True).sum().item() for batch in batches] == [3, 12]
