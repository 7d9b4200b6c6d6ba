// A model's discrete choices: integers and bools that it makes from floating values, such as a router's
// indices. Near a tie, rounding flips one, and that changes the output more than a gross fault does. So the
// runs take the reference's choices, for as long as their own differ no more than rounding explains.
#pragma once

#include <cstddef>
#include <map>

#include "models/trace.h"

namespace crossref::models {

class Choices {
 public:
  /// Larger results have so many flips that they average out.
  static constexpr int64_t most_elements = 1 << 20;

  /// Stores a choice that the reference made, unless too many are stored already.
  void keep(std::size_t value, Array array);

  /// Counts in `trace` how many elements of `made` differ from the reference's choice. Returns that choice if
  /// the run is to use it instead, and else null. `baseline` is null in the baseline's own run, which always
  /// uses it.
  const Array* settle(std::size_t value, const Array& made, bool in_half, const Trace* baseline,
                      Trace& trace) const;

  friend void visit_packed_fields(const Choices& self, Packer& packer) {
    packer(self.arrays_, self.elements_);
  }
  friend void visit_packed_fields(Choices& self, Unpacker& unpacker) {
    unpacker(self.arrays_, self.elements_);
  }

 private:
  std::map<std::size_t, Array> arrays_;
  int64_t elements_ = 0;
};

}  // namespace crossref::models
