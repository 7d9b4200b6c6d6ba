// CUDA's atomic functions. The _block and _system forms are taken as the plain ones.
#pragma once

#include <crossref_sim/types.h>

namespace crossref::sim {

/// Stores change(old), and returns old.
template <class T, class Change>
CROSSREF_SIM_INLINE T atomically(T* address, abi::AtomicOp op, Change change) {
  using Word = Unsigned<sizeof(T)>;
  const T old = bits_as<T>(static_cast<Word>(abi::atomic_begin(address, sizeof(T), op)));
  abi::atomic_end(address, sizeof(T), bits_as<Word>(static_cast<T>(change(old))));
  return old;
}

}  // namespace crossref::sim

#define CROSSREF_SIM_ATOMIC_AS(name, T, op, changed)                            \
  CROSSREF_SIM_INLINE T name(T* address, T value) {                             \
    return crossref::sim::atomically(address, crossref::sim::abi::AtomicOp::op, \
                                     [&](T old) { return changed; });           \
  }
#define CROSSREF_SIM_ATOMIC(name, T, op, changed)      \
  CROSSREF_SIM_ATOMIC_AS(name, T, op, changed)         \
  CROSSREF_SIM_ATOMIC_AS(name##_block, T, op, changed) \
  CROSSREF_SIM_ATOMIC_AS(name##_system, T, op, changed)

#define CROSSREF_SIM_SWAP(name, T)                                                          \
  CROSSREF_SIM_INLINE T name(T* address, T expected, T value) {                             \
    return crossref::sim::atomically(address, crossref::sim::abi::AtomicOp::guarded_update, \
                                     [&](T old) { return old == expected ? value : old; }); \
  }

#define CROSSREF_SIM_INTEGER_ATOMICS(T)                                        \
  CROSSREF_SIM_ATOMIC(atomicAdd, T, update, old + value)                       \
  CROSSREF_SIM_ATOMIC(atomicSub, T, update, old - value)                       \
  CROSSREF_SIM_ATOMIC(atomicExch, T, exchange, value)                          \
  CROSSREF_SIM_ATOMIC(atomicMin, T, guarded_update, value < old ? value : old) \
  CROSSREF_SIM_ATOMIC(atomicMax, T, guarded_update, value > old ? value : old) \
  CROSSREF_SIM_ATOMIC(atomicAnd, T, update, old& value)                        \
  CROSSREF_SIM_ATOMIC(atomicOr, T, update, old | value)                        \
  CROSSREF_SIM_ATOMIC(atomicXor, T, update, old ^ value)                       \
  CROSSREF_SIM_SWAP(atomicCAS, T)                                              \
  CROSSREF_SIM_SWAP(atomicCAS_block, T)                                        \
  CROSSREF_SIM_SWAP(atomicCAS_system, T)

CROSSREF_SIM_INTEGER_ATOMICS(int)
CROSSREF_SIM_INTEGER_ATOMICS(unsigned)
CROSSREF_SIM_INTEGER_ATOMICS(unsigned long long)
CROSSREF_SIM_SWAP(atomicCAS, unsigned short)
CROSSREF_SIM_ATOMIC(atomicMin, long long, guarded_update, value < old ? value : old)
CROSSREF_SIM_ATOMIC(atomicMax, long long, guarded_update, value > old ? value : old)
CROSSREF_SIM_ATOMIC(atomicInc, unsigned, update, old >= value ? 0 : old + 1)
CROSSREF_SIM_ATOMIC(atomicDec, unsigned, update, old == 0 || old > value ? value : old - 1)
CROSSREF_SIM_ATOMIC(atomicAdd, float, update, old + value)
CROSSREF_SIM_ATOMIC(atomicAdd, double, update, old + value)
CROSSREF_SIM_ATOMIC(atomicExch, float, exchange, value)

#undef CROSSREF_SIM_INTEGER_ATOMICS
#undef CROSSREF_SIM_SWAP
#undef CROSSREF_SIM_ATOMIC
