// Indices and lengths that are valid by construction.
#pragma once

#include <string>
#include <vector>

#include "opinfo/spec/shapes.h"

namespace crossref::inline opinfo {

bool holds_lengths(const Structure& structure);

/// The arguments with a structure, lengths first, since the others can depend on them.
std::vector<const SpecArgument*> structured_arguments(const Spec& spec);

/// Whether a tensor with this structure exists at these sizes. If the structure has a symbol for its greatest
/// length, this sets it in `sizes` to an upper bound.
bool structure_fits(const Spec& spec, const SpecTensor& tensor, Sizes& sizes);

/// The names of the patterns in which samples draw the structure. The usual one, "", is not among them.
std::vector<std::string> patterns(const Structure& structure);

/// Draws the tensor's elements. For a block table, `lengths` holds the values of the argument that it names.
/// If the structure has a symbol for its greatest length, this sets it in `sizes`.
Shape draw_structure(const Structure& structure, const Shape& shape, const std::string& pattern,
                     const Shape& lengths, Random random, Sizes& sizes);

}  // namespace crossref::inline opinfo
