#include "sim/device/report.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>

#include "sim/device/host_lines.h"
#include "sim/device/process.h"
#include "sim/device/supervisor.h"

namespace crossref::sim::device {
namespace {

struct Reports {
  EventSink sink{};
  void* context{};
  std::set<std::string> printed;
  /// Read early, since programs replace their environment.
  std::string pipe = supervisor_pipe();
  /// Likewise, since a worker's output takes a detour through its parent.
  bool has_terminal = isatty(STDERR_FILENO) != 0;
};

void deliver(EventKind kind, const std::string& key, const std::string& message) {
  const Lock lock;
  Reports& reports = the<Reports>();
  if (reports.sink != nullptr) return reports.sink(reports.context, kind, with_host_lines(message).c_str());
  if (kind == EventKind::launch || kind >= EventKind::busy) return;
  if (!reports.printed.insert(key).second) return;
  std::string text = "crossref: ";
  for (const char letter : with_host_lines(message))
    text += letter == '\n' ? std::string("\n  ") : std::string(1, letter);
  if (const char* test = std::getenv("PYTEST_CURRENT_TEST"); test != nullptr && *test != '\0')
    text += std::string("\n  in the test ") + test;
  if (text.find("an unknown line of ") != std::string::npos)
    text += "\n  For source lines, build it under `crossref simulate`, or with `nvcc -lineinfo -g`.";
  const char mark = kind == EventKind::fault || kind == EventKind::endless_loop ? fault_mark : refusal_mark;
  tell_supervisor(reports.pipe, mark, with_host_lines(key), text);
}

SourceLine line_in_hand() { return this_thread().line.line != 0 ? this_thread().line : caller_line(); }

[[gnu::constructor]] void remember_supervisor() { the<Reports>(); }

}  // namespace

void set_event_sink(EventSink sink, void* context) {
  const Lock lock;
  the<Reports>().sink = sink;
  the<Reports>().context = context;
}

void report(const Fault& fault) {
  const std::string kind = kind_name(fault.kind);
  std::string words = fault.message.substr(0, kind.size());
  std::ranges::replace(words, '-', ' ');
  const auto whole = [](const SourceLine& line) { return " " + line.file + ":" + std::to_string(line.line); };
  deliver(never_ends(fault) ? EventKind::endless_loop : EventKind::fault,
          kind + whole(fault.where) + whole(fault.other),
          words == kind ? kind + fault.message.substr(kind.size()) : kind + ": " + fault.message);
}

void report_here(FaultKind kind, const std::string& what) {
  const SourceLine line = line_in_hand();
  report({.kind = kind, .where = line, .message = kind_name(kind) + (" at " + describe(line)) + ": " + what});
}

void refuse(const std::string& what, const std::string& advice) {
  report(EventKind::refusal, "cannot simulate " + what + ", at " + describe(line_in_hand()) +
                                 (advice.empty() ? "" : "\n" + advice));
}

void report(EventKind kind, const std::string& message) { deliver(kind, message, message); }

void report_progress(const std::string& text, bool is_for_log) {
  const Reports& reports = the<Reports>();
  if (is_for_log || reports.has_terminal || !reports.pipe.empty())
    tell_supervisor(reports.pipe, is_for_log ? progress_mark : terminal_progress_mark, "",
                    "crossref: " + text);
}

void print_as_driver(const std::string& message) {
  if (the<Reports>().sink != nullptr) return report(EventKind::assertion, message);
  std::fprintf(stderr, "%s\n", with_host_lines(message).c_str());
}

}  // namespace crossref::sim::device
