// A model's discrete choices: integers and bools that it makes from floating values, such as a router's
// indices. Near a tie, rounding flips one, and that changes the output more than a gross fault does. So the
// runs take the reference's choices, for as long as their own differ no more than rounding explains.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "models/trace.h"

namespace crossref::models {

class Choices {
 public:
  /// Larger results have so many flips that they average out.
  static constexpr int64_t most_elements = 1 << 20;

  /// Keeps one of the reference's, unless there are too many already.
  void keep(std::size_t value, Array array);

  /// Counts in `trace` how many elements of `made` differ, and gives the reference's if it is to be taken.
  /// `baseline` is null for the baseline itself, which takes all.
  const Array* settle(std::size_t value, const Array& made, bool in_half, const Trace* baseline,
                      Trace& trace) const;

  /// For a message between processes.
  [[nodiscard]] std::string pack() const;
  static Choices unpack(const std::string& packed);

 private:
  std::map<std::size_t, Array> arrays_;
  int64_t elements_ = 0;
};

}  // namespace crossref::models
