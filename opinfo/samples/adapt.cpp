#include "opinfo/samples/adapt.h"

#include <algorithm>
#include <utility>

namespace crossref::inline opinfo {

Generator adapted(Generator base, std::function<bool(Sample&)> adapt) {
  return [base = std::move(base), adapt = std::move(adapt)](Sampler& s) {
    std::vector<Sample> kept = std::exchange(s.samples(), {});
    base(s);
    for (Sample& sample : s.samples()) {
      if (adapt(sample)) kept.push_back(std::move(sample));
    }
    s.samples() = std::move(kept);
  };
}

Arguments omitting(Arguments args, const std::vector<std::string>& names) {
  std::erase_if(args.items,
                [&](const Arguments::Item& item) { return std::ranges::count(names, item.name) > 0; });
  return args;
}

}  // namespace crossref::inline opinfo
