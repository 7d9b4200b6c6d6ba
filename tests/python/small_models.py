"""A small language model with a cache, and helpers for the tests of compare()."""

import copy

import torch
import torch.nn.functional as F
from torch import nn
from torch_crossref import compare

# The tensors are tiny, and idle threads would take the core of the test that runs beside this one.
torch.set_num_threads(1)

WIDTH, HEADS, WORDS = 32, 4, 50


class Cache:
    def __init__(self):
        self.keys, self.values = {}, {}

    def update(self, layer, keys, values):
        for store, new in (self.keys, keys), (self.values, values):
            store[layer] = torch.cat([store[layer], new], 2) if layer in store else new
        return self.keys[layer], self.values[layer]

    def __len__(self):
        return self.keys[0].shape[2] if self.keys else 0


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(1 + 0.1 * torch.randn(WIDTH))
        self.eps = 1e-5

    def forward(self, x):
        wide = x.float()
        wide = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + self.eps)
        return self.weight * wide.to(x.dtype)


class Attention(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.is_fused = False

    def forward(self, x, mask, cache=None):
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        if cache is not None:
            k, v = cache.update(self.layer, k, v)
        dropout = 0.1 * self.training
        if self.is_fused:
            mixed = F.scaled_dot_product_attention(q, k, v, mask, dropout)
        else:
            mixed = F.dropout((q @ k.mT * q.shape[-1] ** -0.5 + mask).softmax(-1), dropout) @ v
        return self.out(mixed.transpose(1, 2).flatten(2))


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.act = nn.Linear(WIDTH, 64), nn.GELU()
        self.down, self.drop = nn.Linear(64, WIDTH), nn.Dropout(0.1)

    def forward(self, x):
        return self.drop(self.down(self.act(self.up(x))))


class Block(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.norm1, self.attention, self.norm2, self.mlp = Norm(), Attention(layer), Norm(), Mlp()

    def forward(self, x, mask, cache=None):
        x = x + self.attention(self.norm1(x), mask, cache)
        return x + self.mlp(self.norm2(x))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.ModuleList(Block(layer) for layer in range(2))
        self.head = nn.Linear(WIDTH, WORDS)
        self.is_fused, self.lookahead, self.checkpoints = False, 0, None

    def forward(self, ids, cache=None):
        x, past = self.embed(ids), 0 if cache is None else len(cache)
        mask = torch.ones(1, 1, ids.shape[1], past + ids.shape[1], dtype=torch.bool)
        mask = mask.tril(past + self.lookahead)
        if not self.is_fused:
            mask = torch.zeros(mask.shape, dtype=x.dtype).masked_fill(~mask, torch.finfo(x.dtype).min)
        for block in self.blocks:
            if self.checkpoints is None:
                x = block(x, mask, cache)
            else:
                x = torch.utils.checkpoint.checkpoint(block, x, mask, use_reentrant=self.checkpoints)
        return {"logits": self.head(x)}

    @torch.no_grad()
    def generate(self, ids, steps=7):
        cache, tokens = Cache(), [ids]
        for _ in range(steps):
            tokens.append(torch.multinomial(self(tokens[-1], cache)["logits"][:, -1].softmax(-1), 1))
        return torch.cat(tokens, 1)


IDS = torch.randint(WORDS, (2, 9), generator=torch.Generator().manual_seed(0))


def pair(dtype=torch.float32):
    """The old model with eager attention, and a copy with fused attention and a boolean mask."""
    torch.manual_seed(0)
    old = Model().to(dtype).eval()
    new = copy.deepcopy(old)
    for module in new.modules():
        module.is_fused = True
    return old, new


def train(model):
    model.train()
    with torch.autocast("cpu", torch.bfloat16):
        loss = F.cross_entropy(model(IDS)["logits"].flatten(0, 1), IDS.flatten())
    loss.backward()
    return loss.item()


def named(report):
    assert report.status == (1 if report.culprits else 0), report
    return [culprit["module"] for culprit in report.culprits]


def only_culprit(old, new, *inputs, **options):
    report = compare(old, new, *inputs, **options)
    assert len(named(report)) == 1 and report.culprits[0]["confirmed"], report
    return report.culprits[0]


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)
