"""Cross entropy and other losses."""

import torch
import torch.nn.functional as F
from entry import VALUES, Family
from memory import as_if_dense, far_apart, with_int32_offsets
from torch import bfloat16, float16, float32, inf, randint, randn, tensor
from witness import forward

zoo = Family()


def mean_loss(logits, target):
    return F.cross_entropy(logits, target)


def token_losses(logits, target):
    return F.cross_entropy(logits, target, reduction="none")


def smoothed_losses(logits, target, smoothing):
    return F.cross_entropy(logits, target, reduction="none", label_smoothing=smoothing)


def linear_loss(x, weight, target):
    return F.cross_entropy(x @ weight.T, target, reduction="sum")


def log_probs(logits, index):
    return logits.log_softmax(-1).gather(-1, index[..., None]).squeeze(-1)


def binary_losses(logits, target):
    return F.binary_cross_entropy_with_logits(logits, target, reduction="none")


def distillation(student, teacher):
    return F.kl_div(student.log_softmax(-1), teacher.softmax(-1), reduction="none").sum(-1)


def entropy(logits):
    return torch.special.entr(logits.softmax(-1)).sum(-1)


def call(*more, rows=6, vocabulary=50):
    return lambda: (randn(rows, vocabulary), randint(vocabulary, (rows,)), *more)


def padded_call():
    return randn(6, 50), tensor([-100, -100, 3, 49, 0, -100])


def linear_call(rows=6):
    return lambda: (randn(rows, 32), randn(50, 32) / 4, randint(50, (rows,)))


def picked(logits, target):
    return logits.gather(-1, target.clamp(min=0)[..., None]).squeeze(-1).float()


def losses_from(lse, logits, target):
    return (lse - picked(logits, target)).masked_fill(target == -100, 0)


MEAN = {"reference": mean_loss, "example": call()}
TOKENS = {"reference": token_losses, "example": call()}
LINEAR = {"reference": linear_loss, "example": linear_call()}


@zoo.sound(bfloat16, **MEAN)
def cross_entropy_with_a_float32_loss(logits, target):
    return F.cross_entropy(logits.float(), target)


@zoo.sound(float32, reference=token_losses, example=padded_call)
def cross_entropy_by_gather(logits, target):
    return (-picked(logits.log_softmax(-1), target)).masked_fill(target == -100, 0)


@zoo.sound(bfloat16, reference=token_losses, example=call(rows=2, vocabulary=128256))
def cross_entropy_over_a_real_vocabulary(logits, target):
    return F.nll_loss(F.log_softmax(logits, -1, dtype=float32), target, reduction="none")


@zoo.sound(float16, reference=smoothed_losses, example=call(0.1))
def smoothed_cross_entropy(logits, target, smoothing):
    return smoothed_losses(logits.float(), target, smoothing)


@zoo.sound(bfloat16, **LINEAR)
def chunked_linear_cross_entropy(x, weight, target):
    """The logits are rounded to the input's type, as a language model's head leaves them."""
    return sum(
        F.cross_entropy(F.linear(rows, weight).float(), labels, reduction="sum")
        for rows, labels in zip(x.chunk(2), target.chunk(2))
    )


@zoo.sound(bfloat16, reference=log_probs, example=lambda: (randn(2, 5, 50), randint(50, (2, 5))))
def selective_log_softmax(logits, index):
    return picked(F.log_softmax(logits, -1, dtype=float32), index).to(logits.dtype)


@zoo.sound(
    bfloat16,
    reference=lambda chosen, rejected, beta: -F.logsigmoid(beta * (chosen - rejected)),
    example=lambda: (randn(12), randn(12), 0.1),
)
def preference_loss_by_softplus(chosen, rejected, beta):
    return F.softplus(beta * (rejected.float() - chosen.float())).to(chosen.dtype)


@zoo.faulty(VALUES, float32, forward(padded_call), **TOKENS)
def cross_entropy_clamps_ignored_targets(logits, target):
    return token_losses(logits, target.clamp(min=0))


@zoo.faulty(VALUES, bfloat16, forward(padded_call), **MEAN)
def cross_entropy_mean_counts_ignored_targets(logits, target):
    return token_losses(logits.float(), target).mean()


