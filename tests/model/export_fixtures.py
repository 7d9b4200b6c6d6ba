"""Exports the small models that the tests use into a folder."""

import collections
import itertools
import sys
from pathlib import Path

import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

library = torch.library.Library("faults", "DEF")
for name in ("column_major_gelu", "tanh_gelu"):
    library.define(f"{name}(Tensor x) -> Tensor")
    library.impl(name, functional.gelu, "CPU")
    library.impl(name, torch.empty_like, "Meta")

# The op that transformers exports for the experts of a mixture. The tests run without its definition.
transformers = torch.library.Library("transformers", "DEF")
transformers.define("grouped_mm_fallback(Tensor input, Tensor weight, Tensor offs) -> Tensor")
transformers.impl("grouped_mm_fallback", lambda x, weight, _: x.new_empty(len(x), weight.size(2)), "Meta")


class Function(nn.Module):
    def __init__(self, function, **modules):
        super().__init__()
        self.function = function
        for name, module in modules.items():
            setattr(self, name, module)

    def forward(self, x):
        return self.function(self, x)


class Block(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.norm = nn.LayerNorm(16)
        self.qkv = nn.Linear(16, 48)
        self.mlp = nn.Sequential(nn.Linear(16, hidden), nn.GELU(), nn.Linear(hidden, 16))

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        x = x + functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        return x + self.mlp(x)


def transformer(widths=(32, 24, 40)):
    return nn.Sequential(
        collections.OrderedDict(blocks=nn.Sequential(*map(Block, widths)), head=nn.Linear(16, 10))
    )


def convnet():
    layers = [
        nn.Conv2d(3, 8, 3),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3),
        nn.ReLU(),
    ]
    return Function(
        lambda m, x: m.fc(m.layers(x).view(2, -1)), layers=nn.Sequential(*layers), fc=nn.Linear(200, 10)
    )


