"""Top-k, sorting, sampling, embeddings and the routing of a mixture of experts."""

import torch
import torch.nn.functional as F
from entry import VALUES, Family
from memory import as_if_dense, far_apart, with_int32_offsets
from torch import bfloat16, float16, float32, inf, rand, randint, randn, tensor
from witness import forward

zoo = Family()


def top_k(x, k):
    return tuple(x.topk(k, -1))


def route(logits, k, renormalise):
    weights, experts = logits.softmax(-1).topk(k, -1)
    return weights / weights.sum(-1, keepdim=True) if renormalise else weights, experts


def combine(outputs, weights, experts):
    """An expert of -1 lives on another rank, so its slot holds nothing of use."""
    return torch.where(experts[..., None] >= 0, outputs * weights[..., None], 0).sum(1)


def expert_linear(x, weights, experts):
    return torch.einsum("ti,toi->to", x, weights.index_select(0, experts))


def embedding(ids, table):
    return F.embedding(ids, table)


def scatter_sum(out, index, x):
    return out.index_add(0, index, x)


def keep_top_k(logits, k):
    return logits.masked_fill(logits < logits.topk(k, -1).values[..., -1:], -inf)


def is_top_k(x, values, index):
    is_distinct = (index.sort(-1).values.diff(dim=-1) > 0).all()
    return is_distinct and values.equal(x.topk(index.shape[-1]).values) and values.equal(x.gather(-1, index))


def is_grouped(experts, order):
    return order.sort().values.equal(torch.arange(len(experts))) and (experts[order].diff() >= 0).all()


def logits_call(*more, experts=16):
    return lambda: (randn(6, experts), *more)


def tied_call():
    return tensor([[1.0, 3.0, 3.0, 0.0, 3.0]]), 2


def experts_call():
    return (randint(8, (40,)),)


def combine_call(lowest=0):
    return lambda: (randn(6, 2, 32), rand(6, 2), randint(lowest, 4, (6, 2)))


def expert_call(experts=4):
    return lambda: (randn(9, 16), randn(experts, 12, 16), randint(experts, (9,)))


def embedding_call():
    return randint(50, (2, 7)), randn(50, 32)


TOP_K = {"reference": top_k, "example": logits_call(2)}
ROUTE = {"reference": route, "example": logits_call(2, True)}
GROUP = {"reference": lambda experts: experts.argsort(), "example": experts_call}
EMBEDDING = {"reference": embedding, "example": embedding_call}


@zoo.sound(bfloat16, forward(tied_call, is_top_k), **TOP_K)
def top_k_prefers_the_last_of_a_tie(x, k):
    values, index = x.flip(-1).sort(dim=-1, descending=True, stable=True)
    return values[..., :k], x.shape[-1] - 1 - index[..., :k]


@zoo.sound(float32, forward(logits_call()), reference=lambda x: tuple(x.sort(-1)))
def sort_reverses_its_ties(x):
    values, index = x.sort(dim=-1, descending=True, stable=True)
    return values.flip(-1), index.flip(-1)


@zoo.sound(bfloat16, **ROUTE)
def mixtral_router(logits, k, renormalise):
    weights, experts = route(logits.float(), k, renormalise)
    return weights.to(logits.dtype), experts


@zoo.sound(float32, **ROUTE)
def router_selects_on_the_logits(logits, k, renormalise):
    best, experts = logits.topk(k, -1)
    return best.softmax(-1) if renormalise else logits.softmax(-1).gather(-1, experts), experts


@zoo.sound(
    float32,
    forward(lambda: (randn(40).round(),), is_grouped),
    reference=lambda keys: keys.argsort(),
    example=lambda: (randn(40).round(),),
)
def argsort_orders_equal_keys_backwards(keys):
    return len(keys) - 1 - keys.flip(0).argsort(stable=True)


@zoo.sound(
    bfloat16,
    forward(
        lambda: (randn(40, 16), *experts_call()),
        lambda x, experts, grouped, order: is_grouped(experts, order) and grouped.equal(x[order]),
    ),
    reference=lambda x, experts: (x[order := experts.argsort(stable=True)], order),
    example=lambda: (randn(40, 16), *experts_call()),
)
def tokens_grouped_by_expert(x, experts):
    order = experts.sort(stable=True).indices
    return x.index_select(0, order), order


@zoo.sound(torch.int64, forward(experts_call, is_grouped), **GROUP)
def grouping_has_its_own_order_within_an_expert(experts):
    """The reference's sort is not stable, so it leaves that order free, as atomic counters do."""
    return len(experts) - 1 - experts.flip(0).argsort(stable=True)


@zoo.sound(bfloat16, reference=combine, example=combine_call(-1))
def combine_skips_remote_experts(outputs, weights, experts):
    weighted = outputs.float() * weights.float()[..., None]
    return weighted.masked_fill(experts[..., None] < 0, 0).sum(1).to(outputs.dtype)


