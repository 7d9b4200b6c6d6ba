#include "harness/torch/executor.h"

#include <ATen/Context.h>
#include <c10/core/DefaultDtype.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <utility>

#include "base/float_mode.h"
#include "base/input_error.h"
#include "harness/torch/backends/torch_backend.h"
#include "harness/torch/guarded_memory.h"
#include "harness/torch/python_host.h"
#include "harness/torch/repeat.h"
#include "harness/torch/tensors.h"
#include "harness/torch/torch_types.h"
#include "opinfo/case/case_file.h"

namespace crossref::harness {
namespace {

constexpr const char* context_lost = "the device's context is lost";

/// Runs `call`, and records how it ended if it throws.
template <class Call>
void attempt(Execution& execution, Call call) {
  const auto raised = [&](const std::string& message, bool unsupported) {
    unsupported = unsupported || message.find("\" not implemented for '") != std::string::npos;
    execution.raised = {.message = message.empty() ? "(no message)" : message, .unsupported = unsupported};
  };
  try {
    call();
  } catch (const Declined& declined) {
    execution.declined = declined.what();
  } catch (const TooLarge&) {
    throw;
  } catch (const InputError&) {
    throw;
  } catch (const c10::Error& error) {
    raised(message_of(error), dynamic_cast<const c10::NotImplementedError*>(&error) != nullptr);
  } catch (const std::exception& error) {
    raised(message_of(error), false);
  } catch (...) {
    raised("an exception that is no std::exception", false);
  }
}

/// A call must not overwrite the results of the call before it, unless they are views of an argument.
void check_kept_results(const std::vector<ObservedTensor>& before, const std::vector<ObservedTensor>& after,
                        Findings& findings) {
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (!before[i].storage_of.empty() || have_same_values(before[i].value, after[i].value)) continue;
    findings.fail(Check::alias,
                  text("a call overwrites output {} of the call before it, so both return one buffer", i));
  }
}

Execution run_directly(const Operator& op, const Placement& placement) {
  Execution execution;
  attempt(execution, [&] {
    torch::jit::Stack stack = placement.stack(op.schema);
    operator_handle(op.schema.name).callBoxed(stack);
    execution.outputs = placement.read_outputs(stack);
  });
  return execution;
}

}  // namespace

DType widest(DType dtype) {
  return is_whole(dtype) ? dtype : is_complex(dtype) ? DType::complex128 : DType::float64;
}

bool has_far_stride(const Inputs& inputs) {
  bool is_far = false;
  inputs.specs.for_each_tensor(
      [&](const std::string&, const TensorSpec& tensor) { is_far = is_far || far_slices(tensor); });
  return is_far;
}

struct Executor::State {
  TorchBackend& backend;
  std::map<const Operator*, Program> programs;
  std::map<const Operator*, std::vector<LaunchMode>> modes;
  bool is_lost = false;  ///< A kernel has broken the device's context.

  Execution run(const Operator& op, const Program& program, const Inputs& inputs,
                const std::vector<std::string>& watched, std::byte poison);
};

Executor::Executor(Backend& backend) : state_(std::make_unique<State>(State{.backend = as_torch(backend)})) {
  install_guarded_allocator();
}
Executor::~Executor() = default;

std::string Executor::device() const { return state_->backend.device_type(); }
bool Executor::healthy() const { return state_->backend.healthy(); }

void Executor::seed(uint64_t seed) const {
  at::Generator generator = at::globalContext().defaultGenerator(state_->backend.device());
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(seed);
}

Execution Executor::run(const Operator& op, const Inputs& inputs, const std::vector<std::string>& watched,
                        std::byte poison, const std::optional<Repeat>& repeat) {
  limit_allocations(repeat ? 0 : 2 * memory_limit());
  // Preparing may decline or raise, as running may.
  const Program program = [&](torch::jit::Stack& stack, Findings& findings) {
    Program& prepared = state_->programs[&op];
    if (!prepared) prepared = state_->backend.prepare(Graph::single(op.schema));
    prepared(stack, findings);
  };
  const Block block = poison == first_poison ? Block::farthest : Block::first;
  return state_->run(op, repeat ? repeated(program, op.schema, *repeat, block) : program, inputs, watched,
                     poison);
}

