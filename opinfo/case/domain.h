// The inputs that a kernel is meant to take, as `accepts` states them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "opinfo/case/case.h"

namespace crossref::inline opinfo {

/// In the order of Layouts.
const std::vector<std::string>& layouts_names();

/// Narrows it by "contiguous", "aligned", "last_dim_contiguous", "finite" or "nonempty". Throws InputError,
/// which names `place`.
void narrow(Domain& domain, std::string_view word, const std::string& place);

/// Narrows it to the inputs that `other` allows too.
void narrow(Domain& domain, const Domain& other);

/// The words that narrow() makes it from.
std::vector<std::string> words_of(const Domain& domain);

bool allows(Layouts layouts, const TensorSpec& tensor);
bool allows(const Domain& domain, const Arguments& args);

}  // namespace crossref::inline opinfo