class Features(nn.Module):
    """What an export can hold besides plain calls."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)
        self.tied = nn.Linear(8, 8)
        self.tied.weight = self.linear.weight
        self.register_buffer("calls", torch.zeros(8))
        self.register_buffer("shift", torch.ones(8), persistent=False)

    def forward(self, x, count, *, extra):
        y = self.linear(x) + extra["bias"]
        self.calls.add_(1)
        with torch.no_grad():
            frozen = y * 2 + self.shift
        with torch.autocast("cpu", torch.bfloat16):
            narrow = self.tied(y)
        left, _ = y.split(4, -1)
        masked = y.masked_fill(y > 1, torch.finfo(y.dtype).min)
        rows = y.reshape(x.shape[0] * x.shape[1], 8)[:, :count] * (x.shape[1] / 2)
        return frozen, (narrow, left, y.argmax(-1)), masked, rows, y[y > 0], None, x.shape[0] + 1


def gelu_then_view(gelu):
    return Function(
        lambda m, x: m.b(gelu(m.a(x)).sin().view(-1, 16)), a=nn.Linear(16, 16), b=nn.Linear(16, 16)
    )


def pointwise(_, x):
    for _ in range(3):
        x = (x.tanh() + 0.5).sigmoid()
    y = x.exp()
    x = x * x.cos() - y
    for _ in range(3):
        x = (x.sin() * 1.5).erf() + x
    return x


def overflow(m, x):
    y = m.a(x) * 600
    return m.b(y * (y.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt())


def masked_twice(m, x):
    lowest = torch.finfo(x.dtype).min
    mask = torch.zeros_like(x).masked_fill(x > 1, lowest)
    return (m.a(x) + mask + mask).softmax(-1)


def amplifier(m, x):
    y = m.a(x).tanh()
    return (y - (2 * (2 * m.a(x)).sigmoid() - 1)) * 1e4 + y


class Upcast(nn.Module):
    def forward(self, x):
        y = (x * 600).float()
        y = y * (y.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()
        return y.to(x.dtype)


class LlamaNorm(nn.Module):
    def forward(self, x):
        dtype = x.dtype
        x = x.to(torch.float32)
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        return x.to(dtype)


class T5Norm(nn.Module):
    """Its conversion back is in a branch that an export in float32 does not take."""

    def forward(self, x):
        dtype = x.dtype
        x = x * torch.rsqrt(x.to(torch.float32).pow(2).mean(-1, keepdim=True) + 1e-6)
        return x if dtype == torch.float32 else x.to(dtype)


class OneLineNorm(nn.Module):
    def forward(self, x):
        return (x.float() / x.float().pow(2).mean(-1, keepdim=True).sqrt()).to(x.dtype)


def norm_in_place(x):
    y = x.float()
    return (y * (y * 1).pow_(2).mean(-1, keepdim=True).rsqrt()).type_as(x)


class HelperNorm(nn.Module):
    """The export records only this line, and not those of the function."""

    def forward(self, x):
        return norm_in_place(x)


class ResidualNorm(nn.Module):
    """It goes on in float32 after it has made a narrow copy."""

    def forward(self, x):
        dtype = x.dtype
        x = x.float() + 1
        residual = x.to(dtype)
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True))
        return x.to(dtype) + residual / 600


class PreNorm(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.norm = norm
        self.linear = nn.Linear(16, 16)
        self.linear.weight.data *= 200

    def forward(self, x):
        return x + self.linear(self.norm(x))


class Doubled(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.norm = norm
        self.linear = nn.Linear(16, 16)

    def forward(self, x):
        return (self.linear(self.norm(x)) + x + x) / 4


class UnusedUpcast(nn.Module):
    def forward(self, x):
        wide = x.float()
        variance = x.pow(2).mean(-1, keepdim=True)
        return (wide * variance.rsqrt()).to(x.dtype)


class Narrowed(nn.Module):
    def forward(self, x):
        y = x.float() * 1000
        return y.to(x.dtype) / 1000


def rotate_and_attend(x, angles):
    rotated = (x * angles.cos()).to(x.dtype)
    return (rotated @ rotated.mT).softmax(-1, dtype=torch.float32).to(x.dtype)


class HelperAttention(nn.Module):
    """Its product lies between two conversions, of which the first ends a float32 part."""

    def forward(self, x):
        angles = torch.arange(16).float()
        return rotate_and_attend(x, angles)


def counted(x):
    return torch.histc(x.argmax(-1).float(), 16, 0, 15).long()


def grouped(m, x):
    ends = (x[:4, 0] > 0).cumsum(0, dtype=torch.int32)
    ends = torch.cat([ends[:3], ends.new_full((1,), len(x))])
    return torch.ops.transformers.grouped_mm_fallback(x, m.experts.mT, ends).tanh()


def defaults(m, x):
    heads = m.norm(m.table(x.argmax(-1))).view(2, 7, 2, 8)
    return functional.scaled_dot_product_attention(heads, heads, heads, scale=8**-0.5, enable_gqa=True)


def learnt_mask(m, x):
    heads = m.a(x).view(2, 7, 2, 8).transpose(1, 2)
    return functional.scaled_dot_product_attention(heads, heads, heads, m.bias).view(-1)


def experts(m, x):
    # In a half type, the scores are all near ties.
    weights, chosen = (1 + 0.1 * functional.gelu(m.router(x))).topk(2)
    return (torch.einsum("btkij,btj->btki", m.experts[chosen], x) * weights[..., None]).sum(2)


def written_view(m, x):
    y = m.conv(x)
    flat = y.flatten(1)
    y.relu_()
    return flat + 1


class RewrittenWeights(nn.Module):
    """Its matrices are large enough to be let go between their uses."""

    def __init__(self):
        super().__init__()
        for name in ("direct", "viewed"):
            self.register_buffer(name, torch.randn(256, 256) / 16)

    def forward(self, x):
        x = functional.linear(functional.linear(x, self.direct), self.viewed)
        self.direct.neg_()
        self.viewed[:100].zero_()
        return functional.linear(functional.linear(x, self.direct), self.viewed)


def deep(layers):
    def forward(_, x):
        for _ in range(layers):
            x = (x * 0.5).tanh() + 0.25
        return x

    return Function(forward)


def export(name, model, *args, **options):
    program = torch.export.export(model.eval(), args, **options)
    torch.export.save(program, folder / f"{name}.pt2")
    return program


folder = Path(sys.argv[1])
torch.manual_seed(0)
tokens = torch.randn(2, 7, 16)
program = export(
    "transformer", transformer(), tokens, dynamic_shapes=({0: Dim("batch", max=8), 1: Dim("length")},)
)
torch.export.save(program.run_decompositions(), folder / "decomposed.pt2")
export("convnet", convnet(), torch.randn(2, 3, 16, 16))
shapes = {"x": {0: Dim("batch"), 1: 2 * Dim("pairs") + 1}, "count": None, "extra": {"bias": None}}
export(
    "features",
    Features(),
    torch.randn(2, 5, 8),
    3,
    kwargs={"extra": {"bias": torch.randn(8)}},
    dynamic_shapes=shapes,
)
export("view", gelu_then_view(functional.gelu), tokens)
export("custom_view", gelu_then_view(torch.ops.faults.column_major_gelu), tokens)
export("custom_value", gelu_then_view(torch.ops.faults.tanh_gelu), tokens)
export(
    "two_gelus",
    Function(lambda m, x: functional.gelu(m.a(x)) * functional.gelu(x), a=nn.Linear(16, 16)),
    tokens,
)
export("pointwise", Function(pointwise), tokens)
export("overflow", Function(overflow, a=nn.Linear(16, 16), b=nn.Linear(16, 16)), tokens)
export("masked_twice", Function(masked_twice, a=nn.Linear(16, 16)), tokens)
export("amplifier", Function(amplifier, a=nn.Linear(16, 16)), tokens)
export("loss", Function(lambda m, x: m.net(x).square().mean(), net=transformer((32,))), tokens)
export("rms", Function(lambda m, x: m.norm(x + x.sin()).softmax(-1), norm=nn.RMSNorm(16, eps=1e-6)), tokens)
export("cond", Function(lambda _, x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))), tokens)
export("dropout", Function(lambda _, x: functional.dropout(x, 0.5, training=True)), tokens)
export("upcast", nn.Sequential(nn.Linear(16, 16), Upcast(), nn.Linear(16, 16)), tokens)
norms = (LlamaNorm, T5Norm, OneLineNorm, HelperNorm, ResidualNorm, LlamaNorm)
export("pre_norm", nn.Sequential(*(PreNorm(norm()) for norm in norms)), 300 * tokens)
for norm in (LlamaNorm, T5Norm):
    export(f"residual_{norm.__name__}", Doubled(norm()), 50000 * tokens.tanh())
export("unused_upcast", UnusedUpcast(), 300 * tokens)
export("helper_attention", HelperAttention(), 300 * tokens)
export("narrowed", Narrowed(), 300 * tokens)
export("large_weight", nn.Linear(448, 448), torch.randn(2, 448))
export("counted", Function(lambda _, x: counted(x)), tokens)
for name, width in (("grouped", 16), ("grouped_unaligned", 6)):
    export(name, Function(grouped, experts=nn.Parameter(torch.randn(4, width, 16) / 4)), torch.randn(12, 16))
export("defaults", Function(defaults, table=nn.Embedding(16, 16, 3), norm=nn.LayerNorm(16)), tokens)
export(
    "learnt_mask", Function(learnt_mask, a=nn.Linear(16, 16), bias=nn.Parameter(torch.randn(7, 7))), tokens
)
export(
    "experts",
    Function(experts, router=nn.Linear(16, 8), experts=nn.Parameter(torch.randn(8, 16, 16))),
    torch.randn(4, 16, 16),
)
export("written_view", Function(written_view, conv=nn.Conv2d(3, 4, 3)), torch.randn(2, 3, 6, 6))
export(
    "classifier",
    nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 10), nn.Softmax(-1)),
    torch.randn(1, 16),
)
export("selection", Function(lambda m, x: (y := m.a(x))[y > 0.3], a=nn.Linear(16, 256)), tokens)
export("all_nan", Function(lambda m, x: m.a(x) * (x - 9).log(), a=nn.Linear(16, 16)), tokens)
export(
    "solve",
    Function(lambda m, x: torch.linalg.solve(m.a.weight + torch.eye(16), x.mT), a=nn.Linear(16, 16)),
    tokens,
)
export("complex", Function(lambda _, x: torch.view_as_real(x * (2 - 3j) + 1j)), tokens)
export(
    "shifts",
    Function(lambda _, x: x[:, : x.size(1) >> 1].sum() + x.new_ones(x.size(1) << 2, x.size(1) & 6).cumsum(0)),
    tokens,
    dynamic_shapes=({1: Dim.AUTO},),
)
cell = Function(lambda _, x: functional.gelu(functional.gelu(x) + x))
export("repeated", Function(lambda m, x: m.cell(m.cell(m.cell(x))), cell=cell), tokens)
pairs = [(nn.Linear(*sizes), nn.ReLU()) for sizes in itertools.pairwise((16, 8, 16, 24, 16, 40, 16))]
export("relus", nn.Sequential(*itertools.chain(*pairs)), tokens)
export("rewritten_weights", RewrittenWeights(), torch.randn(4, 256))
marked = tokens.clone()
marked.note = Path("a pickled object")
export("pickled_input", deep(1), marked)

small = export("packaged", Function(lambda m, x: m.a(x).relu().log1p(), a=nn.Linear(16, 16)), tokens)
torch._inductor.aoti_compile_and_package(small, package_path=str(folder / "sound.package.pt2"))
miscompile = {"cpp.inject_log1p_bug_TESTING_ONLY": "accuracy"}
torch._inductor.aoti_compile_and_package(
    small, package_path=str(folder / "wrong.package.pt2"), inductor_configs=miscompile
)
