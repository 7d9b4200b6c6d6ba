#include "opinfo/samples/backward_calls.h"

#include <utility>

#include "base/text.h"

namespace crossref::inline opinfo {
namespace {

Arguments backward_call(const Sampler& s, const Forward& forward, const Arguments& args) {
  TensorSpec result = s.result_of(forward.op, args, forward.saved_output);
  const TensorSpec first = forward.saved_output == 0 ? result : s.result_of(forward.op, args, 0);
  // A single gradient that happened to be near 0 would hide any error.
  const Fill values = first.sizes.empty() ? fill::uniform(-3, -1.5) : fill::normal();
  Arguments call =
      args.with({{"grad_output", TensorSpec{.dtype = first.dtype, .sizes = first.sizes, .fill = values}}});
  if (!forward.saved.empty()) call.set(forward.saved, std::move(result));
  return call;
}

void arrange_gradient(Sample& sample, uint64_t seed) {
  const Arrangement arrangement = Random(seed, sample.name).pick(all_arrangements());
  if (const auto changed = arranged(sample.args.tensor("grad_output"), arrangement)) {
    sample.args.set("grad_output", *changed);
    sample.name += text(",grad_output:{}", name(arrangement));
  }
}

}  // namespace

Generator backward_calls(Forward forward) {
  return [forward = std::move(forward)](Sampler& s) {
    std::vector<Sample> earlier = std::exchange(s.samples(), {});
    forward.samples(s);
    std::vector<Sample> calls = std::exchange(s.samples(), std::move(earlier));
    // Expanding a forward input would change its values, and the saved result would no longer match it.
    s.restrict_layouts([saved = forward.saved](const std::string& name, const TensorSpec&) {
      return name == "grad_output" || name == saved;
    });
    for (Sample& sample : calls) {
      if (sample.repeat) continue;
      sample.args = backward_call(s, forward, sample.args);
      if (sample.axis == Axis::mix || sample.axis == Axis::crossed)
        arrange_gradient(sample, s.request().seed);
      if (!sample.shows_layouts) {
        s.samples().push_back(std::move(sample));
        continue;
      }
      const std::size_t start = sample.name.find('/') + 1;
      const std::string tag = sample.name.substr(start, sample.name.rfind('/') - start);
      s.layouts(tag, sample.args);
      s.values(tag + "/grad_output", sample.args, {"grad_output"},
               {Values::large_tail, Values::nan_tail, Values::inf_body});
    }
    s.restrict_layouts({});
  };
}

}  // namespace crossref::inline opinfo
