// Adds entries to a table's text and takes others out. Comments, order, layout and line ends stay.
#pragma once

#include <string>
#include <vector>

#include "reports/tables/proposal.h"
#include "reports/tables/table.h"

namespace crossref::inline reports {

/// `content` is a valid table file or empty, and `stale` are entries that were read from it. A backend that
/// the file lacks gets a table of its own at the end. Throws InputError.
std::string edit_table(const std::string& content, const std::string& name,
                       const std::vector<const Entry*>& stale, const std::vector<Proposal>& added);

}  // namespace crossref::inline reports
