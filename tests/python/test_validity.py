"""Results with more than one right answer: ties, free orders, NaN and infinity."""

import math

import pytest
import torch
import torch.nn.functional as F
from programs import failed_checks
from torch_crossref import CheckFailed, assert_close, check


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def passes(kernel, reference, *args):
    try:
        assert_close(kernel(*args), reference, *args)
    except CheckFailed:
        return False
    return True


def run(kernel, reference, args, samples="ties/*", **spec):
    options = {"dtypes": spec.get("dtypes", "float32"), "settings": {"gradients": False}, "raises": False}
    return check(kernel, reference, spec={"args": args, **spec}, samples=samples, **options)


def last_wins(x, k):
    """A top-k that prefers the last of equal elements."""
    return x.shape[-1] - 1 - x.flip(-1).argsort(dim=-1, descending=True, stable=True)[..., :k]


def twice(x, k):
    values, index = x.topk(k)
    return torch.where(values[..., :1] == values, index[..., :1], index)


TIES = randn(64, 8).round()


@pytest.mark.parametrize(
    ("kernel", "reference", "is_sound"),
    [
        (lambda x: last_wins(x, 3), lambda x: x.topk(3).indices, True),
        (lambda x: twice(x, 3), lambda x: x.topk(3).indices, False),
        (lambda x: last_wins(x, 4)[:, 1:], lambda x: x.topk(3).indices, False),
        (lambda x: last_wins(x, 3).flip(-1), lambda x: x.topk(3).indices, False),
        (lambda x: last_wins(x, 3).flip(-1), lambda x: x.topk(3, sorted=False).indices, True),
        (lambda x: x.topk(3).values.flip(-1), lambda x: x.topk(3, sorted=False).values, True),
        (lambda x: x.topk(4).values[:, 1:], lambda x: x.topk(3, sorted=False).values, False),
        (lambda x: last_wins(x, 8), lambda x: x.argsort(descending=True), True),
        (lambda x: last_wins(x, 8), lambda x: x.argsort(descending=True, stable=True), False),
        (lambda x: last_wins(x.T, 1)[:, 0], lambda x: x.argmax(0), True),
        (lambda x: last_wins(x, 1)[:, 0].int(), lambda x: x.max(1).indices.int(), True),
        (lambda x: x.argmax(1) + 8, lambda x: x.argmax(1), False),
    ],
)
def test_any_valid_answer_to_a_tie_is_right_and_no_other(kernel, reference, is_sound):
    assert passes(kernel, reference, TIES) == is_sound


def test_later_steps_follow_the_indices_that_the_kernel_returns():
    def router(choose, weigh=None):
        def route(x, scores):
            index = choose(x, 2)
            return scores.gather(1, (weigh or choose)(x, 2)).softmax(-1), index

        return route

    def first_wins(x, k):
        return x.topk(k).indices

    def reference(x, scores):
        index = x.topk(2).indices
        return scores.gather(1, index).softmax(-1), index

    args = {"x": [64, 8], "scores": [64, 8]}
    assert run(router(last_wins), reference, args).passed
    assert not run(router(last_wins, weigh=first_wins), reference, args).passed


def test_a_tie_whose_outcome_is_not_returned_leaves_only_its_own_row_open():
    def mix(choose):
        return lambda x, values: values.gather(1, choose(x, 2)).sum(1)

    reference = mix(lambda x, k: x.topk(k).indices)
    values = randn(64, 8) + 3
    assert passes(mix(last_wins), reference, TIES, values)
    assert not passes(mix(lambda x, k: last_wins(x, k + 1)[:, 1:]), reference, TIES, values)


def experts(choose, slope=1):
    """A layer that returns none of its choices. `slope` scales only the gradient of the weights."""

    def layer(x, gate, weights):
        scores = (x @ gate).softmax(-1)
        index = choose(scores, 2)
        weights = weights * slope + (weights * (1 - slope)).detach()
        return (weights[index] * x[:, None] * scores.gather(1, index)[..., None]).sum(1)

    return layer


