// A Python script that shows a case's fault with PyTorch alone.
#pragma once

#include <string>

#include "harness/cases/subject.h"
#include "harness/run/job.h"

namespace crossref::harness {

/// Every script contains these words, so that it can be told from a user's file.
inline constexpr std::string_view script_mark = "Seen with PyTorch";

struct Evidence {
  const Job& job;
  const std::string& backend;
  const Subject& subject;
  const Case& call;  ///< With its arguments bound.
  const Failure& fault;
  bool runs_differ;     ///< The case's two runs gave different results.
  std::string summary;  ///< For its first comment.
};

/// Why no script can show it. Empty if one can.
std::string why_no_script(const Evidence& evidence);

/// It ends with an error, or crashes, for as long as the fault is there, and else exits with 0.
std::string write_script(const Evidence& evidence);

}  // namespace crossref::harness
