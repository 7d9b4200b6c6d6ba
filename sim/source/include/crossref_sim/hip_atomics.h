// HIP's own atomic functions. Every scope is taken as the device's.
#pragma once

#include <crossref_sim/atomics.h>

#define __HIP_MEMORY_SCOPE_WAVEFRONT 2
#define __HIP_MEMORY_SCOPE_WORKGROUP 3
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __HIP_MEMORY_SCOPE_SYSTEM 5

#define __hip_atomic_load(address, order, scope) __atomic_load_n(address, order)
#define __hip_atomic_store(address, value, order, scope) __atomic_store_n(address, value, order)
#define __hip_atomic_exchange(address, value, order, scope) __atomic_exchange_n(address, value, order)
#define __hip_atomic_fetch_add(address, value, order, scope) __atomic_fetch_add(address, value, order)

template <class T>
CROSSREF_SIM_INLINE T unsafeAtomicAdd(T* address, std::type_identity_t<T> value) {
  return atomicAdd(address, value);
}

CROSSREF_SIM_INLINE void atomicAddNoRet(float* address, float value) { atomicAdd(address, value); }
