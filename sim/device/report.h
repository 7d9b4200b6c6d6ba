// Tells of faults and refusals: to the sink if one is set, else to `crossref simulate`, else on stderr.
#pragma once

#include <string>

#include "sim/device/control.h"
#include "sim/memory/fault.h"

namespace crossref::sim::device {

void set_event_sink(EventSink sink, void* context);

inline bool never_ends(const Fault& fault) {
  return fault.kind == FaultKind::endless_loop || fault.kind == FaultKind::deadlock;
}

/// Without a sink, a fault of the same kind and lines is printed only once.
void report(const Fault& fault);

/// Reports a fault of the call in hand, as "KIND at FILE:LINE: what".
void report_here(FaultKind kind, const std::string& what);

/// Reports "cannot simulate WHAT, at FILE:LINE", with any advice on a line of its own.
void refuse(const std::string& what, const std::string& advice = "");

/// For an event that is no fault, whose message is complete.
void report(EventKind kind, const std::string& message);

/// Shows how far a launch has come, even if a sink is set. Unless `is_for_log`, only a terminal gets it.
void report_progress(const std::string& text, bool is_for_log);

/// Prints what a driver would, such as a failed assertion, or gives it to the sink.
void print_as_driver(const std::string& message);

}  // namespace crossref::sim::device
