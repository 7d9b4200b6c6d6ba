#include "harness/torch/virtual/host_call.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <array>
#include <memory>
#include <random>

#include "harness/torch/virtual/runtime.h"

namespace crossref::harness::virtual_aten {
namespace {

/// While it lives, ops go straight to their kernels, whatever autocast, autograd or Python modes are on.
class PlainDispatch {
  c10::impl::ForceDispatchKeyGuard guard_{
      c10::default_included_set,
      c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView};
};

/// A place in a CUDA generator's sequence. Under capture, each replay finds a new one in device memory.
class Draw {
 public:
  Draw(const c10::IValue& given, c10::Device device, bool captured) {
    at::Generator source =
        given.isGenerator() ? given.toGenerator() : at::globalContext().defaultGenerator(device);
    TORCH_CHECK(source.device().is_cuda(), "Expected a 'cuda' device type for generator but found '",
                source.device().type(), "'");
    if (captured) {
      reserve_in_graph(source);
      return;
    }
    const std::scoped_lock lock(source.mutex());
    seed_ = source.current_seed();
    offset_ = source.get_offset();
    source.set_offset(offset_ + step);
  }

  [[nodiscard]] at::Generator cpu_generator(Contents contents) const {
    const bool replays = graph_seed_.defined() && contents == Contents::shared;
    const std::uint64_t seed = replays ? read(graph_seed_) : seed_;
    const std::uint64_t offset = offset_ + (replays ? read(graph_offset_) : 0);
    // The CPU's generator uses only 32 bits of its seed.
    std::array<std::uint32_t, 1> mixed{};
    std::seed_seq{seed, seed >> 32, offset, offset >> 32}.generate(mixed.begin(), mixed.end());
    return at::detail::createCPUGenerator(mixed[0]);
  }

 private:
  static constexpr std::uint64_t step = 4;  ///< The least that a Philox offset may grow by.

  static std::uint64_t read(const at::Tensor& word) { return HostViews().of(word).item<std::int64_t>(); }

  void reserve_in_graph(auto& source) {
    if constexpr (requires { source.philox_state(step); }) {
      const auto [seed, offset, offset_in_graph] = source.philox_state(step);
      graph_seed_ = without_ownership(seed);
      graph_offset_ = without_ownership(offset);
      offset_ = read(offset_in_graph);
    } else {
      refuse("random numbers in a CUDA graph, with this release of PyTorch");
    }
  }

  std::uint64_t seed_{}, offset_{};
  at::Tensor graph_seed_, graph_offset_;
};

struct DeviceCall {
  c10::OperatorHandle op;
  HostKernel kernel;
  Stack arguments;
  std::optional<Draw> draw;
  Stack results;

  [[nodiscard]] std::string name() const { return c10::toString(op.operator_name()); }

