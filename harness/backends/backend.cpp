#include "harness/backends/backend.h"

#include "base/input_error.h"
#include "harness/backends/plugins.h"

namespace crossref::harness {
namespace {

std::map<std::string, BackendFactory>& factories() {
  static std::map<std::string, BackendFactory> all;
  return all;
}

}  // namespace

void Backend::load(const std::string& name, const Sources& /*sources*/) {
  load_folder(plugin_folder() / name);
}

bool register_backend(const std::string& name, BackendFactory factory) {
  factories().insert_or_assign(name, std::move(factory));
  return true;
}

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  for (const auto& entry : factories()) names.push_back(entry.first);
  return names;
}

std::vector<std::string> default_backend_names() {
  std::vector<std::string> names = backend_names();
  std::erase_if(names, [](const std::string& name) { return !make_backend(name)->is_default(); });
  return names;
}

std::unique_ptr<Backend> make_backend(const std::string& name) {
  const auto found = factories().find(name);
  if (found == factories().end())
    throw InputError("--backend: " + unknown_name("backend", name, backend_names()));
  return found->second();
}

}  // namespace crossref::harness
