// CUDA's atomic functions. The _system forms are taken as the plain ones.
#pragma once

#include <crossref_sim/types.h>

namespace crossref::sim {

/// Stores change(old), and returns old.
template <class T, class Change>
CROSSREF_SIM_INLINE T atomically(T* address, abi::AtomicOp op, Change change, bool whole_device = true,
                                 int order = __ATOMIC_RELAXED) {
  using Value = std::remove_cv_t<T>;
  using Word = Unsigned<sizeof(T)>;
  const Value old =
      bits_as<Value>(static_cast<Word>(abi::atomic_begin(address, sizeof(T), op, whole_device, order)));
  abi::atomic_end(bits_as<Word>(static_cast<Value>(change(old))));
  return old;
}

}  // namespace crossref::sim

#define CROSSREF_SIM_ATOMIC_AS(name, T, op, changed, whole_device)                                \
  CROSSREF_SIM_INLINE T name(T* address, T value) {                                               \
    return crossref::sim::atomically(                                                             \
        address, crossref::sim::abi::AtomicOp::op, [&](T old) { return changed; }, whole_device); \
  }
#define CROSSREF_SIM_ATOMIC(name, T, op, changed)             \
  CROSSREF_SIM_ATOMIC_AS(name, T, op, changed, true)          \
  CROSSREF_SIM_ATOMIC_AS(name##_block, T, op, changed, false) \
  CROSSREF_SIM_ATOMIC_AS(name##_system, T, op, changed, true)

#define CROSSREF_SIM_SWAP(name, T, whole_device)                             \
  CROSSREF_SIM_INLINE T name(T* address, T expected, T value) {              \
    return crossref::sim::atomically(                                        \
        address, crossref::sim::abi::AtomicOp::compare_and_swap,             \
        [&](T old) { return old == expected ? value : old; }, whole_device); \
  }

#define CROSSREF_SIM_INTEGER_ATOMICS(T)                                \
  CROSSREF_SIM_ATOMIC(atomicAdd, T, update, old + value)               \
  CROSSREF_SIM_ATOMIC(atomicSub, T, update, old - value)               \
  CROSSREF_SIM_ATOMIC(atomicExch, T, exchange, value)                  \
  CROSSREF_SIM_ATOMIC(atomicMin, T, update, value < old ? value : old) \
  CROSSREF_SIM_ATOMIC(atomicMax, T, update, value > old ? value : old) \
  CROSSREF_SIM_ATOMIC(atomicAnd, T, update, old& value)                \
  CROSSREF_SIM_ATOMIC(atomicOr, T, update, old | value)                \
  CROSSREF_SIM_ATOMIC(atomicXor, T, update, old ^ value)               \
  CROSSREF_SIM_SWAP(atomicCAS, T, true)                                \
  CROSSREF_SIM_SWAP(atomicCAS_block, T, false)                         \
  CROSSREF_SIM_SWAP(atomicCAS_system, T, true)

CROSSREF_SIM_INTEGER_ATOMICS(int)
CROSSREF_SIM_INTEGER_ATOMICS(unsigned)
CROSSREF_SIM_INTEGER_ATOMICS(unsigned long long)
CROSSREF_SIM_SWAP(atomicCAS, unsigned short, true)
CROSSREF_SIM_ATOMIC(atomicMin, long long, update, value < old ? value : old)
CROSSREF_SIM_ATOMIC(atomicMax, long long, update, value > old ? value : old)
CROSSREF_SIM_ATOMIC(atomicInc, unsigned, update, old >= value ? 0 : old + 1)
CROSSREF_SIM_ATOMIC(atomicDec, unsigned, update, old == 0 || old > value ? value : old - 1)
CROSSREF_SIM_ATOMIC(atomicAdd, float, update, old + value)
CROSSREF_SIM_ATOMIC(atomicAdd, double, update, old + value)
CROSSREF_SIM_ATOMIC(atomicExch, float, exchange, value)

#undef CROSSREF_SIM_INTEGER_ATOMICS
#undef CROSSREF_SIM_SWAP
#undef CROSSREF_SIM_ATOMIC
