// Finds the shifts in device code, whose result for a large count is the GPU's and not the CPU's.
#pragma once

#include <cstddef>
#include <set>
#include <string_view>

#include "sim/source/tokens.h"

namespace crossref::sim {

/// The names of the bit-fields that the user's code declares.
std::set<std::string_view> bit_fields(const Tokens& tokens);

/// Passes each shift between the bracket at `open` and its partner through crossref_sim/arithmetic.h. It
/// leaves alone a `>>` that may end two lists of template arguments, and `<<=` or `>>=` on a bit-field.
void translate_shifts(Tokens& tokens, std::size_t open, const std::set<std::string_view>& bit_fields);

}  // namespace crossref::sim
