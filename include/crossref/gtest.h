// GoogleTest matchers. Link GTest::gmock as well as crossref::crossref.
//
//   using namespace crossref::matchers;
//   EXPECT_THAT(Call("mylib::softmax", x, -1), IsLike("aten::_softmax"));
//   EXPECT_THAT(Call("mylib::fused_add_rms_norm", x, residual, weight, 1e-6), FollowsSpec("norm.json"));
//   EXPECT_THAT(my_gelu(x), IsWithinNoiseOf(at::gelu(x.to(at::kDouble))));
//   EXPECT_THAT(my_dot(a, b), IsWithinNoiseOf([](auto& in) { return in[0].dot(in[1]); }, {a, b}));
#pragma once

#include <crossref/check.h>
#include <gmock/gmock.h>

#include <memory>
#include <ostream>
#include <utility>

namespace crossref {

inline void PrintTo(const OpCall& call, std::ostream* out) { *out << "a call of " << call.op; }

namespace matchers {
namespace detail {

template <class Subject>
class Judged {
 public:
  using is_gtest_matcher = void;

  Judged(std::string standard, std::function<Judgement(const Subject&)> judge)
      : standard_(std::move(standard)), judge_(std::move(judge)) {}

  bool MatchAndExplain(const Subject& subject, std::ostream* explanation) const {
    // GoogleTest matches a second time to explain a failure. Reuse the first verdict, as a race may not
    // recur.
    const bool explains_last = explanation != nullptr && last_->first == &subject && !last_->second.passed;
    if (!explains_last) *last_ = {&subject, judge_(subject)};
    if (explanation != nullptr) {
      if (!last_->second.passed) *explanation << '\n' << last_->second.message;
      last_->first = nullptr;
    }
    return last_->second.passed;
  }

  void DescribeTo(std::ostream* out) const { *out << "passes crossref's checks against " << standard_; }
  void DescribeNegationTo(std::ostream* out) const { *out << "does not pass against " << standard_; }

 private:
  using Last = std::pair<const Subject*, Judgement>;

  std::string standard_;
  std::function<Judgement(const Subject&)> judge_;
  std::shared_ptr<Last> last_ = std::make_shared<Last>();
};

inline ::testing::Matcher<const OpCall&> held_to(const std::string& name, const Standard& standard) {
  return Judged<OpCall>(name, [standard](const OpCall& call) { return check_call(call, standard); });
}

}  // namespace detail

template <class... Args>
OpCall Call(std::string op, Args&&... args) {
  return {std::move(op), {c10::IValue(std::forward<Args>(args))...}};
}

inline ::testing::Matcher<const OpCall&> IsLike(const std::string& op) {
  return detail::held_to(op, {op, ""});
}

inline ::testing::Matcher<const OpCall&> FollowsSpec(const std::string& path) {
  return detail::held_to(path, {"", path});
}

/// Matches a correct call of an ATen op, or of an op whose record the program has registered.
inline ::testing::Matcher<const OpCall&> IsRight() { return detail::held_to("its own reference", {}); }

inline ::testing::Matcher<const at::Tensor&> IsWithinNoiseOf(const at::Tensor& want,
                                                             std::optional<int64_t> terms = std::nullopt) {
  return detail::Judged<at::Tensor>(
      "the expected tensor", [want, terms](const at::Tensor& got) { return check_tensor(got, want, terms); });
}

inline ::testing::Matcher<const at::Tensor&> IsWithinNoiseOf(const TensorReference& reference,
                                                             const std::vector<at::Tensor>& inputs,
                                                             std::optional<int64_t> terms = std::nullopt) {
  return detail::Judged<at::Tensor>("the reference", [reference, inputs, terms](const at::Tensor& got) {
    return check_tensor(got, reference, inputs, terms);
  });
}

}  // namespace matchers
}  // namespace crossref
