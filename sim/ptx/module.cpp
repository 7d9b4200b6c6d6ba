#include "sim/ptx/module.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "sim/ptx/contents.h"
#include "sim/ptx/decoder.h"

namespace crossref::sim::ptx {
namespace {

bool is_library_file(const std::string& path) {
  constexpr std::string_view folders[] = {
      "/cuda/include/",    "/targets/",          "/bin/../include/", "/bin/..//include/",
      "/nvidia/",          "/include/crt/",      "/include/cub/",    "/cccl/",
      "/include/c++/",     "/torch/include/",    "/include/c10/",    "/include/ATen/",
      "/triton/language/", "/_inductor/runtime/"};
  return std::ranges::any_of(folders, [&](auto folder) { return path.find(folder) != std::string::npos; });
}

void initialize(const Module::Contents& contents, const Variable& variable, Allocation& allocation) {
  std::fill_n(allocation.data, variable.size, std::byte{0});
  allocation.set.add(0, variable.size);
  const std::size_t width = variable.type.bits / 8;
  std::byte* next = allocation.data;
  for (const Operand& element : variable.initializer) {
    u64 value = element.bits_as(variable.type);
    if (element.kind == Operand::Kind::name) {
      const std::optional<u64> address = contents.address_of(element.name);
      if (!address) {
        throw SyntaxError(contents.name + ":" + std::to_string(variable.line) + ": the initializer of " +
                          std::string(variable.name) + " names " + std::string(element.name) +
                          ", which the module does not define");
      }
      value = (*address + element.value) >> element.shift;
    }
    next = std::copy_n(reinterpret_cast<const std::byte*>(&value), width, next);
  }
}

}  // namespace

std::string readable_name(std::string_view symbol) {
  std::string name(symbol);
  const std::unique_ptr<char, decltype(&std::free)> plain(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr) : nullptr,
      &std::free);
  if (!plain) return name;
  name = plain.get();
  // Drop the list of parameters, which is the last bracket.
  int depth = 0;
  for (std::size_t i = name.size(); name.ends_with(')') && i-- > 0;) {
    depth += name[i] == ')' ? 1 : name[i] == '(' ? -1 : 0;
    if (depth != 0) continue;
    name.resize(i);
    break;
  }
  for (const std::string_view start : {"void ", "(anonymous namespace)::"}) {
    if (name.starts_with(start)) name.erase(0, start.size());
  }
  return name;
}

std::optional<u64> Module::Contents::address_of(std::string_view symbol) const {
  if (const auto found = variables.find(symbol); found != variables.end()) return found->second->address;
  const auto found = syntax.function_numbers.find(symbol);
  return found == syntax.function_numbers.end() ? std::nullopt
                                                : std::optional(function_window + found->second);
}

SourceLine Module::Contents::line_of(const Statement& statement) const {
  SourceLine line{name, statement.line};
  for (u32 at = statement.location; at != 0; at = syntax.locations[at].inlined_at) {
    const Location& location = syntax.locations[at];
    const auto file = syntax.files.find(location.file);
    if (file == syntax.files.end() || location.line == 0) continue;
    line = {file->second, static_cast<int>(location.line)};
    if (!is_library_file(line.file)) break;
  }
  return line;
}

bool Module::Contents::same_source(const Statement& one, const Statement& other) const {
  if (one.location == 0 || other.location == 0) return &one == &other;
  u32 a = one.location, b = other.location;
  for (; a != b && a != 0 && b != 0; a = syntax.locations[a].inlined_at, b = syntax.locations[b].inlined_at) {
    const Location &first = syntax.locations[a], &second = syntax.locations[b];
    if (first.file != second.file || first.line != second.line || first.column != second.column) return false;
  }
  return a == b;
}

Module::Module(std::string text, std::string name, const Allocate& allocate)
    : contents_(std::make_unique<Contents>()) {
  contents_->text = std::move(text);
  contents_->name = std::move(name);
  contents_->syntax = parse(contents_->text, contents_->name);
  for (const auto& [symbol, variable] : contents_->syntax.variables) {
    const bool is_on_device = variable.space == StateSpace::global || variable.space == StateSpace::constant;
    if (is_on_device && !variable.is_external && variable.size != 0)
      contents_->variables[symbol] = &allocate(std::string(symbol), variable.size);
  }
  for (const auto& [symbol, allocation] : contents_->variables)
    initialize(*contents_, contents_->syntax.variables.at(symbol), *allocation);
}

Module::~Module() = default;

const Kernel* Module::find_kernel(std::string_view name) {
  if (const auto known = contents_->kernels.find(name); known != contents_->kernels.end())
    return &known->second.kernel;
  const auto number = contents_->syntax.function_numbers.find(name);
  if (number == contents_->syntax.function_numbers.end()) return nullptr;
  const Function& function = contents_->syntax.functions[number->second];
  if (!function.is_kernel || !function.has_body) return nullptr;

  auto& [kernel, program] = contents_->kernels[std::string(name)];
  kernel = {.name = std::string(name), .where = {contents_->name, function.line}, .module = this};
  if (function.max_threads != 0) kernel.max_threads = function.max_threads;
  const auto located =
      std::ranges::find_if(function.statements, [](const Statement& s) { return s.location != 0; });
  if (located != function.statements.end()) kernel.where = contents_->line_of(*located);
  for (const std::string_view parameter : function.parameters) {
    const Variable& variable = function.scopes[0].variables.at(parameter);
    const std::size_t offset = aligned_up(kernel.parameter_bytes, variable.alignment);
    kernel.parameters.push_back({offset, variable.size});
    kernel.parameter_bytes = offset + variable.size;
  }
  program = Decoder(*contents_, kernel).decode(number->second);
  program.is_from_triton = function.has_fixed_block && (kernel.where.file.ends_with(".py") ||
                                                        contents_->syntax.variables.contains("global_smem"));
  for (const SharedVariable& variable : program.shared) kernel.static_shared_bytes += variable.size;
  return &kernel;
}

Allocation* Module::find_variable(std::string_view name) const {
  const auto found = contents_->variables.find(name);
  return found == contents_->variables.end() ? nullptr : found->second;
}

std::vector<std::string> Module::kernel_names() const {
  std::vector<std::string> names;
  for (const Function& function : contents_->syntax.functions) {
    if (function.is_kernel && function.has_body) names.emplace_back(function.name);
  }
  return names;
}

}  // namespace crossref::sim::ptx
