// Loads a Module: parses it, gives its variables their memory, and decodes its kernels.
#include <algorithm>

#include "sim/ptx/decoder.h"
#include "sim/ptx/module.h"
#include "sim/ptx/opcodes/imprecise.h"

namespace crossref::sim::ptx {
namespace {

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

Module::Module(std::string text, std::string name, const Allocate& allocate, const Architecture& architecture)
    : contents_(std::make_unique<Contents>()) {
  contents_->architecture = architecture;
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
  kernel.cluster = {function.cluster[0], function.cluster[1], function.cluster[2]};
  kernel.most_cluster_blocks = function.most_cluster_blocks;
  kernel.needs_cluster = function.needs_cluster;
  kernel.counts_clusters = function.counts_clusters;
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
  kernel.imprecise = find_imprecise(*contents_, program);
  for (const SharedVariable& variable : program.shared) kernel.static_shared_bytes += variable.size;
  return &kernel;
}

Allocation* Module::find_variable(std::string_view name) const {
  const auto found = contents_->variables.find(name);
  return found == contents_->variables.end() ? nullptr : found->second;
}

std::string_view Module::target() const { return contents_->syntax.target; }

std::vector<std::string> Module::kernel_names() const {
  std::vector<std::string> names;
  for (const Function& function : contents_->syntax.functions) {
    if (function.is_kernel && function.has_body) names.emplace_back(function.name);
  }
  return names;
}

}  // namespace crossref::sim::ptx
