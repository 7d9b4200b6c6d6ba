// Copies that put a tensor's elements in another order.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

Outputs flip(const Args& args);
Outputs repeat(const Args& args);
Outputs roll(const Args& args);
Outputs tril(const Args& args);
Outputs triu(const Args& args);
Outputs pixel_shuffle(const Args& args);
Outputs pixel_unshuffle(const Args& args);
Outputs channel_shuffle(const Args& args);

}  // namespace crossref::reference