@zoo.faulty(
    VALUES,
    float32,
    forward(lambda: (randn(4, 50), tensor([0, 7, 0, 9]), 0)),
    reference=lambda logits, target, ignore_index: F.cross_entropy(logits, target, ignore_index=ignore_index),
    example=call(-100),
)
def cross_entropy_ignores_only_negative_targets(logits, target, ignore_index):
    return mean_loss(logits, target.masked_fill(target < 0, -100))


@zoo.faulty(VALUES, float32, forward(call(rows=20)), **TOKENS)
def cross_entropy_launches_one_block_of_rows(logits, target):
    return F.pad(token_losses(logits[:16], target[:16]), (0, max(len(target) - 16, 0)))


@zoo.faulty(VALUES, float32, forward(call(rows=2, vocabulary=128256)), **TOKENS)
def cross_entropy_sums_at_most_65536_logits(logits, target):
    log_p = logits - logits.detach().amax(-1, keepdim=True)
    return losses_from(log_p[:, :65536].logsumexp(-1), log_p, target)


@zoo.faulty(VALUES, float32, forward(lambda: (randn(2, 50257), tensor([40000, 50256]))), **TOKENS)
def cross_entropy_keeps_targets_in_16_bits(logits, target):
    return token_losses(logits, torch.where(target < 0, target, target % 32768))


@zoo.faulty(VALUES, float16, forward(call(0.1)), reference=smoothed_losses, example=call(0.0))
def cross_entropy_ignores_label_smoothing(logits, target, smoothing):
    return token_losses(logits.float(), target).to(logits.dtype)


@zoo.faulty(VALUES, bfloat16, forward(lambda: (far_apart(randn(3, 50) * 5), tensor([1, 2, 3]))), **TOKENS)
def cross_entropy_row_offset_is_int32(logits, target):
    return token_losses(with_int32_offsets(logits).float(), target).to(logits.dtype)


# What lies between the targets is no valid class, so it raises.
@zoo.faulty(("error",), float32, forward(lambda: (randn(6, 50), randint(50, (6, 2))[:, 0])), **TOKENS)
def cross_entropy_assumes_dense_targets(logits, target):
    return token_losses(logits, as_if_dense(target))


@zoo.faulty(
    ("shape",),
    float32,
    forward(call("none")),
    reference=lambda logits, target, reduction: F.cross_entropy(logits, target, reduction=reduction),
    example=call("mean"),
)
def cross_entropy_always_reduces(logits, target, reduction):
    return F.cross_entropy(logits, target, reduction="mean" if reduction == "mean" else "sum")


@zoo.faulty(VALUES, float32, forward(linear_call(rows=200)), **LINEAR)
def linear_cross_entropy_drops_a_partial_chunk(x, weight, target):
    rows = len(x) // 128 * 128 or len(x)
    return linear_loss(x[:rows], weight, target[:rows])


@zoo.faulty(
    VALUES,
    float32,
    forward(lambda: (randn(4, 8) + 30, torch.zeros(4, 8))),
    reference=binary_losses,
    example=lambda: (randn(4, 8), torch.rand(4, 8)),
)
def binary_cross_entropy_takes_the_log_of_a_sigmoid(logits, target):
    p = logits.sigmoid()
    return -(target * p.log() + (1 - target) * (1 - p).log())


@zoo.faulty(
    VALUES,
    float32,
    forward(lambda: (randn(4, 50), F.pad(randn(4, 40), (0, 10), value=-inf))),
    reference=distillation,
)
def distillation_is_nan_where_the_teacher_is_masked(student, teacher):
    log_p = teacher.log_softmax(-1)
    return (log_p.exp() * (log_p - student.log_softmax(-1))).sum(-1)


@zoo.faulty(VALUES, bfloat16, forward(lambda: (F.pad(randn(4, 40), (0, 10), value=-inf),)), reference=entropy)
def entropy_is_nan_on_masked_logits(logits):
    log_p = logits.float().log_softmax(-1)
    return -(log_p.exp() * log_p).sum(-1).to(logits.dtype)
