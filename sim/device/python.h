// What the device asks of a Python interpreter in its process. It finds Python's functions by name, so one
// library serves every version, and programs without Python.
#pragma once

#include "sim/memory/fault.h"

namespace crossref::sim::device {

bool is_python_running();

/// Whether this thread has ever run Python code.
bool is_python_thread();

/// This thread's innermost line outside PyTorch, Triton and crossref. Unknown if it runs no Python code. It
/// takes the GIL.
SourceLine python_line();

/// Gives up the GIL for a while, if this thread holds it.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  void* state_{};
};

}  // namespace crossref::sim::device
