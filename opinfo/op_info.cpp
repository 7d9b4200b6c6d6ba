#include "opinfo/op_info.h"
#include "opinfo/samples/on_gpu.h"

#include <algorithm>
#include <set>

#include "opinfo/case/case_file.h"

namespace crossref::inline opinfo {
namespace {

/// Adds copies of the contiguous samples and of the largest ones that run on three threads, so that the work
/// is split unevenly. Only float32 needs them, since kernels split work in the same way in every dtype.
void add_threaded(std::vector<Case>& cases) {
  constexpr std::size_t largest = 4;
  std::vector<const Case*> valid;
  for (const Case& call : cases) {
    if (call.outcome == Outcome::value && !call.repeat) valid.push_back(&call);
  }
  std::ranges::stable_sort(valid, std::greater(), [](const Case* call) { return input_elements(*call); });
  std::vector<Case> threaded;
  for (std::size_t i = 0; i < valid.size(); ++i) {
    const std::string& name = valid[i]->sample;
    if (i >= largest && !(name.starts_with("layout/") && name.ends_with("/contiguous"))) continue;
    threaded.push_back(*valid[i]);
    threaded.back().required.clear();
    threaded.back().sample += "/threads=3";
    threaded.back().settings["threads"] = std::string("3");
  }
  cases.insert(cases.end(), threaded.begin(), threaded.end());
}

/// Each failed assertion on a GPU costs a new process and context, which takes seconds. An op's dtypes and
/// forms share their assertions, so ATen's are tripped in only one of them.
void spare_assertions(const OpInfo& op, const SampleRequest& request, std::vector<Case>& cases) {
  if (request.device != "cuda" || !request.predict || !op.name.starts_with("aten::")) return;
  const bool is_form = std::ranges::any_of(all_ops(), [&](const OpInfo* other) {
    return other->in_place == op.name || other->out.name == op.name;
  });
  const bool has_float32 = std::ranges::count(op.dtypes, DType::float32) > 0;
  if (!is_form && (request.dtype == DType::float32 || !has_float32)) return;
  std::erase_if(cases, [&](const Case& call) { return is_invalid_by_values(call, request.predict); });
}

}  // namespace

std::function<int64_t(const Args&)> along(std::string tensor, std::string dim) {
  return [tensor = std::move(tensor), dim = std::move(dim)](const Args& args) {
    const Array& input = args.tensor(tensor);
    return input.rank() == 0 ? 1 : input.sizes[reference::wrap_dim(args.integer(dim), input.rank())];
  };
}

std::vector<DType> floating_types() {
  return {DType::float32, DType::float64, DType::float16, DType::bfloat16};
}

std::vector<DType> numeric_types() {
  std::vector<DType> types = floating_types();
  types.insert(types.end(), {DType::int64, DType::int32, DType::int16, DType::int8, DType::uint8});
  return types;
}

std::vector<DType> real_types() {
  std::vector<DType> types = numeric_types();
  types.push_back(DType::boolean);
  return types;
}

std::vector<DType> with_complex(std::vector<DType> types) {
  types.insert(types.end(), {DType::complex64, DType::complex128});
  return types;
}

std::vector<Case> make_cases(const OpInfo& op, const SampleRequest& request) {
  Sampler sampler(request, op.name, op.writes);
  if (op.samples) op.samples(sampler);
  const std::size_t valid = sampler.samples().size();
  if (op.invalid) op.invalid(sampler);

  std::vector<Case> cases;
  std::set<std::string> names;
  for (Sample& sample : sampler.samples()) {
    if (cases.size() >= valid) {
      sample.name = "invalid/" + sample.name;
      sample.axis = Axis::invalid;
      if (sample.outcome == Outcome::value) sample.outcome = Outcome::error;
    }
    if (!names.insert(sample.name).second) {
      throw std::logic_error(
          text("{} has two {} samples named '{}'", op.name, name(request.dtype), sample.name));
    }
    cases.push_back({.op = op.name,
                     .sample = std::move(sample.name),
                     .dtype = request.dtype,
                     .seed = request.seed,
                     .args = std::move(sample.args),
                     .outcome = sample.outcome,
                     .repeat = std::move(sample.repeat),
                     .axis = sample.axis,
                     .earlier = std::move(sample.earlier),
                     .required = std::move(sample.required)});
  }
  spare_assertions(op, request, cases);
  if (request.dtype == DType::float32) add_threaded(cases);
  return cases;
}

}  // namespace crossref::inline opinfo
