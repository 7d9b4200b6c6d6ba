#include "base/python_interpreter.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace crossref::inline base {
namespace {

bool adopted = false;

/// Calls a function of Python's stable ABI.
template <class Result = void, class... Args>
Result python(const char* function, Args... args) {
  return reinterpret_cast<Result (*)(Args...)>(dlsym(RTLD_DEFAULT, function))(args...);
}

class Gil {
 public:
  Gil() = default;
  ~Gil() { python("PyGILState_Release", state_); }
  Gil(const Gil&) = delete;
  Gil& operator=(const Gil&) = delete;

 private:
  int state_ = python<int>("PyGILState_Ensure");
};

/// Converts a Python string, which may be null, and releases the caller's reference to it.
std::string take_text(void* string) {
  const char* letters =
      string != nullptr ? python<const char*>("PyUnicode_AsUTF8AndSize", string, nullptr) : nullptr;
  std::string words = letters != nullptr ? letters : "";
  python("Py_DecRef", string);
  python("PyErr_Clear");
  return words;
}

}  // namespace

void adopt_python() { adopted = true; }
bool has_python() { return adopted; }

std::string python_version() {
  const std::string version = adopted ? python<const char*>("Py_GetVersion") : "none";
  return version.substr(0, version.find(' '));
}

std::string python_executable() {
  const Gil gil;
  return take_text(python<void*>("PyObject_Str", python<void*>("PySys_GetObject", "executable")));
}

pid_t fork_process() {
  if (!adopted) return fork();
  const Gil gil;
  python("PyOS_BeforeFork");
  const pid_t pid = fork();
  const int error = errno;
  python(pid == 0 ? "PyOS_AfterFork_Child" : "PyOS_AfterFork_Parent");
  // Python's SIGINT handler only sets a flag, which the child would never check.
  if (pid == 0) std::signal(SIGINT, SIG_DFL);
  errno = error;
  return pid;
}

std::string take_python_error() {
  if (!adopted) return "";
  const Gil gil;
  void* type = nullptr;
  void* value = nullptr;
  void* traceback = nullptr;
  python("PyErr_Fetch", &type, &value, &traceback);
  if (type == nullptr) return "";
  python("PyErr_NormalizeException", &type, &value, &traceback);
  const std::string name = take_text(python<void*>("PyObject_GetAttrString", type, "__name__"));
  const std::string message = take_text(python<void*>("PyObject_Str", value));
  for (void* object : {type, value, traceback}) python("Py_DecRef", object);
  return message.empty() ? name : name + ": " + message;
}

}  // namespace crossref::inline base
