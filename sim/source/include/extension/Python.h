// Enough of Python and pybind11 for an extension's module definition to compile. crossref never imports it:
// it finds the ops in LibTorch's dispatcher.
#pragma once

struct _object;
using PyObject = _object;

struct PyModuleDef {
  int head;
  const char* name;
  const char* documentation;
  long size;
  const void *methods, *slots, *traverse, *clear, *free;
};

#define PyModuleDef_HEAD_INIT 0
#define PyMODINIT_FUNC extern "C" PyObject*
#define PyModule_Create(definition) nullptr

namespace pybind11 {

struct arg {
  explicit arg(const char*) {}
  template <class T>
  arg operator=(const T&) const {
    return *this;
  }
};

template <class, class...>
class class_ {
 public:
  class_(auto&&...) {}
  class_& def(auto&&...) { return *this; }
};

template <class...>
struct init {};
template <class...>
struct call_guard {};
struct gil_scoped_release {};
struct none {};

}  // namespace pybind11

namespace py = pybind11;

// NOLINTBEGIN(bugprone-macro-parentheses): `variable` is a name to declare.
#define PYBIND11_MODULE(name, variable) \
  template <class Module>               \
  static void crossref_unused_module(Module& variable)
// NOLINTEND(bugprone-macro-parentheses)