@pytest.mark.parametrize(
    ("dtype", "samples"), [("float32", "ties/*"), ("bfloat16", ["small/*", "size/rows=1025"])]
)
def test_gradients_are_checked_beside_the_rows_that_a_hidden_tie_decides(dtype, samples):
    spec = {"args": {"x": ["rows", 24], "gate": [24, 37], "weights": [37, 24]}}
    reference = experts(lambda x, k: x.topk(k).indices)
    options = {"spec": spec, "dtypes": dtype, "samples": samples, "raises": False}
    assert check(experts(last_wins), reference, **options).passed
    failures = check(experts(last_wins, slope=1.25), reference, **options).failures
    assert failed_checks(failures) == {"gradient"}
    assert max(each["tags"]["tensors"][0]["sizes"][0] for each in failures) >= 1000


def test_keys_that_eager_pytorch_rounds_tie_within_that_noise():
    def route(x, weight):
        return (x @ weight).softmax(-1).topk(2).indices

    args = randn(2048, 16).bfloat16(), randn(16, 8).bfloat16() / 4
    assert passes(route, route, *args)
    assert not passes(route, lambda x, weight: route(x.float(), weight.float()), *args)


@pytest.mark.parametrize(
    "reference",
    [
        lambda ids: torch.cat([(ids == each).nonzero().flatten() for each in range(8)]),
        lambda ids: torch.arange(len(ids))[ids.argsort()] + 0,
        lambda ids: (ids.argsort() + 1) * 1 - 1,
    ],
)
def test_the_order_within_a_group_is_free_but_not_the_group(reference):
    ids = (randn(100) * 9).long() % 8
    order = len(ids) - 1 - ids.flip(0).argsort(stable=True)
    assert passes(lambda _: order, reference, ids)
    assert not passes(lambda _: order.roll(1), reference, ids)
    assert not passes(lambda _: torch.cat([order[:1], order[:1], order[2:]]), reference, ids)


def top_p(p, order=lambda x: x.argsort(descending=True)):
    def mask(x):
        index = order(x)
        weights = x.gather(1, index).softmax(-1)
        dropped = weights.cumsum(-1) - weights >= p
        return x.masked_fill(dropped.scatter(1, index, dropped), -math.inf)

    return mask


@pytest.mark.parametrize("scores", [torch.zeros(2, 333), TIES, randn(4, 500).round()])
def test_which_of_equal_scores_is_masked_is_free_but_not_how_many(scores):
    def order(x):
        return last_wins(x, x.shape[1])

    assert passes(top_p(0.9, order), top_p(0.9), scores)
    assert not passes(top_p(0.89, order), top_p(0.9), scores)
    assert not passes(torch.clone, top_p(0.9), scores)


def test_a_running_sum_that_meets_its_threshold_may_take_either_side():
    for p in (0.9 - 1e-7, 0.9 + 1e-7):
        assert passes(top_p(p), top_p(0.9), torch.zeros(2, 50))


def test_one_nonzero_keeps_its_order():
    assert not passes(lambda x: x.nonzero().flip(0), torch.nonzero, TIES)


def test_a_spec_can_free_the_order_of_results_which_then_move_together():
    def reference(x):
        return x * 2, torch.arange(x.shape[1]).expand(x.shape)

    options = {"args": {"x": [4, 9]}, "samples": "layout/*/contiguous", "returns": [{"unordered": True}] * 2}
    assert run(lambda x: [each.flip(1) for each in reference(x)], reference, **options).passed
    assert not run(lambda x: (reference(x)[0].flip(1), reference(x)[1]), reference, **options).passed


def causal(fill):
    def attend(q, k, v):
        scores = q @ k.mT / 4
        return fill(scores, torch.ones_like(scores, dtype=torch.bool).triu(1)).softmax(-1) @ v

    return attend


def row_by_row(q, k, v):
    return torch.stack([(q[i] @ k[: i + 1].T / 4).softmax(-1) @ v[: i + 1] for i in range(len(q))])


ATTENTIONS = [
    causal(lambda scores, mask: scores + mask * -1e6),
    causal(lambda scores, mask: scores.masked_fill(mask, -math.inf)),
    lambda q, k, v: F.scaled_dot_product_attention(
        q[None, None], k[None, None], v[None, None], is_causal=True
    )[0, 0],
]


