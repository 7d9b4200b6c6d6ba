#include "harness/tools/repro_script.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/json_input.h"
#include "base/python_interpreter.h"
#include "harness/checks/gradient/gradients.h"
#include "harness/checks/gradient/selection.h"
#include "harness/tools/python_text.h"
#include "harness/torch/autograd/backward.h"
#include "harness/torch/environment.h"
#include "harness/torch/guarded_memory.h"
#include "opinfo/case/settings.h"

namespace crossref::harness {
namespace {

constexpr std::string_view strided_helper = R"(
poison = 255  # NaN in a floating dtype, and -1 in a signed integer.


def strided(values, strides, offset=0, after=0):
    """The values in a larger buffer, whose other bytes are poison."""
    reach = offset + 1 + sum(max(size - 1, 0) * stride for size, stride in zip(values.shape, strides)) + after
    buffer = torch.full([reach * values.element_size()], poison, dtype=torch.uint8, device=values.device)
    buffer = buffer.view(values.dtype)
    places = torch.arange(reach, device=values.device).as_strided(values.shape, strides, offset)
    buffer[places] = values
    return buffer.as_strided(values.shape, strides, offset)

)";

constexpr std::string_view checked_heap = R"(
# The C library then aborts when it frees a block that was overrun.
if "MALLOC_CHECK_" not in os.environ:
    python = __import__("sys").executable
    os.execve(python, [python, __file__], {**os.environ, "MALLOC_CHECK_": "3", "LD_PRELOAD": "libc_malloc_debug.so.0"})
)";

class Script {
 public:
  explicit Script(const Evidence& evidence)
      : evidence_(evidence),
        call_(evidence.call),
        schema_(evidence.subject.op->schema),
        fault_(evidence.fault),
        witness_(evidence.fault.witness.value_or(Witness())),
        values_(make_inputs(call_.args, call_.seed).values),
        on_gpu_(evidence.backend == "cuda" || evidence.backend == "rocm") {}