  void for_each_written(const std::function<void(const at::Tensor&)>& visit) const {
    for (std::size_t index = 0; index < arguments.size(); ++index) {
      if (writes_argument(op, arguments, index)) for_each_tensor(arguments[index], visit);
    }
  }
};

struct Evaluation {
  HostViews views;
  Stack results;
};

Evaluation evaluate(const DeviceCall& call, Contents contents) {
  HostViews views(contents);
  HostCall on_host{call.op, views.of(call.arguments)};
  if (call.draw) on_host.generator = call.draw->cpu_generator(contents);
  if (call.draw && call.op.schema().argumentIndexWithName("generator"))
    on_host.set("generator", on_host.generator);
  Stack results = call.kernel(on_host);
  return {std::move(views), std::move(results)};
}

/// A run on made-up values, which shows the shapes of the results. Empty if the op accepts none of them.
std::optional<Evaluation> try_made_up_values(const DeviceCall& call) {
  for (const Contents contents : {Contents::zeros, Contents::ones}) {
    try {
      return evaluate(call, contents);
    } catch (const std::exception&) {
      continue;
    }
  }
  return std::nullopt;
}

std::string message_of(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  return from_torch != nullptr ? from_torch->msg() : error.what();
}

/// Refuses the call if the CPU's error may be one that CUDA does not have.
void refuse_if_only_the_cpu_fails(const DeviceCall& call, const std::string& message) {
  if (message == "ZeroDivisionError")
    refuse(call.name() + " of an integer by zero, whose result CUDA leaves undefined");
  for (const std::string start :
       {"not implemented for '", "Unsupported dtype ", "support tensors of type: "}) {
    for (const char* dtype : {"Half", "BFloat16", "ComplexHalf", "Float8"}) {
      if (message.find(start + dtype) != std::string::npos)
        refuse(call.name() + ", for which the CPU has no kernel in this dtype: " + message);
    }
  }
}

/// Gives the call its results, and resizes its `out` arguments. Their values come later.
void allocate_results(DeviceCall& call, Evaluation& evaluation, c10::Device device) {
  call.for_each_written(
      [&](const at::Tensor& tensor) { follow_resize(tensor, evaluation.views.of(tensor)); });
  for (std::size_t index = 0; index < evaluation.results.size(); ++index) {
    const bool is_argument = call.op.schema().returns()[index].alias_info() != nullptr;
    call.results.push_back(map_tensors(evaluation.results[index], [&](const at::Tensor& result) {
      if (result.layout() != at::kStrided || result.is_quantized() || result.is_nested())
        refuse(call.name() + ", which makes a sparse, quantized or nested tensor");
      return is_argument ? evaluation.views.source_of(result) : allocate_like(result, device);
    }));
  }
}

void store_results(const DeviceCall& call, Evaluation& evaluation) {
  call.for_each_written([&](const at::Tensor& tensor) { store(tensor, evaluation.views.of(tensor)); });
  for (std::size_t index = 0; index < call.results.size(); ++index) {
    if (call.op.schema().returns()[index].alias_info() != nullptr) continue;
    std::vector<at::Tensor> values;
    for_each_tensor(evaluation.results[index], [&](const at::Tensor& value) { values.push_back(value); });
    std::size_t next = 0;
    for_each_tensor(call.results[index], [&](const at::Tensor& result) {
      TORCH_CHECK(next < values.size() && values[next].sizes() == result.sizes(),
                  "the shape of a result has changed since the capture");
      store(result, values[next++]);
    });
  }
}

/// What a call reads and writes, for the device's checks.
class Footprint {
 public:
  explicit Footprint(const DeviceCall& call) {
    for (std::size_t index = 0; index < call.arguments.size(); ++index)
      add(call.arguments[index], writes_argument(call.op, call.arguments, index),
          uses_in_part(call.op, index));
    for (std::size_t index = 0; index < call.results.size(); ++index) {
      if (call.op.schema().returns()[index].alias_info() == nullptr)
        add(call.results[index], /*writes=*/true, /*is_partial=*/false);
    }
  }

  [[nodiscard]] const std::vector<sim::StridedView>& views() const { return views_; }

 private:
  void add(const c10::IValue& value, bool writes, bool is_partial) {
    for_each_tensor(value, [&](const at::Tensor& tensor) {
      if (!tensor.is_cuda() || tensor.numel() == 0) return;
      std::vector<std::int64_t>& strides = strides_.emplace_back(tensor.strides().vec());
      for (std::int64_t& stride : strides) stride *= tensor.element_size();
      views_.push_back({.address = reinterpret_cast<std::uint64_t>(tensor.storage().data()) +
                                   tensor.storage_offset() * tensor.element_size(),
                        .element_bytes = tensor.itemsize(),
                        .rank = strides.size(),
                        .sizes = tensor.sizes().data(),
                        .strides = strides.data(),
                        .reads = !writes,
                        .writes = writes,
                        .is_partial = is_partial});
    });
  }

