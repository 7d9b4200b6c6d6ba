#include "reference/scan.h"

#include "reference/eigen.h"
#include "reference/reduced_dims.h"

namespace crossref::reference {
namespace {

class RunningSum {
 public:
  /// With `hidden`, it also stores the magnitude of each sum's terms in Output::cancels. See
  /// cast_hides_sensitivity().
  explicit RunningSum(bool hidden) : hidden_(hidden) {}

  void take(const Array& terms, int64_t i) {
    if (!terms.whole.empty()) {
      whole_ += static_cast<uint64_t>(terms.whole[i]);
      return;
    }
    const WideComplex term = wide_at(terms, i);
    value_ += term;
    if (hidden_) squares_ += term.real() * term.real() + term.imag() * term.imag();
  }

  void store(Output& y, int64_t i) const {
    if (!y.value.whole.empty()) {
      y.value.whole[i] = wrap_to(y.value.dtype, static_cast<int64_t>(whole_));
      return;
    }
    set_wide(y.value, i, value_);
    if (!hidden_) return;
    y.cancels.resize(y.value.numel());
    y.cancels[i] = static_cast<double>(std::sqrt(squares_));
  }

 private:
  bool hidden_;
  uint64_t whole_ = 0;
  WideComplex value_ = 0;
  long double squares_ = 0;
};

template <class Running>
Outputs scanned(const Args& args, const Array& x, const Running& start) {
  const Lines lines(x.sizes, wrap_dim(args.integer("dim"), x.rank()));
  Output y{.value = Array::zeros(x.dtype, x.sizes), .may_raise = x.dtype == DType::boolean};
  for (int64_t line = 0; line < lines.count && lines.length > 0; ++line) {
    Running running = start;
    for (int64_t j = 0, at = lines.start(line); j < lines.length; ++j, at += lines.step) {
      running.take(x, at);
      running.store(y, at);
    }
  }
  return outputs(std::move(y));
}

}  // namespace

Outputs cumsum(const Args& args) {
  const Array terms = accumulated_self(args);
  return scanned(args, terms, RunningSum(cast_hides_sensitivity(args, terms)));
}

Outputs cumprod(const Args& args) { return scanned(args, accumulated_self(args), RunningProduct()); }

Outputs logcumsumexp(const Args& args) {
  const Array& x = reduced_self(args);
  if (is_whole(x.dtype)) throw Undefined("the op promotes no integers, but takes a scalar or an empty one");
  return scanned(args, x, RunningLogSum());
}

}  // namespace crossref::reference
