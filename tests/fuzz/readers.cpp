#include "tests/fuzz/readers.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/input_error.h"
#include "base/text.h"
#include "harness/cases/inputs.h"
#include "harness/torch/catalog.h"
#include "models/pt2/pt2.h"
#include "models/torch/archive.h"
#include "opinfo/case/case_file.h"
#include "opinfo/graph/rewrite.h"
#include "opinfo/op_info.h"
#include "opinfo/spec/spec.h"
#include "reports/analysis/diff.h"
#include "reports/render/render.h"
#include "reports/render/report_reader.h"
#include "reports/tables/table_editor.h"

namespace crossref::fuzz {
namespace {

using namespace crossref::harness;
using namespace crossref::models;

/// The path of a file in memory that holds the bytes.
std::string as_file(std::string_view bytes) {
  static const std::string path = text("/proc/self/fd/{}", memfd_create("input", 0));
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

/// What crossref has written, it must read.
template <class Read>
auto read_back(const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw std::logic_error(text("its own output is refused: {}", error.what()));
  }
}

void feed_cases(std::string_view bytes) {
  for (const Case& call : parse_cases(bytes, "cases.json")) {
    const std::string written = write_case(call);
    if (write_case(read_back([&] { return parse_cases(written, "again.json"); }).at(0)) != written)
      throw std::logic_error("this case changes when it is read back: " + written);
    const Operator* op = find_operator(call.op);
    if (op == nullptr) continue;
    Arguments bound = bind_arguments(op->schema, call.args, call.origin);
    check_earlier_calls(bound, call.origin);
    bool calls_a_reference = false;
    bound.for_each_tensor(
        [&](const std::string&, const TensorSpec& tensor) { calls_a_reference |= !!tensor.from; });
    if (!calls_a_reference) make_inputs(std::move(bound), call.seed);
  }
}

void feed_table(std::string_view bytes) {
  const std::vector<Entry> entries = parse_table(bytes, "table.json");
  const Result result{.op = "aten::relu", .backend = "cpu", .dtype = "float32", .sample = "size/3x5"};
  std::vector<const Entry*> stale;
  for (const Entry& entry : entries) {
    std::ignore = entry.applies({{"torch", "2.14.1"}, {"cpu_capability", "AVX2"}});
    std::ignore = entry.excuses(result, {.check = entry.check, .message = "it raises on valid input: no"});
    if ((&entry - entries.data()) % 2 == 0) stale.push_back(&entry);
  }
  const Proposal added{.backend = "cpu",
                       .lines = {R"("op": "aten::relu", "check": "element", "reason": "why")"}};
  const std::string edited = edit_table(std::string(bytes), "table.json", stale, {added});
  if (read_back([&] { return parse_table(edited, "table.json"); }).size() > entries.size() + 1)
    throw std::logic_error("the edit has made entries up: " + edited);
}

void feed_spec(std::string_view bytes) {
  static const void* const ops = dlopen(CROSSREF_EXAMPLE_KERNELS, RTLD_LAZY);
  if (ops == nullptr) throw std::logic_error("the examples' ops do not load");
  const std::string path = as_file(bytes);
  const std::vector<std::string> named = spec_ops(path);
  const Operator* op = named.empty() ? nullptr : find_operator(named[0]);
  if (op == nullptr) throw InputError("it names no op");
  const Spec spec = read_spec(path, op->schema);
  const OpInfo info{
      .name = op->schema.name, .dtypes = spec.dtypes, .samples = [&](Sampler& s) { spec_samples(spec, s); }};
  make_cases(info, {.dtype = spec.dtypes.at(0), .predict = predict});
}

void feed_report(std::string_view bytes) {
  Report report = parse_report(bytes, "report.json");
  std::ostringstream json;
  write_json(report, json);
  const Report again = read_back([&] { return parse_report(json.str(), "again.json"); });
  std::ostringstream out;
  write_diff(diff_reports(report, again), /*verbose=*/true, out);
  (report.model ? write_model_terminal : write_terminal)(report, {.verbose = true}, out);
  write_junit(report, out);
  write_html(report, "", out);
  write_markdown(report, out);
  propose_entries(report, {}, {.reason = "why"});
  for (const TableText& table : report.request.tables)
    apply_tables(parse_table(table.json, table.name), report);
}

std::string zipped(std::string_view bytes) {
  const auto given = nlohmann::json::parse(bytes, nullptr, /*allow_exceptions=*/false);
  if (!given.is_object()) throw InputError("these are no records");
  std::vector<std::pair<std::string, std::string>> records;
  for (const auto& [name, value] : given.items()) {
    records.emplace_back(
        name, value.is_number_unsigned() ? std::string(value.get<uint16_t>(), '\1') : value.dump());
  }
  try {
    return write_archive(records);
  } catch (const std::exception&) {
    throw InputError("no archive can hold these records");
  }
}

void feed_model(std::string_view bytes) {
  const std::string path = as_file(bytes.starts_with("PK") ? std::string(bytes) : zipped(bytes));
  specialised(read_model(path).graph, path);
}

}  // namespace

bool feed(std::string_view reader, std::string_view bytes) {
  if (reader == "ptx") return feed_ptx(bytes);
  static const std::map<std::string_view, void (*)(std::string_view)> readers = {{"case", feed_cases},
                                                                                 {"table", feed_table},
                                                                                 {"spec", feed_spec},
                                                                                 {"report", feed_report},
                                                                                 {"pt2", feed_model}};
  memory_limit() = int64_t{4} << 20;
  try {
    readers.at(reader)(bytes);
    return true;
  } catch (const InputError&) {
    return false;
  } catch (const TooLarge&) {
    return false;
  }
}

}  // namespace crossref::fuzz
