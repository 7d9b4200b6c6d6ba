// What the reader and the writer of models share of PyTorch's export schema.
#pragma once

#include <array>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

#include "opinfo/graph/graph.h"

namespace crossref::models::pt2 {

/// Not the ordered kind, whose objects are slow to fill when they have a key for each of a model's values.
using Tree = nlohmann::json;

inline constexpr int schema_major = 8;
/// Of what crossref adds to the files that it writes itself.
inline constexpr int own_format = 1;

/// In the order of DType, without float4_e2m1fn_x2, which the format lacks. Those of memory formats are in
/// the order of memory_format_names().
inline constexpr std::array<int, 20> dtype_codes = {12, 1, 2, 3,  4,  5,  28, 34, 35, 6,
                                                    13, 7, 8, 29, 30, 31, 32, 10, 11, 33};
inline constexpr std::array<int, 4> memory_format_codes = {1, 4, 2, 3};
inline constexpr int strided_code = 7;

/// Why a part of the file cannot be read. The reader adds the place.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// An input, before it has its data.
struct InputSpec {
  enum class Kind : uint8_t { user, weight, other };
  Kind kind = Kind::other;  ///< `other` is a user's input that is no tensor, and has no value in the graph.
  std::string key;          ///< A weight's name in the archive.
  std::size_t value = 0;
};

struct ExportedProgram {
  Graph graph;  ///< Without its inputs.
  std::vector<InputSpec> inputs;
  std::vector<std::string> notes;
};

/// Reads `models/model.json`. Throws InputError, which names `origin`.
ExportedProgram read_program(const Tree& program, const std::string& origin);

/// Throws std::runtime_error for a number that the JSON library would truncate or wrap.
int64_t read_integer(const Tree& number);

/// Throws std::runtime_error for a tensor that crossref cannot hold.
TensorType read_type(const Tree& meta, Symbols& symbols);

}  // namespace crossref::models::pt2
