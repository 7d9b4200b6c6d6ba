// What `torch_crossref` calls, as ops of the namespace _crossref. LibTorch's dispatcher converts the values,
// so this needs no header of Python's and serves every version of it.
#include <crossref/check.h>
#include <torch/library.h>

#include <iostream>
#include <sstream>

#include "base/files.h"
#include "base/input_error.h"
#include "base/json_input.h"
#include "cli/commands.h"
#include "harness/cases/captured_case.h"
#include "harness/torch/capture.h"
#include "harness/torch/catalog.h"
#include "harness/torch/convert.h"
#include "harness/torch/python_host.h"
#include "opinfo/case/case_file.h"
#include "opinfo/op_info.h"

namespace crossref {

using namespace harness;

namespace {

using Words = std::vector<std::string>;

int64_t run_program(const std::string& program, const Words& words) {
  const int status = cli::run_command(words, {program, &std::cout, &std::cerr});
  return std::cout.flush() ? status : 2;
}

std::tuple<int64_t, std::string, std::string> run_quietly(const Words& words) {
  std::ostringstream out;
  std::ostringstream err;
  const int status = cli::run_command(words, {"", &out, &err});
  // A kernel's message may hold bytes that are no UTF-8, and Python takes none of those.
  return {status, dump(out.str()), dump(err.str())};
}

Words records() {
  Words names;
  for (const OpInfo* record : all_ops()) names.push_back(record->name);
  return names;
}

std::string read_json(const std::string& path) {
  std::string clean;
  for_each_document(FileBytes(path).view(), path,
                    [&](const Field& document) { clean = dump(document.json()); });
  return clean;
}

std::string compare(const at::Tensor& got, const std::optional<at::Tensor>& want, at::TensorList inputs,
                    std::optional<int64_t> terms, bool once) {
  const Rounded rounded = once ? Rounded::once : Rounded::eager;
  const TensorReference reference = [](const std::vector<at::Tensor>& wide) {
    return call_python("call_reference", {wide.begin(), wide.end()}).at(0).toTensor();
  };
  return (want ? check_tensor(got, *want, terms, rounded)
               : check_tensor(got, reference, inputs.vec(), terms, rounded))
      .message;
}

std::string dtype_name(const std::string& spelling) {
  if (const std::optional<DType> dtype = parse_dtype(spelling)) return std::string(name(*dtype));
  throw InputError(unknown_name("dtype", spelling, dtype_names()));
}

/// A case whose arguments, named by their numbers, have the tensors' values. Large ones go into `folder`.
std::string store_tensors(const std::string& folder, at::TensorList tensors) {
  Inputs inputs;
  for (const at::Tensor& tensor : tensors) {
    const std::string name = std::to_string(inputs.specs.items.size());
    Array values = as_array(tensor);
    inputs.specs.set(name, TensorSpec{.dtype = values.dtype, .sizes = values.sizes});
    inputs.values.set(name, std::move(values));
  }
  const SavedCase saved = with_real_values({.op = "example", .args = inputs.specs}, inputs);
  if (!saved.side_file.empty()) save(folder, saved.call.op, ".safetensors", saved.side_file);
  return write_case(saved.call);
}

std::optional<Capture> capture;

void start_capture(const std::string& folder, const Words& ops, int64_t repeats, const std::string& label,
                   bool everything) {
  if (capture) throw std::runtime_error("calls are being captured already");
  forget_operators();
  capture.emplace(Capture::Options{folder, ops, repeats, label, everything});
}

std::tuple<Words, std::string> stop_capture() {
  std::tuple<Words, std::string> taken = {capture->cases(), dump(capture->left_out())};
  capture.reset();
  return taken;
}

}  // namespace

TORCH_LIBRARY(_crossref, library) {
  adopt_python();
  library.def("host(str function, Any[] args) -> (str, Any[])");
  library.def("run_program", &run_program);
  library.def("run_quietly", &run_quietly);
  library.def("records", &records);
  library.def("read_json", &read_json);
  library.def("compare", &compare);
  library.def("plain_dtype", &dtype_name);
  library.def("store_tensors", &store_tensors);
  library.def("start_capture", &start_capture);
  library.def("stop_capture", &stop_capture);
}

}  // namespace crossref
