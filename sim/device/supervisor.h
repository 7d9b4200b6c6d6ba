// How a process tells `crossref simulate` what it found. Printing there and not here keeps a fault from being
// lost in a test runner's captured output.
//
// The process writes records to a named pipe. Each is a mark, a key, `key_end`, the text to print and a zero
// byte, and is at most PIPE_BUF bytes, so that records never mix. Of those with the same key, one is printed.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace crossref::sim {

/// The environment variable that holds the pipe's path.
inline constexpr const char* events_variable = "CROSSREF_SIM_EVENTS";

inline constexpr char fault_mark = 'F', refusal_mark = 'R', notice_mark = 'N', key_end = '\x1f';
/// These records have no key. The second kind is printed only on a terminal.
inline constexpr char progress_mark = 'P', terminal_progress_mark = 'T';

inline std::string supervisor_pipe() {
  return std::getenv(events_variable) != nullptr ? std::getenv(events_variable) : "";
}

/// If nobody reads the pipe, it prints the text on stderr.
inline void tell_supervisor(const std::string& path, char mark, const std::string& key,
                            const std::string& text) {
  ssize_t written = 0;
  if (const int pipe = open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC); pipe >= 0) {
    fcntl(pipe, F_SETFL, 0);
    const std::string record = (mark + key.substr(0, PIPE_BUF / 4) + key_end + text).substr(0, PIPE_BUF - 1);
    while ((written = write(pipe, record.c_str(), record.size() + 1)) < 0 && errno == EINTR) continue;
    close(pipe);
  }
  if (written <= 0) std::fprintf(stderr, "%s\n", text.c_str());
}

/// For what the user should see even if a build tool hides this process's output.
inline void announce(const std::string& text) { tell_supervisor(supervisor_pipe(), notice_mark, text, text); }

}  // namespace crossref::sim
