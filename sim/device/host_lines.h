// The line of host code that made a call: in Python if there is any, and else in C++.
#pragma once

#include <string>

#include "sim/memory/fault.h"

namespace crossref::sim::device {

/// Looking up a C++ line takes a process, so this gives a placeholder for one, which describe() passes
/// through.
SourceLine caller_line();

/// Replaces each placeholder in a message with FILE:LINE.
std::string with_host_lines(std::string message);

/// The file of the library or program that holds an address, without its folder.
std::string file_of_code(const void* address);

/// The function through which the nearest caller outside the device was entered.
struct ForeignCall {
  std::string file;      ///< As file_of_code() gives it.
  std::string function;  ///< Empty if that file does not export it.
};
ForeignCall foreign_call();

}  // namespace crossref::sim::device