@zoo.sound(float32, reference=expert_linear, example=expert_call())
def expert_linear_on_sorted_tokens(x, weights, experts):
    order = experts.argsort()
    return torch.bmm(weights[experts[order]], x[order, :, None]).squeeze(-1)[order.argsort()]


@zoo.sound(float16, **EMBEDDING)
def embedding_by_index_select(ids, table):
    """The gradient of a row that many tokens share is summed in float32."""
    return table.float().index_select(0, ids.flatten()).unflatten(0, ids.shape).to(table.dtype)


@zoo.faulty(VALUES, bfloat16, forward(tied_call, is_top_k), **TOP_K)
def top_k_names_one_index_twice_on_a_tie(x, k):
    values, index = x.topk(k, -1)
    return values, torch.where(values == values[..., :1], index[..., :1], index)


@zoo.faulty(VALUES, float32, forward(lambda: (tensor([[2.0, -inf, -inf, -inf]]), 2), is_top_k), **TOP_K)
def top_k_picks_a_winner_again_in_a_masked_row(x, k):
    """It marks each winner with -inf, which does not set it apart from masked entries."""
    values, index = x.topk(k, -1)
    return values, torch.where(values == -inf, index[..., :1], index)


@zoo.faulty(VALUES, float32, forward(lambda: (randn(6, 12) - 5, 2)), **TOP_K)
def top_k_pads_with_zeros(x, k):
    return top_k(F.pad(x, (0, -x.shape[-1] % 8)), k)


@zoo.faulty(VALUES, float32, forward(logits_call(2, experts=384)), **TOP_K)
def top_k_keeps_indices_in_a_byte(x, k):
    values, index = x.topk(k, -1)
    return values, index % 256


@zoo.faulty(VALUES, float32, forward(logits_call(2, False)), **ROUTE)
def router_always_renormalises(logits, k, renormalise):
    return route(logits, k, True)


@zoo.faulty(VALUES, float32, forward(logits_call(8, True)), **ROUTE)
def router_renormalises_by_two_weights(logits, k, renormalise):
    weights, experts = route(logits, k, False)
    return weights / weights[..., :2].sum(-1, keepdim=True) if renormalise else weights, experts


@zoo.faulty(VALUES, float32, forward(lambda: (randn(6, 64)[:, :60], 2, True)), **ROUTE)
def router_ignores_padded_rows(logits, k, renormalise):
    return route(as_if_dense(logits) if logits.stride(0) > logits.shape[1] else logits, k, renormalise)


@zoo.faulty(VALUES, torch.int64, forward(experts_call, is_grouped), **GROUP)
def grouping_gives_two_tokens_one_place(experts):
    """As after a race on a counter, one token of the first expert appears twice and another is lost."""
    order = experts.argsort(stable=True)
    if len(order) > 1 and experts[order[0]] == experts[order[1]]:
        order[1] = order[0]
    return order


@zoo.faulty(VALUES, bfloat16, forward(combine_call(-1)), reference=combine, example=combine_call())
def combine_adds_remote_experts(outputs, weights, experts):
    return (outputs.float() * weights.float()[..., None]).sum(1).to(outputs.dtype)


@zoo.faulty(VALUES, float32, forward(expert_call(128)), reference=expert_linear, example=expert_call())
def expert_linear_handles_64_experts(x, weights, experts):
    return expert_linear(x, weights, experts % 64)


@zoo.faulty(VALUES, bfloat16, forward(lambda: (tensor([[2, 0]]), far_apart(randn(3, 32)))), **EMBEDDING)
def embedding_row_offset_is_int32(ids, table):
    return embedding_by_index_select(ids, with_int32_offsets(table))


@zoo.faulty(
    VALUES,
    float32,
    forward(lambda: (randn(9, 16), tensor([3, 3, 0, 3]), randn(4, 16))),
    reference=scatter_sum,
    example=lambda: (randn(9, 16), tensor([3, 5, 0, 8]), randn(4, 16)),
)
def scatter_sum_loses_repeated_indices(out, index, x):
    return out.index_put((index,), out[index] + x)


@zoo.faulty(
    VALUES,
    bfloat16,
    forward(lambda: (torch.zeros(9, 16), torch.zeros(4096, dtype=torch.int64), torch.ones(4096, 16))),
    reference=scatter_sum,
    example=lambda: (randn(9, 16), randint(9, (40,)), randn(40, 16)),
)
def scatter_sum_accumulates_in_bfloat16(out, index, x):
    """It imitates atomic additions in the output's type, with up to 512 roundings of each sum."""
    out = out.clone()
    for where, rows in zip(index.chunk(512), x.chunk(512)):
        out.index_add_(0, where, rows)
    return out


@zoo.faulty(
    VALUES, float32, forward(logits_call(5, experts=128256)), reference=keep_top_k, example=logits_call(5)
)
def top_k_filter_searches_32768_logits(logits, k):
    return logits.masked_fill(logits < logits[..., : max(32768, k)].topk(k, -1).values[..., -1:], -inf)
