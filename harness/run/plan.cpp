#include "harness/run/plan.h"

#include <algorithm>
#include <set>

#include "base/file_bytes.h"
#include "base/input_error.h"
#include "harness/backends/backend.h"
#include "harness/cases/find_subject.h"
#include "harness/cases/fuzz.h"
#include "harness/cases/inputs.h"
#include "harness/cases/subject.h"
#include "harness/cases/user_cases.h"
#include "harness/checks/gradient/selection.h"
#include "opinfo/case/case_file.h"
#include "opinfo/case/domain.h"
#include "opinfo/case/strides.h"
#include "opinfo/case/tags.h"
#include "opinfo/left_out.h"
#include "opinfo/spec/spec.h"

namespace crossref::harness {
namespace {

/// Few enough that workers share a file evenly, and enough that handing them out costs nothing.
constexpr std::size_t cases_in_a_unit = 128;

bool has_record(const std::string& op) { return find_op(op) != nullptr; }

bool has_spec(const std::string& op) { return !assigned_spec(op).empty(); }

/// The job's flags override what a case says, and a spec overrides --like.
void hold_to_job(const Job& job, Case& call) {
  if (has_spec(call.op) || !job.like.empty()) {
    call.spec = assigned_spec(call.op);
    call.like = call.spec.empty() ? job.like : "";
  }
}

void hold_to_domain(const Job& job, const Subject& subject, Case& call) {
  narrow(call.accepts, job.accepts);
  narrow(call.accepts, subject.accepts);
}

/// Makes contiguous each tensor whose layout the sample's domain excludes. Returns false if the layout is
/// what the sample is about, or if it determines the values.
bool make_contiguous(Case& call) {
  const bool varies_layouts =
      call.axis == Axis::layout || call.axis == Axis::mix || call.axis == Axis::crossed;
  if ((varies_layouts && !call.sample.ends_with("/contiguous")) || call.axis == Axis::invalid ||
      call.outcome == Outcome::error)
    return false;
  bool is_possible = true;
  for (Arguments* args : {&call.args, &call.earlier}) {
    args->for_each_tensor([&](const std::string&, TensorSpec& tensor) {
      is_possible = is_possible && tensor.view_of.empty();
      if (allows(call.accepts.layouts, tensor)) return;
      is_possible = is_possible && layout_tag(tensor) != LayoutTag::expanded;
      tensor.strides.reset();
      tensor.offset = 0;
    });
  }
  return is_possible;
}

/// The case without its name, and without strides that only restate the default.
std::string contents_of(Case call) {
  call.sample.clear();
  call.args.for_each_tensor([](const std::string&, TensorSpec& tensor) {
    if (tensor.strides == contiguous_strides(tensor.sizes)) tensor.strides.reset();
  });
  return write_case(call);
}

/// Leaves only samples that lie in their domain. A record may give all its samples of values and sizes a
/// layout that the domain excludes, as `_scaled_mm` does with a column-major `mat2`. These are made
/// contiguous, unless they would then repeat another sample.
void fit_to_domain(std::vector<Case>& cases) {
  const auto fits = [](const Case& call) {
    return !call.required.empty() || allows(call.accepts, call.args);
  };
  if (std::ranges::all_of(cases, fits)) return;
  std::set<std::string> seen;
  for (const Case& call : cases) {
    if (fits(call)) seen.insert(contents_of(call));
  }
  std::vector<Case> kept;
  for (Case& call : cases) {
    if (fits(call) || (make_contiguous(call) && fits(call) && seen.insert(contents_of(call)).second))
      kept.push_back(std::move(call));
  }
  cases = std::move(kept);
}

std::string unknown_op(const std::string& name) {
  // Registry ops come first, so that they win a tie.
  std::vector<std::string> known = operator_names();
  std::ranges::stable_partition(known, has_record);
  return unknown_name("op", name, known);
}

/// The ops that the job's globs can select: the user's, and the registry's unless --like or --spec is given
/// without --op.
std::vector<std::string> candidates(const Job& job, const std::vector<std::string>& loaded) {
  std::set<std::string> ops(loaded.begin(), loaded.end());
  if (!job.specs.empty()) {
    std::ranges::copy_if(operator_names(), std::inserter(ops, ops.end()), has_spec);
    if (job.ops.empty() && job.like.empty()) std::erase_if(ops, std::not_fn(has_spec));
  }
  if (!job.only_loaded && ((job.like.empty() && job.specs.empty()) || !job.ops.empty())) {
    for (const OpInfo* info : all_ops()) ops.insert(info->name);
  }
  std::erase_if(ops, [](const std::string& op) { return find_operator(op) == nullptr; });
  return {ops.begin(), ops.end()};
}

std::set<std::string> select_ops(const Job& job, const std::vector<std::string>& loaded, Plan& plan) {
  const std::vector<std::string> all = candidates(job, loaded);
  if (job.ops.empty()) return {all.begin(), all.end()};
  std::set<std::string> selected;
  for (const std::string& pattern : job.ops) {
    const std::string name = canonical_op(pattern);
    bool found = !is_glob(name) && find_operator(name) != nullptr;
    if (found) selected.insert(name);
    for (const std::string& op : all) {
      if (!glob_matches(name, op) && !glob_matches(pattern, op)) continue;
      selected.insert(op);
      found = true;
    }
    if (found) continue;
    plan.unknown[pattern] = is_glob(name)
                                ? text("no op matches '{}' (`crossref list` names them all)", pattern)
                                : unknown_op(name);
  }
  return selected;
}

/// A Python function says nothing of its dtypes, so under --like it has those that a spec has by default,
/// or the two common float8 types, unless the job asks for others.
std::vector<DType> dtypes_of(const Job& job, const Subject& subject) {
  std::vector<DType> usual = subject.info.dtypes;
  if (!subject.op->schema.name.starts_with("python::") || has_spec(subject.op->schema.name)) return usual;
  std::erase_if(usual, [&](DType dtype) {
    const bool is_usual = dtype == DType::float32 || is_half(dtype) || dtype == DType::float8_e4m3fn ||
                          dtype == DType::float8_e5m2;
    return !is_usual && std::ranges::count(job.dtypes, dtype) == 0;
  });
  return usual.empty() ? subject.info.dtypes : usual;
}

void plan_samples(const Job& job, const std::string& op, Plan& plan) {
  Case held{.op = op};
  hold_to_job(job, held);
  if (!held.like.empty()) require_record(held.like);
  const Subject& subject = find_subject(op, held.like, held.spec);
  PlannedOp planned{
      .op = op, .like = held.like, .spec = held.spec, .reference = std::string(name(subject.reference))};
  planned.core = subject.op->is_core;
  if (subject.likeness) planned.pairing = subject.likeness->describe();
  for (const DType dtype : dtypes_of(job, subject)) {
    const bool wanted = job.dtypes.empty() || std::ranges::count(job.dtypes, dtype) > 0;
    (wanted ? planned.dtypes : planned.dtypes_left_out).emplace_back(name(dtype));
    if (wanted) plan.units.push_back({.op = op, .dtype = planned.dtypes.back()});
  }
  if (subject.info.dtypes.empty()) plan.units.push_back({.op = op});
  if (subject.info.dtypes.empty() || !planned.dtypes.empty()) plan.ops.push_back(std::move(planned));
}

void check_case(const Case& call, const Case& held) {
  const Operator& op = *find_operator(call.op);
  try {
    find_subject(held.op, held.like, held.spec);
  } catch (const InputError& error) {
    throw InputError(text("{}: {}", call.origin, error.what()));
  }
  check_earlier_calls(bind_arguments(op.schema, call.args, call.origin), call.origin);
}

void plan_cases(const Job& job, const Backend& backend, Plan& plan) {
  std::map<std::string, bool> runs_here;
  for (std::size_t index = 0; index < job.cases.size(); ++index) {
    const Case& call = job.cases[index];
    const std::string op = is_lent(job, call) ? canonical_op(job.ops[0]) : call.op;
    if (find_operator(op) == nullptr) {
      const std::string& spelling = op == call.op ? op : job.ops[0];
      if (!plan.unknown.contains(spelling)) plan.unknown[spelling] = unknown_op(op);
      continue;
    }
    Case held{.op = op, .like = call.like, .spec = call.spec};
    hold_to_job(job, held);
    check_case(call, held);
    if (!runs_here.contains(op)) {
      runs_here[op] = backend.runs(op);
      if (runs_here[op]) plan.ops.push_back({.op = op, .like = held.like, .spec = held.spec});
    }
    if (!runs_here[op]) continue;
    // A user's op never shares a unit with another op, just as it never shares a worker.
    const auto joins = [&](const Unit& unit) {
      return unit.cases.size() < cases_in_a_unit &&
             (unit.op == op ||
              (unit.op.starts_with("aten::") && op.starts_with("aten::") && job.like.empty()));
    };
    if (plan.units.empty() || !joins(plan.units.back())) plan.units.push_back({.op = op});
    plan.units.back().cases.push_back(index);
  }
}

/// Whether the sample is a valid call that only ATen's kernel for a GPU takes.
bool is_for_gpus(const Subject& subject, const Case& call) {
  if (!subject.info.needs_gpu || call.outcome != Outcome::value) return false;
  Args shapes;
  for (const auto& [name, value] : call.args.items) {
    shapes.set(name, map_tensors<Array>(name, value, [](const std::string&, const TensorSpec& tensor) {
                 return Array{.dtype = tensor.dtype, .sizes = tensor.sizes};
               }));
  }
  return !subject.info.needs_gpu(shapes).empty();
}

/// Rewrites a call of the --like op as a call of `op`. Returns false if `op` cannot express it.
bool lend(const Job& job, const std::string& op, Case& call) {
  try {
    call.args = find_subject(op, job.like).likeness->call(call.args);
  } catch (const InputError&) {
    return false;
  }
  call.op = op;
  return true;
}

/// Lists the core ATen ops that the job selects and that have no record.
void list_left_out(const Job& job, Plan& plan) {
  if (job.only_loaded || !job.like.empty() || !job.specs.empty()) return;
  for (const std::string& op : operator_names()) {
    if (!op.starts_with("aten::") || has_record(op) || !has_core_tag(op)) continue;
    if (job.ops.empty() || selects_op(job, op)) plan.left_out[op] = why_left_out(op);
  }
}

/// An entry for a library that is not loaded is no error, so that one table can serve several.
void note_unknown_entries(const Job& job, Plan& plan) {
  for (const Entry& entry : job.entries) {
    if (entry.shipped || find_operator(entry.op) != nullptr) continue;
    const std::string space = lowercase(entry.op.substr(0, entry.op.find("::") + 2));
    // Python's plain functions are ops only while each is being checked.
    const bool is_loaded =
        space != "python::" &&
        std::ranges::any_of(operator_names(), [&](const std::string& op) { return op.starts_with(space); });
    plan.unknown.emplace(entry.op, is_loaded ? unknown_op(entry.op) : "");
  }
}

}  // namespace

int workers_for(const Job& job, const Plan& plan) {
  constexpr int per_device = 4;
  return plan.makes_contexts && !job.chose_workers
             ? std::min(job.workers, per_device * (job.device ? 1 : plan.devices))
             : job.workers;
}

void assign_specs(const Job& job, const std::vector<std::string>& loaded) {
  const std::vector<std::string> all = job.specs.empty() ? std::vector<std::string>() : operator_names();
  for (const std::string& path : job.specs) {
    std::vector<std::string> globs = spec_ops(path);
    if (globs.empty() && job.specs.size() > 1)
      throw InputError(text(R"({}: "op" is missing, which each of several specs needs)", path));
    // A single spec applies to the ops that --op selects, just as --like does.
    if (globs.empty() && job.ops.empty()) globs = loaded;
    const bool names_ops = !globs.empty();
    for (const std::string& pattern : job.ops) {
      const std::string op = canonical_op(pattern);
      if (job.specs.size() == 1 && job.like.empty() && (!names_ops || (!is_glob(op) && !has_record(op))))
        globs.push_back(op);
    }
    for (const std::string& op : all) {
      if (std::ranges::none_of(globs, [&](const std::string& glob) { return glob_matches(glob, op); }))
        continue;
      const std::string own = stable_name(path);
      if (has_spec(op) && assigned_spec(op) != own)
        throw InputError(text("{}: {} describes {} too", path, assigned_spec(op), op));
      assign_spec(op, own);
    }
  }
}

void plan_ops(const Job& job, const Backend& backend, const std::vector<std::string>& loaded, Plan& plan) {
  if (job.cases.empty()) {
    for (const std::string& op : select_ops(job, loaded, plan)) {
      if (backend.runs(op)) plan_samples(job, op, plan);
    }
    list_left_out(job, plan);
    // Shuffle the units, so that even a short run reaches every family of ops.
    if (job.fuzz_seconds > 0) {
      std::erase_if(plan.units, [](const Unit& unit) { return unit.dtype.empty(); });
      std::ranges::sort(plan.units, {},
                        [&](const Unit& unit) { return hash_name(job.seed, unit.op + unit.dtype); });
    }
  } else {
    plan_cases(job, backend, plan);
  }
  for (const Case& example : job.examples) {
    const std::optional<DType> dtype = tested_dtype(example);
    const auto runs_it = [&](const Unit& unit) {
      return unit.op == example.op && dtype && unit.dtype == name(*dtype);
    };
    if (std::ranges::any_of(plan.units, runs_it)) {
      check_earlier_calls(bind_arguments(find_operator(example.op)->schema, example.args, example.origin),
                          example.origin);
    } else {
      plan.unknown[example.origin] = text("the run does not check {} in the example's dtype", example.op);
    }
  }
  note_unknown_entries(job, plan);
  for (const std::string& path : job.specs) {
    const std::string own = stable_name(path);
    if (std::ranges::any_of(operator_names(),
                            [&](const std::string& op) { return assigned_spec(op) == own; }))
      continue;
    const std::vector<std::string> ops = spec_ops(path);
    plan.unknown[path] =
        ops.empty() ? R"(it names no "op", and nor does --op)"
                    : "op: " + unknown_op(ops[0]) + " (is its library given with --load or --import?)";
  }
}

std::vector<Case> unit_cases(const Job& job, const Unit& unit, const Backend& backend, int64_t& dropped) {
  std::vector<Case> cases;
  cases.reserve(unit.cases.size());
  for (const std::size_t index : unit.cases) {
    Case& call = cases.emplace_back(job.cases[index]);
    if (!is_lent(job, call) || lend(job, unit.op, call)) continue;
    cases.pop_back();
    ++dropped;
  }
  if (!unit.dtype.empty()) {
    const Subject& subject = find_subject(unit.op, has_spec(unit.op) ? "" : job.like);
    const SampleRequest request{
        .dtype = parse_dtype(unit.dtype).value(),
        .seed = unit.round == 0 ? job.seed : hash_name(job.seed, std::to_string(unit.round)) >> 32,
        .large = job.large,
        .predict = predict,
        .device = backend.device_type(),
        .crossings = job.crossings};
    cases = subject.likeness && !has_spec(unit.op) ? subject.likeness->cases(request, dropped)
                                                   : make_cases(subject.info, request);
    if (subject.likeness && !has_spec(unit.op) && !subject.op->is_aten)
      add_user_cases(subject, request, cases);
    if (request.device != "cuda")
      std::erase_if(cases, [&](const Case& call) { return is_for_gpus(subject, call); });
    add_examples(subject, request, job.examples, cases);
    std::erase_if(cases, [&](const Case& call) {
      return !selects_sample(job, call.sample) || (subject.op->is_plain && call.axis == Axis::invalid);
    });
    if (job.fuzz_seconds > 0) keep_crossed(subject, cases);
    for (Case& call : cases) hold_to_domain(job, subject, call);
    fit_to_domain(cases);
    add_gradients(subject, backend, job.crossings > 0, cases);
  }
  for (Case& call : cases) {
    hold_to_job(job, call);
    const Subject& subject = find_subject(call.op, call.like, call.spec);
    hold_to_domain(job, subject, call);
    call.settings.insert(subject.settings.begin(), subject.settings.end());
    for (const auto& [name, value] : job.settings) call.settings[name] = value;
  }
  return cases;
}

}  // namespace crossref::harness
