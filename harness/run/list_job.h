// What a job would run, for `crossref list`.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/run/job.h"

namespace crossref::harness {

struct OpListing {
  std::string op;
  std::string reference;
  std::vector<std::string> dtypes;
  std::vector<std::string> backends;  ///< The backends that can run it, absent ones included.
  bool core = false;
};

struct BackendListing {
  std::string name;
  std::string absent;  ///< Empty if it is available.
  Env env;
};

struct Listing {
  std::vector<OpListing> ops;
  std::vector<BackendListing> backends;
  std::map<std::string, std::string> left_out;  ///< The core ops that have no record, and why.
};

/// What the job would run, without running it. Throws InputError.
Listing list_job(const Job& job);

}  // namespace crossref::harness
