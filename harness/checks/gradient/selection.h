// Which cases get the `gradient` check, for which arguments, and with what incoming gradients.
#pragma once

#include <string>
#include <vector>

#include "harness/backends/backend.h"
#include "harness/cases/subject.h"

namespace crossref::harness {

/// Asks for drawn incoming gradients in those of an op's samples that get the check.
void add_gradients(const Subject& subject, const Backend& backend, bool thorough, std::vector<Case>& samples);

/// Whether the user has said that this tensor, or the list that it is in, must get a gradient.
bool is_trainable(const Subject& subject, const std::string& leaf);

/// The arguments that take a gradient.
std::vector<std::string> leaves_of(const Subject& subject, const Arguments& args);

/// The case's incoming gradients for results like these, in each layout that it asks for and accepts, by its
/// name. Throws InputError if it spells out some that do not fit.
std::vector<std::pair<std::string, Value::List>> incoming_gradients(const Case& call,
                                                                    const std::vector<TensorSpec>& results);

}  // namespace crossref::harness
