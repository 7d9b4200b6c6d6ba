// `crossref simulate`: runs a command on the virtual GPU, and prints what the device finds.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace crossref::cli {

/// `args` follow the word `simulate`, and `prefix` holds crossref's bin and lib. Returns the exit status, or
/// ends by the signal that the command ended by. Throws InputError.
int simulate(std::vector<std::string> args, const std::filesystem::path& prefix);

}  // namespace crossref::cli
