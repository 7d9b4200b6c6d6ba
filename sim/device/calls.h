// The way into every call of the API.
#pragma once

#include <functional>

#include "sim/device/process.h"

namespace crossref::sim::device {

using Body = std::function<void()>;

/// Each of these starts the driver, runs the body under the lock, and returns the error that it threw.
/// `query` is for calls that need no context, and so work after a sticky error.
int query(const Body& body);
int answer(const Body& body);
/// Also sets Thread::line, to the caller's line or to the given one.
int traced(const Body& body);
int traced_at(SourceLine line, const Body& body);
/// Sets Thread::line and ignores a sticky error.
int traced_query(const Body& body);

}  // namespace crossref::sim::device
