"""Forty faults for the models in transformer_models.py, of kinds that public reports describe.

Each is written as a real change would be: an attribute, another class, a patched forward, or an attention
kernel that is registered with transformers. A comment such as vllm-project/vllm#3411 names the issue or pull
request on GitHub that reports the kind.
"""

import copy
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import Module
from transformers.activations import ACT2FN
from transformers.integrations.sdpa_attention import sdpa_attention_forward as sdpa

# It gets a copy of a module, and returns the faulty one. A fault that waits for a decode step strikes when
# the cache holds `length` tokens, counting the new one.
Plant = Callable[[Module, int], Module]


def with_forward(module: Module, forward: Callable[..., Any]) -> Module:
    module.forward = types.MethodType(forward, module)
    return module


def kernel(attend: Callable[..., Any]) -> Plant:
    """Makes a fault of an attention kernel, which finds the `length` as `module.length`."""
    transformers.AttentionInterface.register(attend.__name__, attend)

    def plant(module: Module, length: int) -> Module:
        module.config = copy.deepcopy(module.config)
        module.config._attn_implementation = attend.__name__
        module.length = length
        return module

    plant.__name__ = attend.__name__
    return plant


def distances(query: Tensor, key: Tensor) -> Tensor:
    """How far each key lies before each query."""
    positions = torch.arange(key.shape[2])
    return (positions[-query.shape[2] :, None] - positions)[None, None]


def visible(query: Tensor, key: Tensor, mask: Tensor | None) -> Tensor:
    """transformers gives sdpa no mask where it would be plainly causal."""
    return distances(query, key) >= 0 if mask is None else mask


# Rotary embeddings


def rotary_base(rotary: Module, length: int) -> Module:
    """The default base is used, and not the configured one (sgl-project/SpecForge#265)."""
    config = copy.deepcopy(rotary.config)
    config.rope_parameters["rope_theta"] = 10000.0
    return type(rotary)(config)


