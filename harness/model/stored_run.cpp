#include "harness/model/stored_run.h"

#include <cstring>

#include "opinfo/input_error.h"
#include "opinfo/json_input.h"
#include "opinfo/random.h"
#include "reference/text.h"
#include "reports/files.h"

namespace crossref {
namespace {

/// Of the weights and the inputs, and not the nodes, so that a model may be exported anew.
std::string fingerprint(const Graph& graph) {
  uint64_t all = 0;
  for (const Graph::Input& input : graph.inputs) {
    const std::vector<std::byte>& bytes = *input.data->bytes;
    uint64_t hash = hash_name(0, bracketed(input.data->sizes));
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
      uint64_t word = 0;
      std::memcpy(&word, &bytes[at], std::min<std::size_t>(8, bytes.size() - at));
      hash = scramble(hash + word);
    }
    all += hash;
  }
  return text("{:016x}", all);
}

/// The values' names, with a number after those that repeat.
std::vector<std::string> keys_of(const Graph& graph) {
  std::map<std::string, int> uses;
  std::vector<std::string> keys;
  keys.reserve(graph.values.size());
  for (const Graph::Value& value : graph.values)
    keys.push_back(++uses[value.name] == 1 ? value.name : text("{}#{}", value.name, uses[value.name]));
  return keys;
}

Json to_json(const Sketch& sketch) {
  return {
      {"count", sketch.count}, {"nonfinite", sketch.nonfinite}, {"rms", sketch.rms}, {"sums", sketch.sums}};
}

Sketch read_sketch(const Field& field) {
  const Members members = field.members({"count", "nonfinite", "rms", "sums"});
  Sketch sketch{.count = members.at("count").integer(0),
                .nonfinite = members.at("nonfinite").integer(0),
                .rms = members.at("rms").number()};
  for (const Field& sum : members.at("sums").items()) sketch.sums.push_back(sum.number());
  if (sketch.sums.size() != Sketch::width)
    members.at("sums").fail(text("expected {} numbers", Sketch::width));
  return sketch;
}

StoredRun read_run(const Field& field, const Graph& graph) {
  field.require_format(run_format);
  const Members members = field.members(
      {"format", "env", "description", "fingerprint", "dtype", "passed", "outputs", "values", "flips"});
  if (members.at("fingerprint").word() != fingerprint(graph))
    members.at("fingerprint").fail("the run is of other weights or inputs than this model's");
  const DType dtype = members.at("dtype").dtype();
  if (dtype != graph.dtype().value_or(DType::float32))
    members.at("dtype").fail(text("the run is in {0}, so give --dtype {0}", name(dtype)));

  StoredRun run{.description = members.at("description").word(), .passed = members.at("passed").flag()};
  std::map<std::string, std::size_t> values;
  for (const std::string& key : keys_of(graph)) values.emplace(key, values.size());
  for (const Field& item : members.at("values").items()) {
    const Members value = item.members({"name", "reference", "candidate"});
    const auto found = values.find(value.at("name").word());
    if (found == values.end()) continue;
    run.reference.sketches[found->second] = read_sketch(value.at("reference"));
    if (const auto sketch = value.find("candidate"))
      run.candidate.sketches[found->second] = read_sketch(*sketch);
  }
  for (const Field& item : members.at("flips").items()) {
    const Members value = item.members({"name", "count"});
    if (const auto found = values.find(value.at("name").word()); found != values.end())
      run.candidate.flips[found->second] = std::min<int64_t>(value.at("count").integer(0), INT32_MAX);
  }
  const std::vector<Field> outputs = members.at("outputs").items();
  if (outputs.size() != graph.outputs.size())
    members.at("outputs").fail(
        text("the run has {} outputs, and this model {}", outputs.size(), graph.outputs.size()));
  for (const Field& item : outputs) {
    const Members output = item.members({"name", "rmse", "rms", "count"});
    run.candidate.outputs.push_back({.rmse = output.at("rmse").number(),
                                     .signal = output.at("rms").number(),
                                     .compared = output.at("count").integer(0)});
  }
  return run;
}

}  // namespace

void write_run(const std::string& path, const Graph& graph, const Env& env, const StoredRun& run) {
  Json json = {{"format", run_format},
               {"env", env},
               {"description", run.description},
               {"fingerprint", fingerprint(graph)},
               {"dtype", name(graph.dtype().value_or(DType::float32))},
               {"passed", run.passed},
               {"outputs", Json::array()},
               {"values", Json::array()},
               {"flips", Json::array()}};
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const Deviation& output = run.candidate.outputs.at(i);
    json["outputs"].push_back({{"name", graph.outputs[i].name},
                               {"rmse", output.rmse},
                               {"rms", output.signal},
                               {"count", output.compared}});
  }
  const std::vector<std::string> keys = keys_of(graph);
  for (const auto& [value, sketch] : run.reference.sketches) {
    Json& entry = json["values"].emplace_back(Json{{"name", keys[value]}, {"reference", to_json(sketch)}});
    if (run.candidate.sketches.contains(value))
      entry["candidate"] = to_json(run.candidate.sketches.at(value));
  }
  for (const auto& [value, count] : run.candidate.flips)
    json["flips"].push_back({{"name", keys[value]}, {"count", count}});
  write_file(path, [&](std::ostream& out) { out << dump(json) << '\n'; });
}

StoredRun read_run(const std::string& path, const Graph& graph) {
  std::optional<StoredRun> run;
  for_each_document(FileBytes(path).view(), path, [&](const Field& field) {
    if (run) field.fail("a file holds one run");
    run = read_run(field, graph);
  });
  if (!run) throw InputError(path + ": the file is empty");
  return *std::move(run);
}

}  // namespace crossref