std::vector<std::pair<std::string, Execution>> Executor::run_in_other_modes(
    const Operator& op, const Inputs& inputs, const std::vector<std::string>& watched) {
  if (has_far_stride(inputs)) return {};
  if (!state_->modes.contains(&op))
    state_->modes[&op] = state_->backend.other_modes(Graph::single(op.schema));
  std::vector<std::pair<std::string, Execution>> executions;
  for (const LaunchMode& mode : state_->modes[&op]) {
    try {
      executions.emplace_back(mode.name, state_->run(op, mode.program, inputs, watched, first_poison));
    } catch (const TooLarge& error) {
      executions.emplace_back(mode.name, Execution{.declined = error.what()});
    }
    if (!healthy()) break;
  }
  return executions;
}

Execution Executor::State::run(const Operator& op, const Program& program, const Inputs& inputs,
                               const std::vector<std::string>& watched, std::byte poison) {
  set_poison(poison);
  const c10::Device device = backend.device();
  // The gradient check may try again after a backward pass has failed an assertion.
  if (is_lost) return {.declined = context_lost};
  Placement placement(inputs, device, poison, backend.checks_memory());
  // With very large strides, a kernel that allocates by its input's strides would touch gigabytes of memory.
  if (placement.is_far()) limit_allocations(std::size_t{1} << 30);
  torch::jit::Stack stack;
  if (poison == second_poison) use_tiny_guard_value();
  Execution execution;
  const auto call = [&] {
    stack = placement.stack(op.schema);
    {
      const FloatModeGuard float_mode;
      program(stack, execution.findings);
    }
    return placement.read_outputs(stack);
  };
  attempt(execution, [&] {
    if (inputs.earlier.items.empty()) {
      execution.outputs = call();
      return;
    }
    const std::vector<ObservedTensor> before = call();
    const torch::jit::Stack kept = std::exchange(stack, {});
    placement.refill();
    execution.outputs = call();
    check_kept_results(before, placement.read_outputs(kept), execution.findings);
  });
  is_lost = (execution.raised || !execution.declined.empty()) && !backend.healthy();
  // A GPU reports an illegal access as an error, which is a crash. A device-side assertion is its way to
  // raise.
  if (is_lost && !(execution.raised && backend.failed_assertion())) {
    const std::string& cause = execution.raised ? execution.raised->message : execution.declined;
    execution.findings.fail(Check::crash, "it broke the device's context: " + cause);
  }
  const auto says = [&](const char* words) {
    return execution.raised && execution.findings.failures.empty() &&
           execution.raised->message.find(words) != std::string::npos;
  };
  if (placement.is_far() && says("cannot allocate"))
    throw TooLarge("the kernel allocates as much as a far stride spans");
  // Other workers and programs share the device, so this says nothing of the kernel.
  if (!device.is_cpu() && !is_lost && says("out of memory")) throw TooLarge("the device ran out of memory");
  for (const Damage& damage : take_damage()) {
    std::string owner = placement.owner_of(damage.allocation.begin);
    for (std::size_t i = 0; i < stack.size() && owner.empty() && !execution.raised; ++i) {
      const bool holds_it = stack[i].isTensor() && stack[i].toTensor().has_storage() &&
                            stack[i].toTensor().storage().data() == damage.allocation.begin;
      if (holds_it) owner = text("output {}", i);
    }
    if (owner.empty()) owner = text("a buffer of {} bytes", damage.allocation.size);
    execution.findings.fail(Check::memory, text("it wrote {} of {}", damage.where, owner));
  }
  // Nothing can be read from a device whose context the kernel has broken.
  if (!is_lost) placement.inspect(watched, execution);
  if (device.is_cpu() || backend.checks_memory()) {
    execution.findings.pass(Check::memory);
  } else {
    execution.findings.skip(Check::memory, "on a device, only arguments have guard zones, not fresh outputs");
  }
  return execution;
}

