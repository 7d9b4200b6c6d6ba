// Makes the samples of one op from those of another.
#pragma once

#include "opinfo/samples/sampler.h"

namespace crossref::inline opinfo {

/// The samples of `base`, each changed by `adapt`. Those for which it returns false are left out.
Generator adapted(Generator base, std::function<bool(Sample&)> adapt);

/// The call without these arguments.
Arguments omitting(Arguments args, const std::vector<std::string>& names);

}  // namespace crossref::inline opinfo