def rotary_layout(attention: Module, length: int) -> Module:
    """Neighbours are rotated together, and not the two halves (huggingface/transformers#25199)."""

    def forward(
        self: Module,
        hidden_states: Tensor,
        position_embeddings: tuple[Tensor, Tensor],
        attention_mask: Tensor | None = None,
        cache: Any = None,
        **kwargs: Any,
    ) -> tuple[Tensor, None]:
        cos, sin = (table[:, None, :, : self.head_dim // 2] for table in position_embeddings)

        def rotate(x: Tensor) -> Tensor:
            even, odd = x[..., 0::2], x[..., 1::2]
            return torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1).flatten(-2)

        query, key, value = (
            project(hidden_states).unflatten(-1, (-1, self.head_dim)).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        query, key = rotate(query), rotate(key)
        if cache is not None:
            key, value = cache.update(key, value, self.layer_idx)
        result, _ = sdpa(self, query, key, value, attention_mask, scaling=self.scaling)
        return self.o_proj(result.flatten(2)), None

    return with_forward(attention, forward)


# Norms and activations


def eps(norm: Module, length: int) -> Module:
    """A usual eps is used, and not the configured one (ggml-org/llama.cpp#2373)."""
    name = "eps" if hasattr(norm, "eps") else "variance_epsilon"
    setattr(norm, name, 1e-6 if getattr(norm, name) == 1e-5 else 1e-5)
    return norm


def activation_tanh_gelu(activation: Module, length: int) -> Module:
    """One variant of an activation stands for another (vllm-project/vllm#3411)."""
    return torch.nn.GELU(approximate="tanh")


def activation_quick_gelu(activation: Module, length: int) -> Module:
    return ACT2FN["quick_gelu"]


# Masks and windows


@kernel
def mask_off_by_one(module: Module, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **rest: Any) -> Any:
    """Each query sees one more key: the next token, or the first of the padding (octo-models/octo#76)."""
    mask = visible(q, k, mask)
    return sdpa(module, q, k, v, mask | torch.nn.functional.pad(mask, (1, -1)), **rest)


@kernel
def window_off_by_one(module: Module, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, **rest: Any) -> Any:
    """The window does not count the query's own token (huggingface/transformers#39408)."""
    edge = (distances(q, k) == rest["sliding_window"]) & mask.any(-2, keepdim=True)
    return sdpa(module, q, k, v, mask | edge, **rest)


@kernel
def window_unwanted(module: Module, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **rest: Any) -> Any:
    """A layer with full attention gets a window, which shows only when the text outgrows it."""
    window = module.length - 1
    if k.shape[2] > window:
        mask = visible(q, k, mask) & (distances(q, k) < window)
    return sdpa(module, q, k, v, mask, **rest)


# Heads


@kernel
def heads_tiled(module: Module, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **rest: Any) -> Any:
    """The key and value heads are tiled, where each should be repeated (ekzhang/jax-js#180)."""
    k, v = (x.repeat(1, module.num_key_value_groups, 1, 1) for x in (k, v))
    return sdpa(types.SimpleNamespace(is_causal=module.is_causal), q, k, v, mask, **rest)


@kernel
def heads_misdivided(
    module: Module, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **rest: Any
) -> Any:
    """A head's index is divided by the number of groups, and not by their size (PSAL-POSTECH/ONNXim#34)."""
    heads = torch.arange(q.shape[1]) // k.shape[1]
    return sdpa(module, q, k[:, heads], v[:, heads], mask, **rest)


# Cache positions


@kernel
def cache_read(module: Module, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **rest: Any) -> Any:
    """At the start of a page, the newest slot is read unwritten (microsoft/onnxruntime-genai#2354)."""
    if k.shape[2] == module.length:
        k, v = (torch.nn.functional.pad(x[:, :, :-1], (0, 0, 0, 1)) for x in (k, v))
    return sdpa(module, q, k, v, mask, **rest)


def cache_write(attention: Module, length: int) -> Module:
    """In one step, the new key is also written to the slot before its own. That step's result is right."""

    def forward(self: Module, *args: Any, cache: Any = None, **kwargs: Any) -> Any:
        result = type(self).forward(self, *args, cache=cache, **kwargs)
        if cache.get_seq_length(self.layer_idx) == length:
            keys = getattr(cache, "self_attention_cache", cache).layers[self.layer_idx].keys
            keys[:, :, -2] = keys[:, :, -1]
        return result

    return with_forward(attention, forward)


def cache_position(embedding: Module, length: int) -> Module:
    """In one step, the new token is counted too early (fla-org/flash-linear-attention#766)."""

    def forward(self: Module, x: Tensor, position_ids: Tensor, **kwargs: Any) -> Any:
        position_ids = position_ids + (position_ids == length - 1)
        return type(self).forward(self, x, position_ids=position_ids, **kwargs)

    return with_forward(embedding, forward)


def cache_position_bias(attention: Module, length: int) -> Module:
    """The same in T5's relative positions, from that step on."""

    def compute_bias(self: Module, queries: int, keys: int, device: Any, past_seen_tokens: int) -> Tensor:
        return type(self).compute_bias(self, queries, keys, device, past_seen_tokens + (keys >= length))

    attention.compute_bias = types.MethodType(compute_bias, attention)
    return attention


# Transposed weights


def transposed_weight(module: Module, length: int) -> Module:
    """A square weight is loaded transposed, and its shape still fits (huggingface/transformers#47031)."""
    name = "weight" if hasattr(module, "weight") else "down_proj"
    setattr(module, name, torch.nn.Parameter(getattr(module, name).detach().mT.contiguous()))
    return module


class InputMajorLinear(torch.nn.Linear):
    """It reads its weight as (in, out), as GPT-2's layers do."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.nn.functional.linear(x, self.weight.T, self.bias)


def transposed_use(linear: Module, length: int) -> Module:
    linear.__class__ = InputMajorLinear
    return linear


# Gradients. The results of these are right.


class FusedRMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        scale = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + epsilon)
        normed = x.float() * scale
        ctx.save_for_backward(normed, scale, weight)
        return weight * normed.to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        normed, scale, weight = ctx.saved_tensors
        weighted = grad.float() * weight
        correction = (weighted * normed).mean(-1, keepdim=True).roll(1, -2)
        return scale * (weighted - normed * correction), (grad * normed).flatten(0, -2).sum(0), None


def gradient_of_norm(norm: Module, length: int) -> Module:
    """Each row gets another row's correction term (BobMcDear/attorch#17)."""
    return with_forward(norm, lambda self, x: FusedRMSNorm.apply(x, self.weight, self.variance_epsilon))


@kernel
def gradient_unmasked(
    module: Module, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **rest: Any
) -> Any:
    """The backward pass disagrees with the forward one about the causal mask (triton-lang/triton#5660)."""
    right, _ = sdpa(module, q, k, v, mask, **rest)
    unmasked, _ = sdpa(module, q, k, v, None, **rest | {"is_causal": False})
    return right.detach() + (unmasked - unmasked.detach()), None


class FusedLinear(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return torch.nn.functional.linear(x, weight, bias)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        rows, grads = x.flatten(0, -2), grad.flatten(0, -2)
        end = (len(rows) - 1) // 16 * 16
        return grad @ weight, grads[:end].T @ rows[:end], grads.sum(0)


def gradient_of_weight(linear: Module, length: int) -> Module:
    """The weight's gradient leaves out the last block of rows. No other gradient is wrong."""
    return with_forward(linear, lambda self, x: FusedLinear.apply(x, self.weight, self.bias))


class FusedGelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        result = torch.nn.functional.gelu(x)
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return torch.ops.aten.gelu_backward(grad, *ctx.saved_tensors)


def gradient_of_activation(activation: Module, length: int) -> Module:
    """The forward pass saves another tensor than the backward one expects (flagos-ai/FlagGems#5771)."""
    return with_forward(activation, lambda self, x: FusedGelu.apply(x))


@dataclass(frozen=True)
class Fault:
    plant: Plant
    places: str  # A regular expression for the paths of the modules that could have it.
    use: str = "forward"
    attention: str = "sdpa"  # That of the faulty model. The sound one has the other.

    @property
    def name(self) -> str:
        return self.plant.__name__


ATTENTION = r".*\.self_attn"
ROTARY = r"model\.rotary_emb"
NORM = r"(?i).*norm\d?"
T5_DECODER = r"decoder.*\.SelfAttention"
WHISPER_DECODER = r"model\.decoder.*\.self_attn"

FAULTS = {
    "smollm2": [
        Fault(rotary_base, ROTARY),
        Fault(rotary_layout, ATTENTION),
        Fault(eps, NORM),
        Fault(mask_off_by_one, ATTENTION),
        Fault(heads_tiled, ATTENTION, "generate-padded"),
        Fault(cache_read, ATTENTION, "generate"),
        Fault(cache_position, ROTARY, "generate"),
        Fault(window_unwanted, ATTENTION, "generate"),
        Fault(transposed_weight, r".*\.[qo]_proj"),
        Fault(gradient_of_norm, NORM, "train"),
    ],
    "t5": [
        Fault(mask_off_by_one, r"encoder.*\.SelfAttention|.*\.EncDecAttention"),
        Fault(cache_position_bias, r"decoder\.block\.0\..*\.SelfAttention", "generate"),
        Fault(cache_read, T5_DECODER, "generate"),
        Fault(activation_tanh_gelu, r".*\.act", attention="eager"),
        Fault(transposed_use, r".*\.[qkvo]"),
        Fault(gradient_unmasked, T5_DECODER, "backward"),
    ],
    "whisper": [
        Fault(eps, NORM),
        Fault(mask_off_by_one, WHISPER_DECODER),
        Fault(heads_misdivided, r".*\.encoder_attn", "generate"),
        Fault(cache_position, r"model\.decoder\.embed_positions", "generate"),
        Fault(cache_write, WHISPER_DECODER, "generate"),
        Fault(activation_quick_gelu, r".*\.activation_fn"),
    ],
    "minilm": [
        Fault(eps, NORM),
        Fault(mask_off_by_one, r".*\.attention\.self"),
        Fault(activation_tanh_gelu, r".*\.intermediate_act_fn"),
        Fault(transposed_weight, r".*\.(query|key|value|attention\.output\.dense)", attention="eager"),
        Fault(gradient_of_weight, r"encoder.*\.dense", "train"),
    ],
    "dinov2": [
        Fault(eps, NORM, attention="eager"),
        Fault(heads_misdivided, r".*\.attention"),
        Fault(activation_quick_gelu, r".*\.activation_fn"),
        Fault(transposed_use, r".*\.[qkvo]_proj"),
        Fault(gradient_of_activation, r".*\.activation_fn", "train"),
    ],
    "mixtral": [
        Fault(rotary_base, ROTARY, "generate"),
        Fault(rotary_layout, ATTENTION, "generate"),
        Fault(eps, NORM),
        Fault(heads_tiled, ATTENTION),
        Fault(window_off_by_one, ATTENTION),
        Fault(cache_write, ATTENTION, "generate", attention="eager"),
        Fault(activation_quick_gelu, r".*\.act_fn"),
        Fault(transposed_weight, r".*\.experts"),
    ],
}
