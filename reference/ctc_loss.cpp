// The CTC loss, computed by the forward-backward recursions in log space. A sequence's states are its labels,
// with a blank before, between and after them.
#include <algorithm>
#include <cmath>

#include "reference/loss.h"

namespace crossref::reference {
namespace {

constexpr double impossible = -HUGE_VAL;

double log_sum(double a, double b) {
  if (a == impossible || b == impossible) return a == impossible ? b : a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

struct Sequence {
  Shape states;  ///< The class of each state.
  Shape frames;  ///< For each time, where its classes start in `log_probs`.
};

std::vector<Sequence> sequences(const Args& args) {
  const Array& x = args.tensor("log_probs");
  const Array& targets = args.tensor("targets");
  const Shape times = args.integers("input_lengths");
  const Shape lengths = args.integers("target_lengths");
  const int64_t blank = args.integer("blank");
  require(is_floating(x.dtype) && x.rank() == 3, "log_probs must be floating, with 3 dimensions");
  if (x.numel() == 0) throw Undefined("log_probs is empty");
  if (targets.dtype != DType::int64 && targets.dtype != DType::int32)
    throw Undefined("targets is not int32 or int64");
  require(targets.rank() == 1 || targets.rank() == 2, "targets must have 1 or 2 dimensions, got {}",
          targets.rank());
  const int64_t batch = x.sizes[1];
  const int64_t classes = x.sizes[2];
  require(blank >= 0 && blank < classes, "blank must lie in [0, {}), got {}", classes, blank);
  require(std::ssize(times) == batch && std::ssize(lengths) == batch &&
              (targets.rank() == 1 || targets.sizes[0] == batch),
          "the targets and the lengths must be those of {} sequences", batch);
  std::vector<Sequence> all(batch);
  int64_t next = 0;
  for (int64_t b = 0; b < batch; ++b) {
    const int64_t room = targets.sizes.back() - (targets.rank() == 1 ? next : 0);
    require(times[b] >= 0 && times[b] <= x.sizes[0], "an input length must lie in [0, {}], got {}",
            x.sizes[0], times[b]);
    require(lengths[b] >= 0 && lengths[b] <= room, "a target length must lie in [0, {}], got {}", room,
            lengths[b]);
    if (targets.rank() == 2) next = b * room;
    all[b].states = {blank};
    for (int64_t i = 0; i < lengths[b]; ++i) {
      const int64_t label = targets.whole[next++];
      require(label >= 0 && label < classes, "a target must lie in [0, {}), got {}", classes, label);
      if (label == blank) throw Undefined("a target is blank");
      all[b].states.insert(all[b].states.end(), {label, blank});
    }
    for (int64_t t = 0; t < times[b]; ++t) all[b].frames.push_back((t * batch + b) * classes);
  }
  require(targets.rank() == 2 || next == targets.numel(), "targets must have {} elements, got {}", next,
          targets.numel());
  return all;
}

/// For each time and state, the log probability of all paths up to there, that frame included.
std::vector<std::vector<double>> paths(const Array& x, const Sequence& sequence) {
  const Shape& states = sequence.states;
  std::vector<std::vector<double>> all;
  std::vector<double> before(states.size(), impossible);
  before[0] = 0;
  for (const int64_t frame : sequence.frames) {
    std::vector<double> now = before;
    for (std::size_t s = 0; s < states.size(); ++s) {
      if (s >= 1) now[s] = log_sum(now[s], before[s - 1]);
      if (s >= 2 && states[s] != states[s - 2]) now[s] = log_sum(now[s], before[s - 2]);
      now[s] += x.real[frame + states[s]];
    }
    all.push_back(now);
    before = std::move(now);
  }
  return all;
}

Shape alpha_sizes(const Array& x, const std::vector<Sequence>& all) {
  int64_t widest = 0;
  for (const Sequence& sequence : all) widest = std::max(widest, std::ssize(sequence.states));
  return {x.sizes[1], x.sizes[0], widest};
}

}  // namespace

Outputs ctc_loss(const Args& args) {
  const Array& x = args.tensor("log_probs");
  const std::vector<Sequence> all = sequences(args);
  const Shape sizes = alpha_sizes(x, all);
  Array losses = Array::zeros(x.dtype, {sizes[0]});
  Output alpha{.value = Array::zeros(x.dtype, sizes)};
  // Nothing reads the padding of log_alpha, so it may hold any value.
  alpha.leeway.assign(numel(sizes), Leeway::any);
  for (int64_t b = 0; b < sizes[0]; ++b) {
    const auto table = paths(x, all[b]);
    const int64_t count = std::ssize(all[b].states);
    for (int64_t i = 0; i < std::ssize(table) * count; ++i) {
      const int64_t at = (b * sizes[1] + i / count) * sizes[2] + i % count;
      alpha.value.real[at] = table[i / count][i % count];
      alpha.leeway[at] = Leeway::none;
    }
    if (table.empty()) {
      losses.real[b] = count == 1 ? 0 : HUGE_VAL;
    } else {
      losses.real[b] = -log_sum(table.back()[count - 1], count > 1 ? table.back()[count - 2] : impossible);
    }
  }
  return outputs(std::move(losses), std::move(alpha));
}

Outputs ctc_loss_backward(const Args& args) {
  const Array& x = args.tensor("log_probs");
  const std::vector<Sequence> all = sequences(args);
  const Shape sizes = alpha_sizes(x, all);
  const auto saved = [&](std::string_view what, const Shape& wanted) {
    const Array& array = args.tensor(what);
    if (array.sizes != wanted || array.dtype != x.dtype)
      throw Undefined(text("{} does not fit the forward op", what));
    return array.real;
  };
  const std::vector<double> grads = saved("grad", {sizes[0]});
  const std::vector<double> losses = saved("neg_log_likelihood", {sizes[0]});
  const std::vector<double> alpha = saved("log_alpha", sizes);
  Output y{.value = Array::zeros(x.dtype, x.sizes)};
  for (int64_t b = 0; b < sizes[0]; ++b) {
    if (losses[b] == HUGE_VAL && args.flag("zero_infinity")) continue;
    const auto& [states, frames] = all[b];
    const auto beta = paths(x, {{states.rbegin(), states.rend()}, {frames.rbegin(), frames.rend()}});
    for (int64_t t = 0; t < std::ssize(frames); ++t) {
      for (int64_t at = frames[t]; at < frames[t] + x.sizes[2]; ++at) {
        y.value.real[at] = grads[b] * std::exp(x.real[at]);
        // A loss that is not finite has no derivative.
        if (!std::isfinite(losses[b])) y.allow(at, Leeway::any);
      }
      for (int64_t s = 0; s < std::ssize(states); ++s) {
        const int64_t at = frames[t] + states[s];
        const double through = alpha[(b * sizes[1] + t) * sizes[2] + s] + beta.rbegin()[t].rbegin()[s];
        if (through != impossible) y.value.real[at] -= grads[b] * std::exp(through - x.real[at] + losses[b]);
      }
    }
  }
  return outputs(std::move(y));
}

}  // namespace crossref::reference
