// Indices and lengths that are valid by construction.
#pragma once

#include <string>
#include <vector>

#include "opinfo/spec/sizes.h"

namespace crossref::inline opinfo {

bool holds_lengths(const Structure& structure);

/// The arguments with a structure, lengths first, since the others can depend on them.
std::vector<const SpecArgument*> structured_arguments(const Spec& spec);

/// Whether such a tensor exists at these sizes. It gives the name of its greatest length an upper bound.
bool structure_fits(const Spec& spec, const SpecTensor& tensor, Sizes& sizes);

/// The ways in which samples draw it, beside the usual one, whose name is empty.
std::vector<std::string> patterns(const Structure& structure);

/// Its elements. `lengths` has those of the argument that a block table names. It gives the name of its
/// greatest length its value.
Shape draw_structure(const Structure& structure, const Shape& shape, const std::string& pattern,
                     const Shape& lengths, Random random, Sizes& sizes);

}  // namespace crossref::inline opinfo
