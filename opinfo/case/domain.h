// The inputs that a kernel is meant to take, as `accepts` states them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "opinfo/case/case.h"

namespace crossref::inline opinfo {

/// In the order of Layouts.
const std::vector<std::string>& layouts_names();

/// Restricts the domain by "contiguous", "aligned", "last_dim_contiguous", "finite" or "nonempty". For an
/// unknown name it throws an InputError that mentions `place`.
void narrow(Domain& domain, std::string_view word, const std::string& place);

/// Restricts the domain to the inputs that `other` also allows.
void narrow(Domain& domain, const Domain& other);

/// The names of the domain's restrictions, as narrow() accepts them.
std::vector<std::string> words_of(const Domain& domain);

bool allows(Layouts layouts, const TensorSpec& tensor);
bool allows(const Domain& domain, const Arguments& args);

}  // namespace crossref::inline opinfo
