#include "harness/torch/intercept.h"

#include <array>
#include <vector>

namespace crossref::harness {
namespace {

/// In the order of Level.
constexpr std::array keys = {c10::DispatchKey::TESTING_ONLY_GenericMode, c10::DispatchKey::Fake,
                             c10::DispatchKey::TESTING_ONLY_GenericWrapper};

/// Autograd may call from threads of its own, so these are not thread-local.
std::array<Interception::Handler, keys.size()> handlers;

template <std::size_t level>
void handle(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard inner_calls(keys[level]);
  // Bypass the handler for crossref's own ops, one of which ends the interception and so destroys the
  // handler.
  if (op.operator_name().name.starts_with("_crossref::") || !handlers[level]) return op.callBoxed(stack);
  handlers[level](op, *stack);
}

template <std::size_t level>
std::vector<c10::RegistrationHandleRAII> register_handler() {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  const auto kernel = c10::KernelFunction::makeFromBoxedFunction<&handle<level>>();
  std::vector<c10::RegistrationHandleRAII> handles;
  if (!dispatcher.hasBackendFallbackForDispatchKey(keys[level])) {
    handles.push_back(dispatcher.registerFallback(keys[level], kernel, "crossref"));
    return handles;
  }
  // Newer releases have their own fallback for this key, so register a kernel for each op, which takes
  // precedence.
  for (const c10::OperatorName& op : dispatcher.getAllOpNames())
    handles.push_back(dispatcher.registerImpl(op, keys[level], kernel, std::nullopt, nullptr, "crossref"));
  return handles;
}

}  // namespace

Interception::Interception(Level level, Handler handler) : level_(level) {
  const auto index = static_cast<std::size_t>(level);
  if (handlers[index]) throw std::runtime_error("calls are being recorded already");
  if (level == Level::kernels) {
    // This level is registered only while it is in use, since other libraries use the key too.
    registrations_ = keep_ready();
  } else if (level == Level::above_autograd) {
    [[maybe_unused]] static const auto* const lasting = new auto(register_handler<2>());
  } else {
    // Register once and for all, because it takes milliseconds and every call of a reference needs it.
    [[maybe_unused]] static const auto* const lasting = new auto(register_handler<0>());
  }
  handlers[index] = std::move(handler);
  c10::impl::tls_set_dispatch_key_included(keys[index], true);
}

void Interception::call_open(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const c10::impl::LocalDispatchKeySet local = c10::impl::tls_local_dispatch_key_set();
  const c10::impl::ForceDispatchKeyGuard inner_calls(local.included_, local.excluded_.remove(keys[0]));
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
}

std::shared_ptr<const void> Interception::keep_ready() {
  static std::weak_ptr<const void> current;
  std::shared_ptr<const void> held = current.lock();
  if (!held)
    current = held = std::make_shared<std::vector<c10::RegistrationHandleRAII>>(register_handler<1>());
  return held;
}

Interception::~Interception() {
  const auto index = static_cast<std::size_t>(level_);
  c10::impl::tls_set_dispatch_key_included(keys[index], false);
  handlers[index] = nullptr;
}

}  // namespace crossref::harness
