// What one backend will run of a job.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/packing.h"
#include "harness/run/job.h"

namespace crossref::harness {

class Backend;

/// What a worker is given at a time: an op's samples in one dtype, or some of the job's cases.
struct Unit {
  std::string op;
  std::string dtype;               ///< Empty for the job's cases, and for an op that has no samples.
  std::vector<std::size_t> cases;  ///< Indices into Job::cases.
  uint64_t round = 0;              ///< When fuzzing, how often it has been run.
};

struct PlannedOp {
  std::string op;
  std::string like;
  std::string spec;
  std::string pairing;
  std::string reference;
  std::vector<std::string> dtypes;
  std::vector<std::string> dtypes_left_out;
  bool core = false;
};

struct Plan {
  std::string absent;
  Env env;
  int devices = 1;
  bool makes_contexts = false;  ///< Each worker holds a context on a device.
  /// Loading the user's code starts a driver or autograd's threads, so workers cannot inherit that code.
  bool loads_in_workers = false;
  std::string code;  ///< For a job with a journal, a digest of the libraries and modules that were loaded.
  std::vector<std::string> backends;  ///< Every backend that the server knows, with its plug-ins'.
  std::vector<std::string> default_backends;
  std::vector<PlannedOp> ops;
  std::vector<Unit> units;
  /// Those of the job's op names and globs that match nothing here, each with its error message.
  std::map<std::string, std::string> unknown;
  std::map<std::string, std::string> left_out;  ///< The core ops without a record, and why.

  /// When fuzzing, the numbers go on past the last unit, round after round.
  [[nodiscard]] Unit unit(std::size_t number) const {
    Unit found = units[number % units.size()];
    found.round = number / units.size();
    return found;
  }
};

CROSSREF_PACKED_FIELDS(Unit, op, dtype, cases, round)
CROSSREF_PACKED_FIELDS(PlannedOp, op, like, spec, pairing, reference, dtypes, dtypes_left_out, core)
CROSSREF_PACKED_FIELDS(Plan, absent, env, devices, makes_contexts, loads_in_workers, code, backends,
                       default_backends, ops, units, unknown, left_out)

/// The job's number of workers. A context takes about half a gigabyte of a device's memory, so unless the
/// user chose the number, a device gets only a few.
int workers_for(const Job& job, const Plan& plan);

/// Assigns each of the job's specs to its ops. `loaded` has the ops that the user's libraries added. Throws
/// InputError.
void assign_specs(const Job& job, const std::vector<std::string>& loaded);

/// Fills in `ops`, `units` and `unknown`. `loaded` has the ops that the user's libraries added. Throws
/// InputError.
void plan_ops(const Job& job, const Backend& backend, const std::vector<std::string>& loaded, Plan& plan);

/// The unit's cases, with the job's settings. It adds the samples that --like dropped to `dropped`.
std::vector<Case> unit_cases(const Job& job, const Unit& unit, const Backend& backend, int64_t& dropped);

}  // namespace crossref::harness
