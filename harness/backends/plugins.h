// Loads shared libraries that register ops, OpInfos or backends. Only a fork server does this.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace crossref::harness {

/// Throws InputError, with the loader's reason, if the library does not load.
void load_library(const std::filesystem::path& path);

/// lib/crossref, beside the core library. It holds the simulator's headers.
std::filesystem::path support_folder();

/// The adapter's plug-ins. Every backend loads those in this folder, and those in the subfolder of its own
/// name.
std::filesystem::path plugin_folder();

/// The folder that holds the package `torch_crossref`.
std::filesystem::path python_folder();

/// Loads every shared library in the folder, in the order of their names. A missing folder is an empty one.
void load_folder(const std::filesystem::path& folder);

/// The files of all shared libraries in this process.
std::set<std::string> loaded_libraries();

/// The path of the shared library of this process that has this file name. Throws InputError if there is
/// none.
std::filesystem::path loaded_library(const std::string& name);

}  // namespace crossref::harness