@pytest.mark.parametrize("special", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("argument", range(3))
@pytest.mark.parametrize("place", [0, -1])
def test_sound_kernels_differ_in_how_far_a_nan_spreads(place, argument, special):
    args = list(randn(3, 8, 16))
    args[argument][place, 3] = special
    for reference in ATTENTIONS[1:]:
        for kernel in [*ATTENTIONS, row_by_row]:
            assert passes(kernel, reference, *args)


def test_pytorchs_attention_passes_with_a_nan_in_every_argument():
    args = randn(3, 8, 16)
    args[:, 0, 3] = math.nan
    assert passes(ATTENTIONS[2], ATTENTIONS[1], *args)


def test_a_bfloat16_product_may_make_nan_of_an_infinity():
    def capped(x, w):
        return (x @ w).tanh()

    def nan_in_row(row):
        return lambda x, w: (
            capped(x.float(), w.float()).index_fill(0, torch.tensor(row), math.nan).to(x.dtype)
        )

    x, w = randn(4, 37), randn(37, 9)
    x[1, -1] = math.inf
    assert passes(nan_in_row(1), capped, x.bfloat16(), w.bfloat16())
    assert not passes(nan_in_row(2), capped, x.bfloat16(), w.bfloat16())
    assert not passes(nan_in_row(1), capped, x, w)


@pytest.mark.parametrize(
    ("dtype", "rounding", "passed"),
    [("bfloat16", "eager", True), ("bfloat16", "once", False), ("float16", "eager", False)],
)
def test_a_bfloat16_convolution_may_spread_a_nan(dtype, rounding, passed):
    def leaks(x, weight):
        wider = F.conv1d(F.pad(x.float(), (0, 1)), F.pad(weight.float(), (0, 1)))
        return wider.to(x.dtype)

    options = {"dtypes": dtype, "rounding": rounding, "samples": "special_values/*", "raises": False}
    assert check(leaks, F.conv1d, example=(randn(2, 3, 19), randn(4, 3, 5)), **options).passed == passed


def test_a_row_that_is_all_masked_excuses_no_other():
    def softmax(x):
        return x.softmax(-1)

    x = randn(4, 64)
    x[0], x[1, :32] = -math.inf, -math.inf
    assert passes(lambda x: softmax(x).nan_to_num(), softmax, x)
    assert not passes(lambda x: softmax(x).masked_fill(x[:, :1].isinf(), math.nan), softmax, x)


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (lambda x: x.where(x > 0, 0), torch.relu),
        (lambda x: x.where(x > 0, 0) * 2, lambda x: x.relu() * 2),
        (lambda x: x.nan_to_num(-9).amax(-1), lambda x: x.amax(-1)),
        (lambda x: x.nansum(-1), lambda x: x.sum(-1)),
    ],
)
def test_a_kernel_may_not_swallow_a_nan(kernel, reference):
    x = randn(4, 64)
    x[1, 5] = math.nan
    assert not passes(kernel, reference, x)


def test_an_infinity_that_the_reference_writes_binds_the_kernel():
    def keep_positive(x):
        return (x * 2).masked_fill(x < 0, -math.inf)

    assert passes(keep_positive, keep_positive, randn(64))
    assert not passes(lambda x: x * 2, keep_positive, randn(64))


def test_a_nan_from_finite_input_that_the_reference_shares_is_no_pass():
    def normalise(x, floor=0.0):
        return x / x.abs().amax(-1, keepdim=True).clamp(min=floor)

    def quantise(x, floor=0.0):
        return normalise(x, floor).to(torch.float8_e4m3fn)

    options = {"args": {"x": [4, 9]}, "samples": ["zeros/*", "positive/*"]}
    shared = [
        each
        for each in run(lambda x: normalise(x), normalise, **options).results
        if "zeros" in each["sample"]
    ]
    assert {(each["status"], each["skip_kind"]) for each in shared} == {("skip", "shared_nan")}
    assert failed_checks(run(lambda x: quantise(x), quantise, **options).failures) == {"nonfinite"}
    assert run(lambda x: normalise(x, 1e-30), normalise, **options).passed
    assert run(lambda x: quantise(x, 1e-30), quantise, **options).passed
