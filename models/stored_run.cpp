#include "models/stored_run.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/files.h"
#include "base/input_error.h"
#include "base/json_input.h"
#include "base/random.h"
#include "base/text.h"

namespace crossref::models {
namespace {

/// A digest of the weights and the inputs. It leaves out the nodes, so that a model may be exported again.
std::string fingerprint(const Graph& graph) {
  uint64_t all = 0;
  for (const Graph::Input& input : graph.inputs) {
    const std::shared_ptr<const std::byte> bytes = input.data->bytes->hold();
    const std::size_t size = input.data->bytes->size;
    uint64_t hash = hash_name(0, bracketed(input.data->sizes));
    for (std::size_t at = 0; at < size; at += 8) {
      uint64_t word = 0;
      std::memcpy(&word, bytes.get() + at, std::min<std::size_t>(8, size - at));
      hash = scramble(hash + word);
    }
    all += hash;
  }
  return text("{:016x}", all);
}

/// Tells graphs apart by the calls that lead to their outputs, whatever the nodes' names and the candidate
/// are.
class Calls {
 public:
  explicit Calls(const Graph& graph) : hashes_(graph.values.size()) {
    for (std::size_t i = 0; i < graph.inputs.size(); ++i)
      hashes_[graph.inputs[i].value] = hash_name(i, graph.values[graph.inputs[i].value].name);
    for (const Node& node : graph.nodes) add(node);
    for (const Graph::Output& output : graph.outputs) all_ = scramble(all_ + hashes_[output.value]);
  }

  [[nodiscard]] std::string digest() const { return text("{:016x}", all_); }

 private:
  void add(const Node& node) {
    for (const Node& own : node.replaces) add(own);
    if (!node.replaces.empty()) return;
    uint64_t hash = hash_name(0, node.op);
    for (const auto& item : node.args.items) hash = scramble(hash + of(item.value));
    // A node that only writes into a view leads to no output by its results.
    all_ += hash;
    for (const std::size_t value : node.makes()) hashes_[value] = hash = scramble(hash + 1);
  }

  [[nodiscard]] uint64_t of(const Expr& expr) const {
    if (expr.kind == Expr::Kind::value) return hashes_[expr.value];
    uint64_t hash = hash_name(std::bit_cast<uint64_t>(as_double(expr.number)), expr.function);
    for (const Expr& operand : expr.operands) hash = scramble(hash + of(operand));
    return hash;
  }

  [[nodiscard]] uint64_t of(const Operand& operand) const {
    uint64_t hash = operand.data.index();
    if (const auto* flag = operand.as<bool>()) hash += *flag ? 8 : 16;
    if (const auto* whole = operand.as<int64_t>()) hash += scramble(*whole);
    if (const auto* real = operand.as<double>()) hash += scramble(std::bit_cast<uint64_t>(*real));
    if (const auto* word = operand.as<std::string>()) hash = hash_name(hash, *word);
    if (const auto* expr = operand.as<Expr>()) hash += of(*expr);
    if (const auto* list = operand.as<Operand::List>()) {
      for (const Operand& item : *list) hash = scramble(hash + of(item));
    }
    return hash;
  }

