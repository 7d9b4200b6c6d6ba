#include "sim/ptx/opcodes/imprecise.h"

#include <algorithm>
#include <map>

namespace crossref::sim::ptx {
namespace {

struct Sighting {
  Kernel::Imprecise::Kind kind{};
  int coarseness{};  ///< Of the instructions of one kind, the coarsest is reported.
};

std::optional<Sighting> imprecision_of(const Statement& statement, bool is_from_triton) {
  using enum Kernel::Imprecise::Kind;
  const std::string_view opcode = statement.opcode;
  const auto has = [&](std::string_view modifier) {
    return std::ranges::count(statement.modifiers, modifier) > 0;
  };
  if (opcode == "mma" || (opcode == "wmma" && has("mma")) || (opcode == "wgmma" && has("mma_async"))) {
    // The first type is the result's.
    const auto result = std::ranges::find_if(
        statement.modifiers, [](std::string_view word) { return word == "f16" || word == "f32"; });
    if (result != statement.modifiers.end() && *result == "f16") return Sighting{half_accumulator};
    if (has("e4m3") || has("e5m2")) return Sighting{float8_accumulator};
    return has("tf32") ? std::optional(Sighting{tf32}) : std::nullopt;
  }
  // The approximate ex2, lg2, rcp, rsqrt and div of float32 are no sign of fast math, because the accurate
  // functions of CUDA and Triton are built on them.
  if (has("approx") && (opcode == "tanh" || (opcode == "ex2" && !has("f32")))) return Sighting{fast_math, 2};
  if (has("approx") && (opcode == "sin" || opcode == "cos")) return Sighting{fast_math, 1};
  // Triton always links the library functions that flush subnormal numbers.
  const bool is_basic = opcode == "add" || opcode == "sub" || opcode == "mul" || opcode == "fma";
  return is_basic && has("ftz") && has("f32") && !is_from_triton ? std::optional(Sighting{fast_math})
                                                                 : std::nullopt;
}

}  // namespace

std::vector<Kernel::Imprecise> find_imprecise(const Module::Contents& contents, const Program& program) {
  std::map<Kernel::Imprecise::Kind, std::pair<int, const Statement*>> coarsest;
  for (const Instruction& instruction : program.code) {
    const std::optional<Sighting> seen = imprecision_of(*instruction.statement, program.is_from_triton);
    if (!seen) continue;
    auto& [coarseness, statement] = coarsest[seen->kind];
    if (statement != nullptr && coarseness >= seen->coarseness) continue;
    coarseness = seen->coarseness;
    statement = instruction.statement;
  }
  std::vector<Kernel::Imprecise> found;
  for (const auto& [kind, ranked] : coarsest) {
    std::string name(ranked.second->opcode);
    for (const std::string_view modifier : ranked.second->modifiers) (name += '.') += modifier;
    found.push_back({kind, std::move(name), contents.line_of(*ranked.second)});
  }
  return found;
}

}  // namespace crossref::sim::ptx
