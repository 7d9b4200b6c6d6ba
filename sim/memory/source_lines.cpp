#include "sim/memory/source_lines.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <unordered_map>
#include <vector>

#include "base/subprocess.h"

namespace crossref::sim {
namespace {

/// The line of the call, then of each inlined call around it.
using Chain = std::vector<SourceLine>;

Chain ask_addr2line(CallSite site) {
  Dl_info module{};
  link_map* loaded = nullptr;
  if (dladdr1(site, &module, reinterpret_cast<void**>(&loaded), RTLD_DL_LINKMAP) == 0) return {};
  // The loader has no path for the program itself.
  const std::string file =
      *loaded->l_name != 0 ? loaded->l_name : "/proc/" + std::to_string(getpid()) + "/exe";
  std::ostringstream offset;
  offset << std::hex << reinterpret_cast<std::uintptr_t>(site) - 1 - loaded->l_addr;
  const Finished tool = run_process({"addr2line", "-i", "-e", file, offset.str()});
  Chain chain;
  std::istringstream lines(tool.ok ? tool.output : "");
  for (std::string line; std::getline(lines, line);) {
    const std::size_t colon = line.rfind(':');
    if (colon == std::string::npos || line.starts_with("addr2line")) continue;
    const int number = static_cast<int>(std::strtol(line.c_str() + colon + 1, nullptr, 10));
    if (number > 0) chain.push_back({line.substr(0, colon), number});
  }
  return chain;
}

const Chain& chain_of(CallSite site) {
  static std::unordered_map<CallSite, Chain> known;
  const auto [entry, is_new] = known.try_emplace(site);
  if (is_new) entry->second = ask_addr2line(site);
  return entry->second;
}

}  // namespace

bool is_library_code(const SourceLine& line) {
  constexpr std::string_view parts[] = {
      "/sim-include/",  "/include/c++/",     "/include/c10/",  "/include/ATen/", "/include/torch/",
      "/include/cuda",  "/include/crt/",     "/include/cccl/", "/include/cub/",  "/include/thrust/",
      "/include/cute/", "/include/cutlass/", ".cudafe1.stub.c"};
  return std::ranges::any_of(parts, [&](auto part) { return line.file.find(part) != std::string::npos; });
}

SourceLine source_line(CallSite site) {
  if (site == nullptr) return {};
  const Chain& chain = chain_of(site);
  const auto own = std::ranges::find_if_not(chain, is_library_code);
  if (own != chain.end()) return *own;
  return chain.empty() ? SourceLine{} : chain.front();
}

bool same_source(CallSite a, CallSite b) {
  if (a == b) return true;
  const Chain &first = chain_of(a), &second = chain_of(b);
  return !first.empty() && first == second;
}

std::string describe(const SourceLine& line) {
  if (line.line == 0) return "an unknown line (is addr2line installed?)";
  return std::filesystem::path(line.file).filename().string() + ":" + std::to_string(line.line);
}

}  // namespace crossref::sim