  std::vector<std::vector<std::int64_t>> strides_;
  std::vector<sim::StridedView> views_;
};

void enqueue(void* stream, const DeviceCall& call, std::function<void()> work) {
  using Work = std::function<void()>;
  const Footprint footprint(call);
  check_cuda(control().enqueue(
      stream, call.name().c_str(), footprint.views().data(), footprint.views().size(),
      [](void* context) { (*static_cast<Work*>(context))(); },
      [](void* context) { delete static_cast<Work*>(context); }, new Work(std::move(work))));
}

void fail_assertion(const DeviceCall& call, const std::string& message) {
  control().fail_assertion((call.name() + ": " + message).c_str());
}

bool all_accessible(const Stack& values) {
  bool all = true;
  for (const c10::IValue& value : values)
    for_each_tensor(value,
                    [&](const at::Tensor& tensor) { all &= !tensor.is_cuda() || is_accessible(tensor); });
  return all;
}

void run_now(DeviceCall& call, c10::Device device, void* stream, bool has_synchronised) {
  std::optional<Evaluation> evaluation;
  std::optional<std::string> assertion;
  try {
    evaluation = evaluate(call, Contents::shared);
  } catch (const std::exception& error) {
    assertion = message_of(error);
    refuse_if_only_the_cpu_fails(call, *assertion);
    if (!has_synchronised) evaluation = try_made_up_values(call);
    if (!evaluation) throw;
  }
  allocate_results(call, *evaluation, device);
  if (!assertion) store_results(call, *evaluation);
  enqueue(stream, call, [] {});
  if (assertion) fail_assertion(call, *assertion);
}

void replay(const DeviceCall& call) {
  const PlainDispatch plain;
  // The device has reported memory that was freed since the capture.
  if (!all_accessible(call.arguments) || !all_accessible(call.results)) return;
  try {
    Evaluation evaluation = evaluate(call, Contents::shared);
    store_results(call, evaluation);
  } catch (const std::exception& error) {
    fail_assertion(call, message_of(error));
  }
}

void capture(DeviceCall& call, c10::Device device, void* stream) {
  std::optional<Evaluation> trial = try_made_up_values(call);
  try {
    if (!trial) trial = evaluate(call, Contents::copied);
  } catch (const std::exception& error) {
    refuse_if_only_the_cpu_fails(call, message_of(error));
    throw;
  }
  allocate_results(call, *trial, device);
  DeviceCall kept = call;
  // A graph holds the addresses of device tensors, and the values of CPU scalars.
  std::map<const c10::TensorImpl*, at::Tensor> frozen;
  for (Stack* values : {&kept.arguments, &kept.results}) {
    for (c10::IValue& value : *values) {
      value = map_tensors(value, [&](const at::Tensor& tensor) {
        at::Tensor& copy = frozen[tensor.unsafeGetTensorImpl()];
        if (!copy.defined()) copy = tensor.is_cuda() ? without_ownership(tensor) : tensor.clone();
        if (tensor.unsafeGetTensorImpl()->is_wrapped_number())
          copy.unsafeGetTensorImpl()->set_wrapped_number(true);
        return copy;
      });
    }
  }
  enqueue(stream, call, [kept = std::move(kept)] { replay(kept); });
}

}  // namespace

at::Tensor HostCall::tensor(std::string_view name) const {
  const c10::IValue value = (*this)[name];
  return value.isTensor() ? value.toTensor() : at::Tensor();
}

void HostCall::set(std::string_view name, c10::IValue value) {
  arguments.at(op.schema().argumentIndexWithName(name).value_or(arguments.size())) = std::move(value);
}

Stack cpu_kernel(HostCall& call) {
  Stack stack = call.arguments;
  call.op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  return stack;
}

void run_on_host(const c10::OperatorHandle& op, Stack& stack, HostKernel kernel) {
  const PlainDispatch plain;
  DeviceCall call{op, kernel, torch::jit::pop(stack, op.schema().arguments().size())};
  const c10::Device device = settle_device(op, call.arguments);
  const c10::DeviceGuard on_device(device);
  check_cuda(control().sticky_error());
  // A lazy clone gets its own memory when it is asked for a pointer to write through.
  call.for_each_written([](const at::Tensor& tensor) { tensor.storage().mutable_data(); });
  void* stream = current_stream(device);
  const bool waits = synchronises(op, call.arguments);
  if (waits) c10::impl::getDeviceGuardImpl(c10::kCUDA)->getStream(device).synchronize();
  const bool captured = is_capturing(stream);
  if (draws_random_numbers(op, call.arguments))
    call.draw.emplace(argument_named(op, call.arguments, "generator"), device, captured);

  if (!all_accessible(call.arguments)) {
    // The device reports the fault, and which memory it was.
    enqueue(stream, call, [] {});
    check_cuda(control().sticky_error());
    TORCH_CHECK(false, call.name(), " was given a tensor whose elements are not in device memory");
  }
  if (captured) {
    capture(call, device, stream);
  } else {
    run_now(call, device, stream, waits);
  }
  stack.insert(stack.end(), call.results.begin(), call.results.end());
}

}  // namespace crossref::harness::virtual_aten
