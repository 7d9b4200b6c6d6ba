#include "sim/source/host_pass.h"

#include <map>
#include <vector>

#include "sim/source/tokens.h"

namespace crossref::sim {
namespace {

enum class Side : std::uint8_t { host, device, both };

struct Body {
  std::size_t open{}, close{};
  Side side{};
};

/// By the declaration and the scopes around it, which do not depend on the lines that a pass leaves out.
using Bodies = std::map<std::string, Body>;

std::string words(const Tokens& t, std::size_t begin, std::size_t end) {
  std::string text;
  for (std::size_t i = begin; i < end; ++i) text.append(t[i]) += ' ';
  return text;
}

bool is_device_marker(std::string_view word) { return is_one_of(word, {"__device__", "__global__"}); }

Side side_of(std::string_view declaration) {
  const auto says = [&](const char* word) { return declaration.find(word) != std::string_view::npos; };
  if (says("__device__ ") || says("__global__ ")) return says("__host__ ") ? Side::both : Side::device;
  // Device code may call a constexpr function.
  return says("constexpr ") ? Side::both : Side::host;
}

/// The outermost bodies among tokens [begin, end). Inside a function, those are its lambdas for the device.
Bodies find_bodies(const Tokens& t, std::size_t begin, std::size_t end, bool in_function) {
  Bodies bodies;
  std::vector<std::string> scopes{""};
  std::size_t start = begin;
  for (std::size_t i = begin; i < end; ++i) {
    const bool own = !t.at(i).in_system_header;
    const bool has_parameters =
        t[i] == "(" && !is_one_of(t[i - 1], {"__attribute__", "alignas", "decltype", "__launch_bounds__"});
    std::size_t open = own && (in_function ? is_device_marker(t[i]) : has_parameters) ? t.body_of(i) : 0;
    if (open != 0) {
      std::string key = in_function ? words(t, i, open) : scopes.back() + words(t, start, open);
      const Side side = side_of(std::string_view(key).substr(scopes.back().size()));
      while (bodies.contains(key)) key += '+';
      i = t.closing(open);
      bodies[key] = {open, i, side};
    } else if (!in_function && t[i] == "{") {
      scopes.push_back(own ? scopes.back() + words(t, start, i + 1) : scopes.back());
    } else if (t[i] == "}" && scopes.size() > 1) {
      scopes.pop_back();
    }
    if (is_one_of(t[i], {";", "{", "}"})) start = i + 1;
  }
  return bodies;
}

std::string line_marker(const Token& token) {
  return "\n# " + std::to_string(token.line) + " \"" + std::string(token.file) + "\"\n";
}

/// Copies a part of one pass's text, with other text in place of some bodies.
std::string spliced(const Tokens& t, std::string_view part,
                    const std::map<std::size_t, std::string>& replacements) {
  std::string text;
  const char* copied = part.begin();
  for (const auto& [open, replacement] : replacements) {
    const Token& close = t.at(t.closing(open));
    text.append(copied, t[open].begin()).append(replacement).append(line_marker(close));
    copied = close.text.end();
  }
  return text.append(copied, part.end());
}

std::string text_of(const Tokens& t, const Body& body, const std::map<std::size_t, std::string>& inner = {}) {
  return line_marker(t.at(body.open)) + spliced(t, {t[body.open].begin(), t[body.close].end()}, inner);
}

std::string host_body(const Tokens& device, const Body& on_device, const Tokens& host, const Body& on_host) {
  const Bodies lambdas = find_bodies(device, on_device.open + 1, on_device.close, true);
  std::map<std::size_t, std::string> kept;
  for (const auto& [key, lambda] : find_bodies(host, on_host.open + 1, on_host.close, true)) {
    if (lambdas.contains(key)) kept[lambda.open] = text_of(device, lambdas.at(key));
  }
  return text_of(host, on_host, kept);
}

}  // namespace

std::string with_host_bodies(std::string_view device_pass, std::string_view host_pass) {
  const Tokens device(device_pass), host(host_pass);
  const Bodies on_host = find_bodies(host, 0, host.size(), false);
  std::map<std::size_t, std::string> replacements;
  for (const auto& [key, body] : find_bodies(device, 0, device.size(), false)) {
    const auto found = on_host.find(key);
    if (body.side == Side::device || found == on_host.end()) continue;
    const Body& other = found->second;
    if (words(device, body.open, body.close) == words(host, other.open, other.close)) continue;
    replacements[body.open] =
        body.side == Side::host
            ? host_body(device, body, host, other)
            : "{ if (__builtin_is_constant_evaluated() || ::crossref::sim::abi::in_kernel())" +
                  text_of(device, body) + " else" + text_of(host, other) + "}";
  }
  return spliced(device, device_pass, replacements);
}

}  // namespace crossref::sim
