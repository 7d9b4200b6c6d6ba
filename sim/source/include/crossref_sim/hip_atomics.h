// HIP's own atomic functions. A wavefront's scope is taken as the block's.
#pragma once

#include <crossref_sim/atomics.h>

#define __HIP_MEMORY_SCOPE_WAVEFRONT 2
#define __HIP_MEMORY_SCOPE_WORKGROUP 3
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __HIP_MEMORY_SCOPE_SYSTEM 5

#define CROSSREF_SIM_HIP_ATOMIC(name, op, changed, ...)                                          \
  template <class T>                                                                             \
  CROSSREF_SIM_INLINE auto __hip_atomic_##name(T* address, __VA_ARGS__ __VA_OPT__(, ) int order, \
                                               int scope) {                                      \
    return crossref::sim::atomically(                                                            \
        address, crossref::sim::abi::AtomicOp::op, [&](auto old) { return changed; },            \
        scope >= __HIP_MEMORY_SCOPE_AGENT, order);                                               \
  }

CROSSREF_SIM_HIP_ATOMIC(load, load, old)
CROSSREF_SIM_HIP_ATOMIC(store, store, value, std::remove_cv_t<T> value)
CROSSREF_SIM_HIP_ATOMIC(exchange, exchange, value, std::remove_cv_t<T> value)
CROSSREF_SIM_HIP_ATOMIC(fetch_add, update, old + value, std::remove_cv_t<T> value)

#undef CROSSREF_SIM_HIP_ATOMIC

template <class T>
CROSSREF_SIM_INLINE T unsafeAtomicAdd(T* address, std::type_identity_t<T> value) {
  return atomicAdd(address, value);
}

CROSSREF_SIM_INLINE void atomicAddNoRet(float* address, float value) { atomicAdd(address, value); }
