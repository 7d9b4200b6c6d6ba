// What `torch_crossref` calls, as ops of the namespace _crossref. LibTorch's dispatcher converts the values,
// so this needs no header of Python's and serves every version of it.
#include <ATen/ops/empty.h>
#include <crossref/check.h>
#include <torch/library.h>

#include <algorithm>

#include "base/input_error.h"
#include "commands/embedded.h"
#include "harness/cases/captured_case.h"
#include "harness/run/activity.h"
#include "harness/run/driver_state.h"
#include "harness/torch/autograd/backward.h"
#include "harness/torch/capture.h"
#include "harness/torch/catalog.h"
#include "harness/torch/convert.h"
#include "harness/torch/python_host.h"
#include "harness/torch/spec/portable_products.h"
#include "models/model_verdict.h"
#include "opinfo/case/case_file.h"
#include "opinfo/op_info.h"
#include "opinfo/pairing.h"

/// The command line's entry point, which the core exports.
extern "C" int crossref_run(const char* program, int count, const char* const* args);

namespace crossref {

using namespace harness;

namespace {

using Strings = std::vector<std::string>;

int64_t run_program(const std::string& program, const Strings& args) {
  std::vector<const char*> pointers;
  pointers.reserve(args.size());
  for (const std::string& arg : args) pointers.push_back(arg.c_str());
  return crossref_run(program.c_str(), static_cast<int>(pointers.size()), pointers.data());
}

/// The dispatcher has no type for bytes, so the attachments are contiguous uint8 tensors.
std::tuple<int64_t, std::string, std::string, std::string> answer(const std::string& request,
                                                                  const Strings& names,
                                                                  at::TensorList contents) {
  std::vector<commands::Attachment> attachments;
  attachments.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    const at::Tensor& bytes = contents.at(i);
    attachments.push_back({names[i], {static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()}});
  }
  commands::Answer reply = commands::answer(request, attachments);
  return {reply.status, std::move(reply.text), std::move(reply.report), std::move(reply.error)};
}

/// One pass of pair_parameters(). `fits` is a matrix with a row for each of `ours`. It returns the names of
/// each pair in turn, theirs first.
Strings pair_names(const Strings& ours, const Strings& theirs, const std::string& match,
                   const std::vector<int64_t>& fits) {
  const auto* found = std::ranges::find(name_match_names, match);
  if (found == name_match_names.end())
    throw std::invalid_argument("there is no such match of names: " + match);
  ParameterPairs pairs;
  pair_parameters(
      ours, theirs, static_cast<NameMatch>(found - name_match_names.begin()),
      [&](std::size_t our, std::size_t their) { return fits.at(our * theirs.size() + their) != 0; }, pairs);
  Strings names;
  for (const auto& [their, our] : pairs) names.insert(names.end(), {their, our});
  return names;
}

Strings records() {
  Strings names;
  for (const OpInfo* record : all_ops()) names.push_back(record->name);
  return names;
}

/// Returns the message of a failure, and the setting that would allow it.
std::tuple<std::string, std::string> compare(const at::Tensor& got, const std::optional<at::Tensor>& want,
                                             at::TensorList inputs, std::optional<int64_t> terms, bool once,
                                             const c10::Dict<std::string, std::string>& changes) {
  Settings settings;
  for (const auto& change : changes) settings[change.key()] = change.value();
  const Rounded rounded = once ? Rounded::once : Rounded::eager;
  const TensorReference reference = [](const std::vector<at::Tensor>& wide) {
    return call_python("call_reference", {wide.begin(), wide.end()}).at(0).toTensor();
  };
  const Judgement judgement = want ? check_tensor(got, *want, terms, rounded)
                                   : check_tensor(got, reference, inputs.vec(), terms, rounded, settings);
  return {judgement.message, judgement.allowed_by};
}

std::string dtype_name(const std::string& spelling) {
  if (const std::optional<DType> dtype = parse_dtype(spelling)) return std::string(name(*dtype));
  throw InputError(unknown_name("dtype", spelling, dtype_names()));
}

/// Returns a case whose arguments, named by their positions, have the tensors' values. The large ones are in
/// a safetensors file that the case names, whose bytes are the second result.
std::tuple<std::string, at::Tensor> store_tensors(at::TensorList tensors) {
  Inputs inputs;
  for (const at::Tensor& tensor : tensors) {
    const std::string name = std::to_string(inputs.specs.items.size());
    Array values = as_array(tensor);
    inputs.specs.set(name, TensorSpec{.dtype = values.dtype, .sizes = values.sizes});
    inputs.values.set(name, std::move(values));
  }
  const SavedCase saved = with_real_values({.op = "example", .args = inputs.specs}, inputs);
  const at::Tensor bytes = at::empty({std::ssize(saved.side_file)}, at::kByte);
  std::ranges::copy(saved.side_file, static_cast<char*>(bytes.data_ptr()));
  return {write_case(saved.call), bytes};
}

at::Tensor portable_product(const std::string& op, const c10::List<std::optional<at::Tensor>>& tensors,
                            std::optional<c10::ScalarType> dtype) {
  torch::jit::Stack stack;
  for (const Parameter& parameter : find_operator(op)->schema.parameters) {
    stack.push_back(stack.size() < tensors.size()              ? c10::IValue(tensors.get(stack.size()))
                    : parameter.kind == Parameter::Kind::dtype ? c10::IValue(dtype)
                    : parameter.optional                       ? c10::IValue()
                                                               : c10::IValue(false));
  }
  if (!call_portable_product(op, stack)) throw std::invalid_argument("there is no such product: " + op);
  return stack.back().toTensor();
}

double model_limit(double baseline, double signal, c10::ScalarType dtype, bool training, bool tf32) {
  return models::output_limit(baseline, signal, plain_dtype(at::empty({0}, dtype)), training, tf32);
}

/// Names and values in turn.
Strings simulation_variables(const std::string& arch) {
  Strings words;
  for (const auto& [name, value] : variables_for_simulation(arch)) words.insert(words.end(), {name, value});
  return words;
}

/// Outside a worker, these two do nothing.
void set_compiling(bool begins) {
  if (Activity* activity = watched_activity())
    begins ? activity->begin_compiling() : activity->end_compiling();
}

void restart_clock() {
  if (Activity* activity = watched_activity()) activity->enter(activity->phase);
}

std::optional<Capture> capture;

void start_capture(const std::string& folder, const Strings& ops, int64_t repeats, const std::string& label,
                   bool everything) {
  if (capture) throw std::runtime_error("calls are being captured already");
  forget_operators();
  capture.emplace(Capture::Options{folder, ops, repeats, label, everything});
}

/// Returns the cases, the reasons for which calls were dropped, and the number of calls for each reason.
std::tuple<Strings, Strings, std::vector<int64_t>> stop_capture() {
  std::tuple<Strings, Strings, std::vector<int64_t>> taken = {capture->cases(), {}, {}};
  for (const auto& [reason, count] : capture->left_out()) {
    std::get<1>(taken).push_back(reason);
    std::get<2>(taken).push_back(count);
  }
  capture.reset();
  return taken;
}

}  // namespace

TORCH_LIBRARY(_crossref, library) {
  adopt_python();
  library.def("host(str function, Any[] args) -> (str, Any[])");
  library.def("run_program", &run_program);
  library.def("answer", &answer);
  library.def("with_flags", &commands::with_flags);
  library.def("pair_names", &pair_names);
  library.def("usual_name", &usual_name);
  library.def("records", &records);
  library.def("strict_json", &commands::strict_json);
  library.def("compare", &compare);
  library.def("plain_dtype", &dtype_name);
  library.def("store_tensors", &store_tensors);
  library.def("portable_product(str op, Tensor?[] tensors, ScalarType? dtype) -> Tensor", &portable_product);
  library.def(
      "model_limit(float baseline, float signal, ScalarType dtype, bool training, bool tf32) -> float",
      &model_limit);
  library.def("has_started_driver", &has_started_driver);
  library.def("has_autograd_threads", &has_autograd_threads);
  library.def("simulation_variables", &simulation_variables);
  library.def("set_compiling", &set_compiling);
  library.def("restart_clock", &restart_clock);
  library.def("start_capture", &start_capture);
  library.def("stop_capture", &stop_capture);
}

}  // namespace crossref
