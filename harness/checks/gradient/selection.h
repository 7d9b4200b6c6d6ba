// Which cases get the `gradient` check, for which arguments, and with what incoming gradients.
#pragma once

#include <string>
#include <vector>

#include "harness/backends/backend.h"
#include "harness/cases/subject.h"

namespace crossref::harness {

/// Selects the samples that get the check, and sets the layout of their generated incoming gradients.
void add_gradients(const Subject& subject, const Backend& backend, bool thorough, std::vector<Case>& samples);

/// Whether the user has said that this tensor, or the list that it is in, must get a gradient.
bool is_trainable(const Subject& subject, const std::string& leaf);

/// The arguments that take a gradient.
std::vector<std::string> leaves_of(const Subject& subject, const Arguments& args);

/// The incoming gradients for these results, in each layout that the case requests and accepts, with the
/// layout's name. Throws InputError if the case gives explicit gradients that do not fit the results.
std::vector<std::pair<std::string, Value::List>> incoming_gradients(const Case& call,
                                                                    const std::vector<TensorSpec>& results);

}  // namespace crossref::harness
