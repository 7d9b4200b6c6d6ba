"""Modules, each with a module as its reference. Both hold the state that they have after construction."""

import torch
import torch.nn.functional as F
from entry import GRADIENT, VALUES, Family
from torch import bfloat16, float16, float32, nn, randn
from witness import backward, forward, made

zoo = Family()

WIDTH = 32


def tokens():
    return (randn(2, 5, WIDTH),)


def images():
    return (randn(2, 6, 5, 7),)


def ids():
    return (torch.tensor([[5, 0, 49, 7, 0]]),)


def module(reference, dtype, example=tokens, fails=(), witness=forward):
    """Adds the decorated class. It and the reference are built from one seed, so their weights are equal."""

    def add(kernel):
        options = {"reference": made(reference, dtype).eval(), "example": example}
        zoo.faulty(fails, dtype, witness(example), name=kernel.__name__, **options)(
            made(kernel, dtype).eval()
        )
        return kernel

    return add


class RMSNorm(nn.RMSNorm):
    def __init__(self):
        super().__init__(WIDTH, eps=1e-6)

    def normed(self, x):
        return x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + self.eps)


class LayerNorm(nn.LayerNorm):
    def __init__(self):
        super().__init__(WIDTH)


class BatchNorm(nn.BatchNorm2d):
    def __init__(self):
        super().__init__(6)


class Embedding(nn.Embedding):
    def __init__(self):
        super().__init__(50, WIDTH, padding_idx=0)


class MLP(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up = (nn.Linear(WIDTH, 48, bias=False) for _ in range(2))
        self.down = nn.Linear(48, WIDTH, bias=False)

    def forward(self, x):
        return self.down(F.silu(self.gate(x)) * self.up(x))


class Lora(nn.Module):
    """The second factor starts at zero, so a new adapter changes nothing."""

    def __init__(self):
        super().__init__()
        self.base, self.down = nn.Linear(WIDTH, 20), nn.Linear(WIDTH, 4, bias=False)
        self.up = nn.Parameter(torch.zeros(20, 4))

    def forward(self, x):
        return self.base(x) + 2 * F.linear(self.down(x), self.up)


class SelfAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)

    def attend(self, q, k, v):
        return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 2, WIDTH // 2)).permute(2, 0, 3, 1, 4)
        return self.out(self.attend(q, k, v).transpose(1, 2).flatten(2))


class ScaleGradient(torch.autograd.Function):
    """It passes a tensor on unchanged, and multiplies its gradient by a factor."""

    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.factor, None


@module(RMSNorm, bfloat16)
class LlamaRMSNorm(RMSNorm):
    def forward(self, x):
        return self.weight * self.normed(x).to(x.dtype)


@module(LayerNorm, float16)
class Float32LayerNorm(LayerNorm):
    def forward(self, x):
        return F.layer_norm(x.float(), (WIDTH,), self.weight.float(), self.bias.float(), self.eps).to(x.dtype)


@module(BatchNorm, float32, images)
class FrozenBatchNorm(BatchNorm):
    def forward(self, x):
        scale = self.weight * torch.rsqrt(self.running_var + self.eps)
        return (x - self.running_mean[:, None, None]) * scale[:, None, None] + self.bias[:, None, None]


@module(MLP, bfloat16)
class MergedMLP(MLP):
    def forward(self, x):
        gate, up = F.linear(x, torch.cat([self.gate.weight, self.up.weight])).chunk(2, -1)
        return self.down(F.silu(gate) * up)


@module(SelfAttention, float32)
class SdpaSelfAttention(SelfAttention):
    def attend(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v)


@module(RMSNorm, bfloat16, fails=VALUES)
class RMSNormIgnoresItsWeight(RMSNorm):
    def forward(self, x):
        return self.normed(x).to(x.dtype)


@module(LayerNorm, float16, fails=VALUES)
class LayerNormAddsItsBiasBeforeTheWeight(LayerNorm):
    def forward(self, x):
        return ((F.layer_norm(x.float(), (WIDTH,)) + self.bias) * self.weight).to(x.dtype)


@module(BatchNorm, float32, images, fails=VALUES)
class BatchNormIgnoresItsRunningMean(BatchNorm):
    def forward(self, x):
        mean = torch.zeros_like(self.running_mean)
        return F.batch_norm(x, mean, self.running_var, self.weight, self.bias, eps=self.eps)


@module(Lora, bfloat16, fails=VALUES)
class LoraForgetsItsScale(Lora):
    def forward(self, x):
        return self.base(x) + F.linear(self.down(x), self.up)


@module(RMSNorm, float32, fails=VALUES)
class RMSNormKeepsACopyOfItsInitialWeight(RMSNorm):
    """Loading a checkpoint does not reach the copy."""

    def __init__(self):
        super().__init__()
        self.packed = self.weight.detach().clone()

    def forward(self, x):
        return (self.normed(x) * self.packed).to(x.dtype)


@module(RMSNorm, bfloat16, fails=GRADIENT, witness=backward)
class RMSNormDetachesItsWeight(RMSNorm):
    def forward(self, x):
        return (self.normed(x) * self.weight.detach()).to(x.dtype)


@module(LayerNorm, float32, fails=GRADIENT, witness=backward)
class LayerNormAveragesItsBiasGradient(LayerNorm):
    def forward(self, x):
        bias = ScaleGradient.apply(self.bias, 1 / max(x.numel() // WIDTH, 1))
        return F.layer_norm(x, (WIDTH,), self.weight, bias, self.eps)


@module(MLP, bfloat16, fails=GRADIENT, witness=backward)
class MLPDoublesOneWeightGradient(MLP):
    def forward(self, x):
        return self.down(F.silu(self.gate(x)) * F.linear(x, ScaleGradient.apply(self.up.weight, 2)))


@module(Embedding, float32, ids, fails=GRADIENT, witness=backward)
class EmbeddingTrainsItsPaddingRow(Embedding):
    def forward(self, input):
        return F.embedding(input, self.weight)