  std::string write() {
    call_.args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
      if (tensor.view_of.empty())
        define(python_name(name), tensor, tensor_named(values_, name), reach_of(name));
      variables_.push_back(python_name(name));
    });
    call_.args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
      if (tensor.view_of.empty()) return;
      tensors_ +=
          text("{} = {}.as_strided({}, {}, {})\n", python_name(name), python_name(tensor.view_of),
               bracketed(tensor.sizes), bracketed(tensor.actual_strides()), tensor.offset + margin(tensor));
    });
    const std::string test = show_fault();
    return text("{}{}\ndef call({}):\n{}\n\n{}\n{}", preamble(),
                is_strided_ ? std::string(strided_helper) : "", join(variables_, ", "), call_body(), tensors_,
                test);
  }

 private:
  /// Room on each side of a tensor, in elements. A stray write shows there. Runs that differ may come from a
  /// stray read, which must find the same poison as in the case, since the heap may hold the right value.
  [[nodiscard]] int64_t margin(const TensorSpec& tensor) const {
    if (fault_.check == Check::memory) return 64;
    return evidence_.runs_differ ? static_cast<int64_t>(guard_bytes) / facts(tensor.dtype).bytes : 0;
  }

  [[nodiscard]] bool says(std::string_view words) const {
    return fault_.message.find(words) != std::string::npos;
  }

  [[nodiscard]] bool overruns_own_buffer() const {
    return fault_.check == Check::memory && (says(" of output ") || says(" of a buffer "));
  }

  /// The elements of storage that its views need beyond its own.
  [[nodiscard]] int64_t reach_of(const std::string& owner) const {
    int64_t reach = 0;
    call_.args.for_each_tensor([&](const std::string&, const TensorSpec& tensor) {
      if (tensor.view_of == owner) reach = std::max(reach, tensor.storage_elements());
    });
    return reach;
  }

  void define(const std::string& name, const TensorSpec& tensor, const Array& values, int64_t reach) {
    if (reach > tensor.storage_elements() || fault_.check == Check::memory)
      return define_in_buffer(name, tensor, values);
    tensors_ += tensor.fill.kind == Fill::Kind::unset
                    ? text("{} = torch.full({}, {}, dtype=torch.{})\n", name, bracketed(tensor.sizes),
                           is_whole(tensor.dtype) ? "85" : "nan", crossref::name(tensor.dtype))
                    : python_tensor(name, values);
    if (on_gpu_) tensors_ += text("{0} = {0}.cuda()\n", name);
    const int64_t room = margin(tensor);
    const int64_t offset = tensor.offset + room;
    if (tensor.actual_strides() == contiguous_strides(tensor.sizes) && offset == 0) return;
    is_strided_ = true;
    tensors_ +=
        text("{0} = strided({0}, {1}{2}{3})\n", name, bracketed(tensor.actual_strides()),
             offset == 0 ? "" : text(", offset={}", offset), room == 0 ? "" : text(", after={}", room));
  }

  /// With its whole storage spelt out.
  void define_in_buffer(const std::string& name, const TensorSpec& tensor, const Array& values) {
    const int64_t room = margin(tensor);
    int64_t elements = tensor.storage_elements();
    std::vector<std::pair<const TensorSpec*, const Array*>> views = {{&tensor, &values}};
    call_.args.for_each_tensor([&](const std::string& own, const TensorSpec& view) {
      if (view.view_of.empty() || python_name(view.view_of) != name) return;
      elements = std::max(elements, view.storage_elements());
      views.emplace_back(&view, &tensor_named(values_, own));
    });
    tensors_ += text("{}_buffer = torch.full([{}], 85, dtype=torch.{}{})\n", name, elements + 2 * room,
                     crossref::name(tensor.dtype), on_gpu_ ? ", device=\"cuda\"" : "");
    for (const auto& [view, own] : views) {
      if (view->fill.kind == Fill::Kind::unset) continue;
      tensors_ += python_tensor(name, *own);
      tensors_ += text(
          "{0}_buffer[torch.arange(len({0}_buffer)).as_strided({1}, {2}, {3})] = {0}.to({0}_buffer.device)\n",
          name, bracketed(view->sizes), bracketed(view->actual_strides()), view->offset + room);
    }
    tensors_ += text("{0} = {0}_buffer.as_strided({1}, {2}, {3})\n", name, bracketed(tensor.sizes),
                     bracketed(tensor.actual_strides()), tensor.offset + room);
    buffered_.push_back(name);
  }

  [[nodiscard]] std::string preamble() const {
    const Env env = describe_environment(call_.settings);
    std::string lines = python_comment(evidence_.summary);
    lines += python_comment(text("{} {} on {}.", script_mark, env.at("torch"),
                                 on_gpu_ ? evidence_.backend : "the CPU, with " + env.at("cpu_capability")));
    std::string variables;
    for (const char* variable : {"ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA"}) {
      if (const char* value = std::getenv(variable))
        variables += text("os.environ[\"{}\"] = {}\n", variable, dump(value));
    }
    lines += "from math import inf, nan\n\n";
    if (overruns_own_buffer() && !on_gpu_) variables += checked_heap;
    if (!variables.empty()) lines += "import os\n\n" + variables + "\n";
    lines += "import torch\n\n";
    const auto absolute = [](const std::string& path) {
      return dump(std::filesystem::absolute(path).lexically_normal().string());
    };
    for (const std::string& library : evidence_.job.libraries)
      lines += text("torch.ops.load_library({})\n", absolute(library));
    for (const std::string& module : evidence_.job.imports) {
      lines += std::filesystem::is_regular_file(module)
                   ? text("loaded = __import__(\"runpy\").run_path({})\n", absolute(module))
                   : text("__import__({})\n", dump(module));
    }
    lines += text("torch.set_num_threads({})\n", setting(call_.settings, "threads"));
    if (setting(call_.settings, "use_onednn") == "false") lines += "torch.backends.mkldnn.enabled = False\n";
    if (on_gpu_) {
      lines += text("torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = {}\n",
                    setting(call_.settings, "tf32") == "true" ? "True" : "False");
    }
    return lines + "\n";
  }

  [[nodiscard]] std::string argument(const Parameter& parameter, const std::string& name,
                                     const Value& value) const {
    if (value.as<TensorSpec>() != nullptr) return python_name(name);
    const auto* list = value.as<Value::List>();
    if (list == nullptr || parameter.kind != Parameter::Kind::tensor) return python_value(parameter, value);
    std::vector<std::string> items;
    for (const Value& item : *list)
      items.push_back(argument(parameter, text("{}[{}]", name, items.size()), item));
    return "[" + join(items, ", ") + "]";
  }

  [[nodiscard]] std::string call_body() const {
    std::vector<std::string> words;
    for (std::size_t i = 0; i < schema_.parameters.size(); ++i) {
      const Parameter& parameter = schema_.parameters[i];
      const Value& value = call_.args.items[i].value;
      const std::string word = argument(parameter, parameter.name, value);
      if (!parameter.keyword_only) {
        words.push_back(word);
      } else if (!value.is_none() || !parameter.default_value) {
        words.push_back(python_name(parameter.name) == parameter.name
                            ? parameter.name + "=" + word
                            : text("**{{{}: {}}}", dump(parameter.name), word));
      }
    }
    std::string op = schema_.name + (schema_.name.find('.') == std::string::npos ? ".default" : "");
    op.replace(op.find("::"), 2, ".");
    op = op.ends_with(".from") ? text("getattr(torch.ops.{}, \"from\")", op.substr(0, op.size() - 5))
                               : "torch.ops." + op;
    const std::string expression = text("{}({})", op, join(words, ", "));
    const std::string result =
        evidence_.backend == "inductor" ? text("torch.compile(lambda: {})()", expression) : expression;
    return text(
        "    result = {}\n    return list(result) if isinstance(result, (list, tuple)) else [result]\n",
        result);
  }

  [[nodiscard]] std::string the_call() const { return text("call({})", join(variables_, ", ")); }

  [[nodiscard]] std::string subject_of_witness() const {
    return witness_.argument.empty() ? text("result[{}]", witness_.output) : python_name(witness_.argument);
  }

  /// `got` is the tensor.
  [[nodiscard]] std::string compare_element() const {
    const std::string index = witness_.index.empty() ? "[()]" : bracketed(witness_.index);
    std::string lines =
        text("got = (torch.view_as_real(got.resolve_conj()) if got.is_complex() else got){}.item()\n", index);
    if (std::ranges::none_of(evidence_.subject.info.dtypes, is_complex) &&
        !is_complex(tested_dtype(call_).value_or(DType::float32)))
      lines = text("got = got{}.item()\n", index);
    const std::string want = witness_.want.ends_with("nan") ? "nan" : witness_.want;
    const std::string test = want == "nan"                                                 ? "got != got"
                             : witness_.tolerance == 0 && fault_.check != Check::nonfinite ? "got == want"
                             : want.ends_with("inf")                                       ? "got == want"
                             : witness_.tolerance == 0
                                 ? "abs(got) < inf"
                                 : text("abs(got - want) <= {:.3g}", witness_.tolerance);
    return lines + text("want = {}\nassert {}, f\"element {} is {{got}}, and should be {{want}}\"\n", want,
                        test, bracketed(witness_.index));
  }

  std::string show_gradient() {
    const std::string leaf = python_name(witness_.argument);
    std::vector<TensorSpec> results;
    std::vector<std::string> targets;  // The written arguments that are results too.
    for (const Output& output : evidence_.subject.info.reference(values_)) {
      if (!output.writes.empty() && evidence_.subject.op->is_aten) continue;
      if (!output.writes.empty()) targets.push_back(python_name(output.writes));
      results.push_back(
          {.dtype = output.absent ? DType::boolean : output.value.dtype, .sizes = output.value.sizes});
    }
    const std::vector<std::string> leaves = leaves_of(evidence_.subject, call_.args);
    const Inputs incoming =
        make_inputs({{incoming_name, incoming_gradients(call_, results).back().second}}, call_.seed);
    std::vector<std::string> seeds(results.size(), "None");
    incoming.specs.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
      const std::size_t i = std::stoul(name.substr(name.find('[') + 1));
      seeds[i] = text("incoming_{}", i);
      define(seeds[i], tensor, tensor_named(incoming.values, name), 0);
    });
    std::string lines;
    std::vector<std::string> followed;
    for (const std::string& name : witness_.argument.empty() ? leaves : std::vector{witness_.argument}) {
      followed.push_back(python_name(name));
      lines += text("{}.requires_grad_()\n", followed.back());
    }
    std::vector<std::string> passed = variables_;
    for (const Parameter& parameter : schema_.parameters) {
      if (parameter.written)
        std::ranges::replace(passed, python_name(parameter.name), python_name(parameter.name) + ".clone()");
    }
    if (fault_.witness && witness_.want.empty()) {
      std::ranges::replace(passed, leaf, std::string("x"));
      std::ranges::replace(passed, leaf + ".clone()", std::string("x.clone()"));
      for (const std::string& name : variables_)
        lines += text(
            "{0} = {0}.to(torch.promote_types({0}.dtype, torch.float64)) if {0}.is_floating_point() or "
            "{0}.is_complex() else {0}\n",
            name);
      return lines + text(
                         "# Off the ties, as finite differences need.\ntorch.manual_seed(0)\n{0} = "
                         "{0}.detach() * (1 - (1 + torch.rand({0}.shape)) / 2048)\n"
                         "torch.autograd.gradcheck(lambda x: call({1})[0], [{0}.requires_grad_()], "
                         "atol=1e-6, rtol=1e-4)\n",
                         leaf, join(passed, ", "));
    }
    lines += text("incoming = [{}]\nbefore = [each if each is None else each.clone() for each in incoming]\n",
                  join(seeds, ", "));
    for (std::string& target : targets) {
      lines += text("{0}_written = {0}.clone()\n", target);
      std::ranges::replace(passed, target + ".clone()", target + "_written");
      target += "_written";
    }
    const std::string forward = text("call({})", join(passed, ", "));
    lines += text(
        "result = [pair for pair in zip({}, incoming) if pair[1] is not None and pair[0].requires_grad]\n",
        targets.empty()
            ? forward
            : text("[*{}[:{}], {}]", forward, results.size() - targets.size(), join(targets, ", ")));
    lines += text(
        "got = torch.autograd.grad([y for y, _ in result], [{}], [g for _, g in result], "
        "materialize_grads=True)[0]\n",
        join(followed, ", "));
    if (fault_.witness) return lines + compare_element();
    return lines +
           "assert all(a is None or a.equal(b) for a, b in zip(before, incoming)), \"it wrote into its "
           "incoming gradient\"\n";
  }

  [[nodiscard]] std::string show_meta() const {
    std::vector<std::string> metas;
    metas.reserve(variables_.size());
    for (const std::string& name : variables_) metas.push_back(text("mode.from_tensor({})", name));
    std::string lines = text(
        "mode = torch._subclasses.FakeTensorMode(allow_fallback_kernels=False)\ninputs = [{}]\nwith mode, "
        "torch._dispatch.python.enable_python_dispatcher():\n    meta = call(*inputs)\n",
        join(metas, ", "));
    if (!has_python()) {
      lines =
          "# Python hides LibTorch's own meta kernels behind others.\n"
          "torch._meta_registrations._meta_lib_dont_use_me_use_register_meta._destroy()\n";
      lines += text(
          "inputs = [torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device=\"meta\") for t in "
          "[{}]]\nmeta = call(*inputs)\n",
          join(variables_, ", "));
    }
    lines += text("result = {}\n", the_call());
    if (says("storages differ")) {
      return lines +
             text(
                 R"(got, want = ([[torch._C._is_alias_of(t, x) for x in given] for t in results] for results, given in [(meta, inputs), (result, [{}])])
assert got == want, f"which results share memory with which inputs: on meta tensors {{got}}, and really {{want}}"
)",
                 join(variables_, ", "));
    }
    return lines + R"(for got, want in zip(meta, result):
    if want is not None:
        got, want = ((t.dtype, t.shape, [s for s, n in zip(t.stride(), t.shape) if n > 1]) for t in (got, want))
        assert got == want, f"on meta tensors the dtype, sizes and strides are {got}, and really {want}"
)";
  }

  [[nodiscard]] std::string show_memory() const {
    std::string lines = text(
        "torch.use_deterministic_algorithms(True, warn_only=True)  # Fresh tensors then hold NaN or the "
        "largest integer.\nresult = "
        "{}\n",
        the_call());
    for (const std::string& name : buffered_) {
      lines += text(
          "margins = torch.ones(len({0}_buffer), "
          "dtype=torch.bool)\nmargins[torch.arange(len(margins)).as_strided({0}.shape, {0}.stride(), "
          "{0}.storage_offset())] = False\n"
          "assert {0}_buffer[margins].eq(torch.tensor(85).to({0}.dtype)).all(), \"it wrote outside {0}\"\n",
          name);
    }
    if (!says("never written")) return lines;
    return lines + R"(for t in result:
    if t is not None and t.dtype != torch.bool:
        fresh = t.isnan() if t.is_floating_point() or t.is_complex() else t == torch.iinfo(t.dtype).max
        assert not (fresh | (t == 85)).any(), "a part of the result is never written"
)";
  }

  std::string show_fault() {
    const std::string run = text("result = {}\n", the_call());
    const std::string tensors = "[" + join(variables_, ", ") + "]";
    const auto compare = [&](const std::string& got, const std::string& want, std::string_view what) {
      return run +
             text("got, want = {}, {}\nassert got == want, f\"the {} {{got}}, and should be {{want}}\"\n",
                  got, want, what);
    };
    const std::string subject = subject_of_witness();
    if (!call_.grads.empty()) return show_gradient();
    switch (fault_.check) {
      case Check::shape:
        return compare(text("list({}.shape)", subject), witness_.want, "sizes are");
      case Check::dtype:
        return compare(subject + ".dtype", "torch." + witness_.want, "dtype is");
      case Check::stride:
      case Check::memory_format:
        return compare(text("[s for s, n in zip({0}.stride(), {0}.shape) if n > 1]", subject),
                       text("[s for s, n in zip({}, {}.shape) if n > 1]", witness_.want, subject),
                       "strides of sizes above 1 are");
      case Check::meta:
        return show_meta();
      case Check::memory:
        return show_memory();
      case Check::alias:
        return run +
               text(
                   "got = [[t is not None and t.untyped_storage().data_ptr() == "
                   "x.untyped_storage().data_ptr() for x in {} + result[:i]] for i, t in enumerate(result)]\n"
                   "assert {}any(map(any, got)), {}\n",
                   tensors, evidence_.subject.info.is_view ? "" : "not ", dump(first_line(fault_.message)));
      case Check::determinism:
        return text(
            "result = [t if t is None else t.clone() for t in {0}]\n\n"
            "poison = 1  # What lies around the arguments must not matter.\n{1}"
            "for _ in range(100):\n    "
            "torch.testing.assert_close({0}, result, rtol=0, atol=0, equal_nan=True)\n",
            the_call(), tensors_);
      case Check::timeout:
        return text("__import__(\"faulthandler\").dump_traceback_later({}, exit=True)\n",
                    evidence_.job.timeout) +
               run;
      default:
        break;
    }
    if (fault_.witness)
      return run +
             text("got = {}\n", witness_.argument.empty() ? text("torch.as_tensor({})", subject) : subject) +
             compare_element();
    if (fault_.check == Check::mutation) {
      std::vector<std::string> read;
      call_.args.for_each_tensor([&](const std::string& name, const TensorSpec&) {
        if (fault_.message.find(text("'{}'", name)) != std::string::npos) read.push_back(python_name(name));
      });
      return text(
          "before = [t.clone() for t in [{0}]]\n{1}torch.testing.assert_close([{0}], before, rtol=0, atol=0, "
          "equal_nan=True)\n",
          join(read, ", "), run);
    }
    if (fault_.message.starts_with("it takes invalid input"))
      return text(
          "try:\n    {}except Exception as error:\n    print(\"it raises, as it should:\", error)\nelse:\n   "
          " raise AssertionError({})\n",
          run, dump(first_line(fault_.message)));
    // Raising in place of a crash may be right.
    return fault_.check == Check::crash
               ? text("try:\n    {}except RuntimeError as error:\n    print(\"it raises:\", error)\n", run)
               : run;
  }

  const Evidence& evidence_;
  const Case& call_;
  const Schema& schema_;
  const Failure& fault_;
  Witness witness_;
  Args values_;
  bool on_gpu_;
  bool is_strided_ = false;
  std::vector<std::string> variables_;
  std::vector<std::string> buffered_;
  std::string tensors_;
};

}  // namespace

std::string why_no_script(const Evidence& evidence) {
  const std::string& backend = evidence.backend;
  const Check check = evidence.fault.check;
  if ((backend != "cpu" && backend != "cuda" && backend != "rocm" && backend != "inductor") ||
      !evidence.job.sources.files.empty())
    return text("only crossref runs this kernel on {}", backend);
  if (check == Check::gpu || check == Check::random || evidence.call.repeat ||
      (!evidence.fault.witness &&
       (check == Check::shape || check == Check::dtype || check == Check::nonfinite ||
        (check == Check::gradient && !evidence.call.earlier.items.empty()))))
    return "PyTorch alone cannot see this fault";
  return "";
}

std::string write_script(const Evidence& evidence) { return Script(evidence).write(); }

}  // namespace crossref::harness
