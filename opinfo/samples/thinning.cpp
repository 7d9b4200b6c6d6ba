#include "opinfo/samples/thinning.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "opinfo/case/tags.h"
#include "opinfo/forms.h"

namespace crossref::inline opinfo {
namespace {

bool is_drawn(const Sample& sample, DType dtype, uint64_t one_in) {
  // The rest of a mix's name depends on the seed.
  const std::string key =
      sample.axis == Axis::mix ? sample.name.substr(0, sample.name.find('/', 4)) : sample.name;
  return dtype == DType::float32 || hash_name(static_cast<uint64_t>(dtype), key) % one_in == 0;
}

/// Whether a finite value stands out among the others, which shows an element that the walk drops.
bool has_outlier(const Arguments& args) {
  bool found = false;
  args.for_each_tensor([&](const std::string&, const TensorSpec& tensor) {
    const std::vector<Patch>& patches = tensor.fill.patches;
    found = found ||
            (patches.size() == 1 && patches[0].start == -1 && std::isfinite(as_double(patches[0].value)));
  });
  return found;
}

bool varies_geometry(const Sample& sample) {
  switch (sample.axis) {
    case Axis::layout:
    case Axis::mix:
      return true;
    case Axis::size:
      return !sample.repeat && tags_of(sample.axis, sample.args).size != SizeTag::empty;
    case Axis::values:
      return has_outlier(sample.args);
    default:
      return false;
  }
}

/// In place, the argument `dtype` can only be that of `self`.
OpInfo in_own_dtype(OpInfo form) {
  form.samples = adapted(form.samples, [](Sample& sample) {
    return !sample.args.has("dtype") || sample.args.word("dtype") == name(sample.args.tensor("self").dtype);
  });
  form.reference = [formula = form.reference](const Args& args) {
    const DType own = args.tensor("self").dtype;
    if (reference::dtype_argument(args, "dtype", own) != own)
      throw Undefined("self has another dtype than the one asked for");
    return formula(args);
  };
  return form;
}

}  // namespace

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

Generator thinned(Generator base, uint64_t one_in) {
  return [base = std::move(base), one_in](Sampler& s) {
    adapted(base, [&](Sample& sample) {
      return sample.shows_layouts || !varies_geometry(sample) || is_drawn(sample, s.dtype(), one_in);
    })(s);
  };
}

bool register_with_thin_forms(const std::vector<OpInfo>& records) {
  register_ops(records);
  for (OpInfo op : records) {
    op.samples = [base = op.samples](Sampler& s) {
      adapted(base, [&](Sample& sample) {
        // A half type's result often goes through a buffer, and so to `out` by another path.
        return (sample.shows_layouts && s.dtype() == DType::bfloat16) || is_drawn(sample, s.dtype(), 16);
      })(s);
    };
    if (!op.in_place.empty()) register_ops({in_own_dtype(in_place_form(op))});
    if (!op.out.name.empty()) register_ops({out_form(op)});
  }
  return true;
}

}  // namespace crossref::inline opinfo
