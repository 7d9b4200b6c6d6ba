#include "sim/device/python.h"

#include <dlfcn.h>

#include <algorithm>
#include <string_view>

namespace crossref::sim::device {
namespace {

struct PythonApi {
  bool is_whole = true;

  template <class Signature>
  Signature* find(const char* name) {
    void* function = dlsym(RTLD_DEFAULT, name);
    is_whole = is_whole && function != nullptr;
    return reinterpret_cast<Signature*>(function);
  }

  int (*is_initialized)() = find<int()>("Py_IsInitialized");
  void* (*thread_state)() = find<void*()>("PyGILState_GetThisThreadState");
  int (*holds_gil)() = find<int()>("PyGILState_Check");
  int (*take_gil)() = find<int()>("PyGILState_Ensure");
  void (*return_gil)(int) = find<void(int)>("PyGILState_Release");
  void* (*save_thread)() = find<void*()>("PyEval_SaveThread");
  void (*restore_thread)(void*) = find<void(void*)>("PyEval_RestoreThread");
  void (*fetch_error)(void**, void**, void**) = find<void(void**, void**, void**)>("PyErr_Fetch");
  void (*restore_error)(void*, void*, void*) = find<void(void*, void*, void*)>("PyErr_Restore");
  void* (*frame)(void*) = find<void*(void*)>("PyThreadState_GetFrame");
  void* (*outer_frame)(void*) = find<void*(void*)>("PyFrame_GetBack");
  void* (*code)(void*) = find<void*(void*)>("PyFrame_GetCode");
  int (*line)(void*) = find<int(void*)>("PyFrame_GetLineNumber");
  void* (*attribute)(void*, const char*) = find<void*(void*, const char*)>("PyObject_GetAttrString");
  void* (*item)(void*, const char*) = find<void*(void*, const char*)>("PyDict_GetItemString");
  const char* (*utf8)(void*) = find<const char*(void*)>("PyUnicode_AsUTF8");
  void (*release)(void*) = find<void(void*)>("Py_DecRef");
};

const PythonApi& python() {
  static const PythonApi api;
  return api;
}

std::string_view python_text(void* object) {
  const char* text = object != nullptr ? python().utf8(object) : nullptr;
  return text != nullptr ? text : "";
}

bool is_library_frame(void* frame) {
  constexpr std::string_view packages[] = {"torch", "triton", "torch_crossref", "contextlib"};
  void* globals = python().attribute(frame, "f_globals");
  if (globals == nullptr) return false;
  const std::string_view module = python_text(python().item(globals, "__name__"));
  const bool found = std::ranges::count(packages, module.substr(0, module.find('.'))) != 0;
  python().release(globals);
  return found;
}

SourceLine line_of_frame(void* frame) {
  void* code = python().code(frame);
  void* file = python().attribute(code, "co_filename");
  SourceLine line{std::string(python_text(file)), std::max(python().line(frame), 0)};
  python().release(file);
  python().release(code);
  return line;
}

}  // namespace

bool is_python_running() { return python().is_whole && python().is_initialized() != 0; }

bool is_python_thread() { return is_python_running() && python().thread_state() != nullptr; }

SourceLine python_line() {
  if (!is_python_thread()) return {};
  const PythonApi& api = python();
  const int gil = api.take_gil();
  // Tensors are freed while exceptions are on their way.
  void *type = nullptr, *value = nullptr, *traceback = nullptr;
  api.fetch_error(&type, &value, &traceback);
  void* frame = api.frame(api.thread_state());
  while (frame != nullptr && is_library_frame(frame)) {
    void* outer = api.outer_frame(frame);
    api.release(frame);
    frame = outer;
  }
  SourceLine line = frame != nullptr ? line_of_frame(frame) : SourceLine{};
  api.release(frame);
  api.restore_error(type, value, traceback);
  api.return_gil(gil);
  return line;
}

WithoutGil::WithoutGil() {
  if (is_python_thread() && python().holds_gil() != 0) state_ = python().save_thread();
}

WithoutGil::~WithoutGil() {
  if (state_ != nullptr) python().restore_thread(state_);
}

}  // namespace crossref::sim::device