  std::vector<uint64_t> hashes_;
  uint64_t all_ = 0;
};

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

void read_output(const Field& field, StoredRun& run) {
  const Members members = field.members({"name", "rmse", "rms", "count", "sizes", "value"});
  StoredRun::Output output{.candidate = {.rmse = members.at("rmse").number(),
                                         .signal = members.at("rms").number(),
                                         .compared = members.at("count").integer(0)}};
  if (const auto value = members.find("value")) output.value = value->word();
  if (const auto sizes = members.find("sizes")) {
    output.sizes.emplace();
    for (const Field& size : sizes->items()) output.sizes->push_back(size.integer(0));
  }
  if (!output.sizes && members.at("name").word().starts_with("before ")) {
    run.probes.push_back(output.candidate);
  } else {
    run.outputs.push_back(std::move(output));
  }
}

StoredRun read_run(const Field& field, const Graph& graph) {
  field.require_format(run_format);
  const Members members = field.members({"format", "env", "description", "fingerprint", "graph", "dtype",
                                         "passed", "outputs", "values", "flips"});
  if (members.at("fingerprint").word() != fingerprint(graph))
    members.at("fingerprint").fail("the run is of other weights or inputs than this model's");
  const DType dtype = members.at("dtype").dtype();
  if (dtype != graph.dtype().value_or(DType::float32))
    members.at("dtype").fail(text("the run is in {0}, so give --dtype {0}", name(dtype)));

  StoredRun run{.description = members.at("description").word(), .passed = members.at("passed").flag()};
  if (const auto calls = members.find("graph")) run.same_graph = calls->word() == Calls(graph).digest();
  for (const Field& item : members.at("values").items()) {
    const Members value = item.members({"name", "module", "reference", "candidate"});
    StoredRun::Value& stored = run.values.emplace_back(
        StoredRun::Value{.key = value.at("name").word(), .reference = read_sketch(value.at("reference"))});
    if (const auto module = value.find("module")) stored.module = module->word();
    if (const auto sketch = value.find("candidate")) stored.candidate = read_sketch(*sketch);
  }
  std::map<std::string, std::size_t> values;
  for (const std::string& key : keys_of(graph)) values.emplace(key, values.size());
  for (const Field& item : members.at("flips").items()) {
    const Members value = item.members({"name", "count"});
    if (const auto found = values.find(value.at("name").word()); found != values.end())
      run.flips[found->second] = std::min<int64_t>(value.at("count").integer(0), INT32_MAX);
  }
  for (const Field& item : members.at("outputs").items()) read_output(item, run);
  const auto outputs = std::ranges::count_if(
      graph.outputs, [](const Graph::Output& output) { return output.kind != Graph::Output::Kind::probe; });
  // An older run lacks some of the inputs that the model writes, which come last.
  const bool lacks_state =
      std::ssize(run.outputs) < outputs &&
      std::all_of(
          graph.outputs.begin() + std::ssize(run.outputs), graph.outputs.end(),
          [](const Graph::Output& output) { return output.kind != Graph::Output::Kind::result; });
  if (std::ssize(run.outputs) != outputs && !lacks_state)
    members.at("outputs").fail(
        text("the run has {} outputs, and this model {}", run.outputs.size(), outputs));
  return run;
}

}  // namespace

std::vector<std::string> keys_of(const Graph& graph) {
  std::map<std::string, int> uses;
  std::vector<std::string> keys;
  keys.reserve(graph.values.size());
  for (const Graph::Value& value : graph.values)
    keys.push_back(++uses[value.name] == 1 ? value.name : text("{}#{}", value.name, uses[value.name]));
  return keys;
}

void write_run(const std::string& path, const Graph& graph, const Env& env, const RunToStore& run) {
  const std::vector<std::string> keys = keys_of(graph);
  Json json = {{"format", run_format},           {"env", env},
               {"description", run.description}, {"fingerprint", fingerprint(graph)},
               {"graph", Calls(graph).digest()}, {"dtype", name(graph.dtype().value_or(DType::float32))},
               {"passed", run.passed},           {"outputs", Json::array()},
               {"values", Json::array()},        {"flips", Json::array()}};
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const Deviation& output = run.candidate.outputs.at(i);
    Json& entry = json["outputs"].emplace_back(Json{{"name", graph.outputs[i].name},
                                                    {"rmse", output.rmse},
                                                    {"rms", output.signal},
                                                    {"count", output.compared}});
    if (graph.outputs[i].kind == Graph::Output::Kind::probe) continue;
    entry["sizes"] = run.reference_outputs.at(i).sizes;
    entry["value"] = keys[graph.outputs[i].value];
  }
  std::vector<std::string> modules(keys.size());
  for (const Node& node : graph.nodes) {
    for (const std::size_t value : node.makes()) modules[value] = node.module;
  }
  for (const auto& [value, sketch] : run.reference.sketches) {
    Json& entry = json["values"].emplace_back(
        Json{{"name", keys[value]}, {"module", modules[value]}, {"reference", to_json(sketch)}});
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

}  // namespace crossref::models
