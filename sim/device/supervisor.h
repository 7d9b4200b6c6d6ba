// How a process on the virtual GPU tells `crossref simulate` what it found. Printing there and not here keeps
// a fault from being lost in a test runner's captured output.
//
// The process writes records to a named pipe. Each is a mark, a key, `key_end`, the text to print and a zero
// byte, and is at most PIPE_BUF bytes, so that records never mix. Of those with the same key, one is printed.
#pragma once

namespace crossref::sim {

/// The environment variable that holds the pipe's path.
inline constexpr const char* events_variable = "CROSSREF_SIM_EVENTS";

inline constexpr char fault_mark = 'F', refusal_mark = 'R', key_end = '\x1f';

}  // namespace crossref::sim
