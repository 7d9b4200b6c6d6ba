// What `torch_crossref` calls, as ops of the namespace _crossref. LibTorch's dispatcher converts the values,
// so this needs no header of Python's and serves every version of it.
#include <crossref/check.h>
#include <torch/library.h>

#include <iostream>
#include <sstream>

#include "cli/commands.h"
#include "harness/capture.h"
#include "harness/catalog.h"
#include "harness/python/host.h"
#include "opinfo/json_input.h"
#include "opinfo/op_info.h"

namespace crossref {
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
                    std::optional<int64_t> terms) {
  const TensorReference reference = [](const std::vector<at::Tensor>& wide) {
    return call_python("call_reference", {wide.begin(), wide.end()}).at(0).toTensor();
  };
  return (want ? check_tensor(got, *want, terms) : check_tensor(got, reference, inputs.vec(), terms)).message;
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
  library.def("start_capture", &start_capture);
  library.def("stop_capture", &stop_capture);
}

}  // namespace crossref
