// How the functions of CUDA's API are exported. They have no symbol version, which satisfies a reference to
// any.
//
// The declarations are the device's own, since crossref builds without CUDA's headers. An enumeration is an
// int here, a handle a void*, and the driver's device pointer a 64-bit integer.
#pragma once

#include <array>
#include <cstdint>
#include <tuple>
#include <utility>

#include "sim/device/calls.h"

#define CROSSREF_EXPORT extern "C" [[gnu::visibility("default")]]

/// Exports NAME as another name of TARGET, to be called with FLAG of the Thread set. No function of the API
/// takes a floating-point argument or more than 12 words, so passing 12 words on serves for every signature.
#define CROSSREF_FORWARD(NAME, TARGET, FLAG)                                                               \
  CROSSREF_EXPORT int NAME(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, \
                           Word k, Word l) {                                                               \
    return forward_call(reinterpret_cast<void*>(TARGET), &Thread::FLAG,                                    \
                        {a, b, c, d, e, f, g, h, i, j, k, l});                                             \
  }

/// The variants that code built with `--default-stream per-thread` calls.
#define CROSSREF_PER_THREAD(NAME) CROSSREF_FORWARD(NAME##_ptsz, NAME, per_thread_stream)
#define CROSSREF_PER_THREAD_PLAIN(NAME) CROSSREF_FORWARD(NAME##_ptds, NAME, per_thread_stream)

/// A function of the driver that takes the same arguments as another, and leaves cudaGetLastError alone.
#define CROSSREF_DRIVER(NAME, TARGET) CROSSREF_FORWARD(NAME, TARGET, in_driver)

namespace crossref::sim::device {

using Word = std::uintptr_t;

inline int forward_call(void* target, bool Thread::* flag, const std::array<Word, 12>& words) {
  using AnyFunction = int (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
  const bool before = std::exchange(this_thread().*flag, true);
  const int error = std::apply(reinterpret_cast<AnyFunction>(target), words);
  this_thread().*flag = before;
  return error;
}

/// For hints, and settings that change nothing here.
inline int accept_call() {
  return answer([] {});
}

/// The driver's handle of a device's one context.
inline void* context_of(int device) { return &the<Process>().is_active[device]; }

/// Reports a function that the device lacks, and returns the error.
int refuse_call(const char* name);

}  // namespace crossref::sim::device