std::string message_of(const std::exception& error) {
  constexpr std::size_t longest = 2000;
  std::string message = take_python_error();
  const auto* own = dynamic_cast<const c10::Error*>(&error);
  if (message.empty()) message = own != nullptr ? own->what_without_backtrace() : error.what();
  // pybind11 adds Python's traceback, whose last frames are those of crossref's own wrappers.
  if (const std::size_t frames = message.find("\n\nAt:\n"); frames != std::string::npos && has_python())
    message = message.substr(0, frames) + "\nat " +
              first_line(message.substr(message.find_first_not_of(' ', frames + 6)));
  if (message.size() > longest) message = message.substr(0, longest) + "...";
  return message.erase(message.find_last_not_of(" \n") + 1);
}

Execution run_on_meta(const Operator& op, const Inputs& inputs, const std::string& device,
                      const std::vector<ObservedTensor>& real) {
  const Placement placement(inputs, c10::kMeta, first_poison);
  if (!has_python()) return run_directly(op, placement);
  // Cache the results: Python meta kernels take milliseconds, and consecutive samples often differ only in
  // values.
  static std::map<std::string, Execution> recent;
  Case bare{.op = op.schema.name, .sample = device, .args = inputs.specs};
  bare.args.for_each_tensor([](const std::string&, TensorSpec& tensor) {
    tensor = {.dtype = tensor.dtype,
              .sizes = tensor.sizes,
              .strides = tensor.strides,
              .offset = tensor.offset,
              .view_of = tensor.view_of};
  });
  torch::jit::Stack sizes;
  for (const ObservedTensor& output : real) {
    sizes.emplace_back(output.value.sizes);
    bare.sample += bracketed(output.value.sizes);
  }
  // A user's op may be given another meta kernel between two jobs of one process.
  if (recent.size() > 1000 || !op.is_aten) recent.clear();
  const auto [known, is_new] = recent.try_emplace(write_case(bare));
  Execution& execution = known->second;
  if (!is_new) return execution;
  attempt(execution, [&] {
    const c10::IValue args = python_arguments(op.schema, placement.stack(op.schema));
    execution.outputs = placement.read_outputs(
        call_python("run_on_fake", {op.schema.name, device, args, python_list(sizes)}));
  });
  return execution;
}

Execution run_in_float64(const Operator& op, const Args& args) {
  Inputs inputs{.values = args};
  inputs.values.for_each_tensor([](const std::string&, Array& array) {
    array.dtype = widest(array.dtype);
    array.strides = contiguous_strides(array.sizes);
    array.offset = 0;
  });
  std::vector<std::string> written;
  for (const Parameter& parameter : op.schema.parameters) {
    Value value = map_tensors<TensorSpec>(parameter.name, *inputs.values.find(parameter.name),
                                          [](const std::string&, const Array& array) {
                                            return TensorSpec{.dtype = array.dtype, .sizes = array.sizes};
                                          });
    const auto* word = value.as<std::string>();
    if (word != nullptr && parameter.kind == Parameter::Kind::dtype)
      value = dtype_value(widest(parse_dtype(*word).value()));
    inputs.specs.items.push_back({parameter.name, std::move(value)});
    if (parameter.written) written.push_back(parameter.name);
  }
  // An op on integers gives its floating result in the default dtype.
  const auto restore =
      c10::make_scope_exit([before = c10::get_default_dtype()] { c10::set_default_dtype(before); });
  c10::set_default_dtype(c10::scalarTypeToTypeMeta(c10::kDouble));
  set_poison(first_poison);
  const Placement placement(inputs, c10::kCPU, first_poison);
  Execution execution = run_directly(op, placement);
  placement.inspect(written, execution);
  // Consume any guard zone damage, so that it is not blamed on the next kernel.
  if (!take_damage().empty()) execution.declined = "ATen in float64 wrote out of bounds";
  return execution;
}

}  // namespace crossref::harness
