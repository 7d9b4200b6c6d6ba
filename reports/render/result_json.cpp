#include "reports/render/result_json.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/input_error.h"
#include "base/json_reader.h"
#include "base/text.h"
#include "reports/render/render.h"

namespace crossref::inline reports {
namespace {

/// JSON has no infinity.
double finite(double number) { return std::isfinite(number) ? number : std::numeric_limits<double>::max(); }

/// Plain ASCII is quoted here, because a run has a million rows and the library is ten times slower at it.
void add_quoted(std::string& row, std::string_view words) {
  const auto is_plain = [](char letter) {
    return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
  };
  if (std::ranges::all_of(words, is_plain)) {
    row.append(1, '"').append(words).append(1, '"');
  } else {
    row += dump(words);
  }
}

void add_key(std::string& row, std::string_view key) {
  row.append(row.back() == '{' ? "\"" : ",\"").append(key).append("\":");
}

void add_words(std::string& row, std::string_view key, std::string_view words) {
  add_key(row, key);
  add_quoted(row, words);
}

Json failure_json(const Failure& failure) {
  Json json = {{"check", name(failure.check)}, {"message", failure.message}};
  if (failure.error) json["error"] = finite(*failure.error);
  if (!failure.excuse.empty()) json["expected"] = failure.excuse;
  if (!failure.incoming_layout.empty()) json["incoming_layout"] = failure.incoming_layout;
  if (failure.allowed_by) json["allowed_by"] = name(*failure.allowed_by);
  if (const std::optional<Witness>& witness = failure.witness) {
    json["witness"] = {{"output", witness->output},
                       {"argument", witness->argument},
                       {"index", witness->index},
                       {"want", witness->want},
                       {"tolerance", finite(witness->tolerance)}};
  }
  if (const std::optional<ErrorMap>& map = failure.map)
    json["map"] = {{"sizes", map->sizes}, {"rows", map->rows}, {"histogram", map->histogram}};
  return json;
}

Json layout_json(const StatedLayout& layout) {
  return {{"source", layout.source},
          {"output", layout.output},
          {"dtype", layout.dtype},
          {"sizes", layout.sizes},
          {"strides", layout.strides}};
}

/// A check that ran only in part may have several reasons. A row has one key for it, so they are joined.
std::vector<SkippedCheck> one_for_each_check(const std::vector<SkippedCheck>& skips) {
  std::vector<SkippedCheck> joined;
  for (const SkippedCheck& skip : skips) {
    const auto earlier = std::ranges::find(joined, skip.check, &SkippedCheck::check);
    if (earlier == joined.end()) {
      joined.push_back(skip);
    } else {
      *earlier = {skip.check, earlier->reason + "; " + skip.reason, skip.kind};
    }
  }
  return joined;
}

void add_findings(std::string& row, const Findings& findings) {
  row += R"(,"failures":[)";
  for (const Failure& failure : findings.failures)
    row.append(row.back() == '[' ? "" : ",").append(dump(failure_json(failure)));
  row += R"(],"passed":[)";
  for (std::size_t check = 0; check < check_names.size(); ++check) {
    if (findings.passes[check]) add_quoted(row.append(row.back() == '[' ? "" : ","), check_names[check]);
  }
  row += ']';
  const std::vector<SkippedCheck> skips = one_for_each_check(findings.skips);
  if (!skips.empty()) {
    row += R"(,"skipped":{)";
    for (const SkippedCheck& skip : skips) add_words(row, name(skip.check), skip.reason);
    row += '}';
  }
  const auto has_kind = [](const SkippedCheck& skip) { return skip.kind != Skip::other; };
  if (std::ranges::any_of(skips, has_kind)) {
    row += R"(,"skip_kinds":{)";
    for (const SkippedCheck& skip : skips) add_words(row, name(skip.check), name(skip.kind));
    row += '}';
  }
  if (!findings.allowances.empty()) row += R"(,"allowances":)" + dump(findings.allowances);
  if (!findings.imprecise.empty()) {
    Json all = Json::array();
    for (const ImpreciseInstruction& each : findings.imprecise)
      all.push_back({{"setting", name(each.allowance)}, {"instruction", each.opcode}, {"at", each.place}});
    row += R"(,"imprecise":)" + dump(all);
  }
  if (findings.layouts.empty()) return;
  Json layouts = Json::array();
  for (const StatedLayout& layout : findings.layouts) layouts.push_back(layout_json(layout));
  row += R"(,"layouts":)" + dump(layouts);
}

/// Tags that have their default values are left out.
void add_tags(std::string& row, const Tags& tags) {
  row += R"(,"tags":{)";
  add_words(row, "axis", name(tags.axis));
  add_words(row, "size", name(tags.size));
  row += R"(,"tensors":[)";
  for (const TensorTags& tensor : tags.tensors) {
    row += row.back() == '[' ? "{" : ",{";
    add_words(row, "name", tensor.name);
    row += R"(,"sizes":)" + bracketed(tensor.sizes);
    if (tensor.layout != LayoutTag::contiguous) add_words(row, "layout", name(tensor.layout));
    if (tensor.values != ValuesTag::ordinary) add_words(row, "values", name(tensor.values));
    if (tensor.nan) row += R"(,"nan":true)";
    if (tensor.inf) row += R"(,"inf":true)";
    if (tensor.minus_inf) row += R"(,"minus_inf":true)";
    row += '}';
  }
  row += R"(],"arguments":{)";
  for (const ArgumentTag& argument : tags.arguments) {
    add_quoted(row.append(row.back() == '{' ? "" : ","), argument.name);
    add_quoted(row += ':', argument.value);
  }
  row += "}}";
}

std::vector<Field> optional_items(const Field& object, std::string_view key) {
  const std::optional<Field> list = object.find(key);
  return list ? list->items() : std::vector<Field>();
}

Tags read_tags(const Field& field) {
  Tags tags{.axis = field.at("axis").named<Axis>("axis", axis_names),
            .size = field.at("size").named<SizeTag>("size", size_tag_names)};
  for (const Field& each : optional_items(field, "tensors")) {
    TensorTags tensor{.name = each.at("name").word(), .sizes = each.at("sizes").as<Shape>()};
    if (const auto layout = each.find("layout"))
      tensor.layout = layout->named<LayoutTag>("layout", layout_tag_names);
    if (const auto values = each.find("values"))
      tensor.values = values->named<ValuesTag>("values", values_tag_names);
    each.take("nan", tensor.nan);
    each.take("inf", tensor.inf);
    each.take("minus_inf", tensor.minus_inf);
    tags.tensors.push_back(std::move(tensor));
  }
  if (const auto arguments = field.find("arguments")) {
    for (const auto& [name, value] : arguments->entries()) tags.arguments.push_back({name, value.word()});
  }
  return tags;
}

Skip read_skip(const std::optional<Field>& kind) {
  return kind ? kind->named<Skip>("kind of skip", skip_names) : Skip::other;
}

ErrorMap read_map(const Field& field) {
  ErrorMap map{.sizes = field.at("sizes").as<std::vector<int64_t>>(),
               .rows = field.at("rows").as<std::vector<std::string>>(),
               .histogram = field.at("histogram").as<std::vector<int64_t>>()};
  const auto fits = [&](const std::string& row) {
    return !row.empty() && row.size() == map.rows[0].size() && row.size() <= ErrorMap::most_columns &&
           row.find_first_not_of("0123456789") == std::string::npos;
  };
  if (map.rows.empty() || map.rows.size() > ErrorMap::most_rows || !std::ranges::all_of(map.rows, fits))
    field.at("rows").fail("expected up to 16 rows of one length, of up to 64 digits");
  if (map.histogram.size() != ErrorMap::bins || std::ranges::min(map.histogram) < 0)
    field.at("histogram").fail("expected 20 counts");
  return map;
}

Allowance read_allowance(const Field& field) {
  std::vector<std::string_view> names;
  for (const AllowanceInfo& each : all_allowances()) names.push_back(each.name);
  return field.named<Allowance>("setting", names);
}

Failure read_failure(const Field& field) {
  Failure failure{.check = field.at("check").named<Check>("check", check_names),
                  .message = field.at("message").word()};
  field.take("error", failure.error);
  field.take("expected", failure.excuse);
  field.take("incoming_layout", failure.incoming_layout);
  if (const auto setting = field.find("allowed_by")) failure.allowed_by = read_allowance(*setting);
  if (const auto witness = field.find("witness")) {
    failure.witness = {.output = witness->at("output").integer(),
                       .argument = witness->at("argument").word(),
                       .index = witness->at("index").as<std::vector<int64_t>>(),
                       .want = witness->at("want").word(),
                       .tolerance = witness->at("tolerance").number()};
  }
  if (const auto map = field.find("map")) failure.map = read_map(*map);
  return failure;
}

Findings read_findings(const Field& row) {
  Findings findings;
  for (const Field& failure : optional_items(row, "failures"))
    findings.failures.push_back(read_failure(failure));
  for (const Field& check : optional_items(row, "passed"))
    findings.pass(check.named<Check>("check", check_names));
  if (const auto skipped = row.find("skipped")) {
    const auto kinds = row.find("skip_kinds");
    for (const auto& [name, reason] : skipped->entries()) {
      const auto* check = std::ranges::find(check_names, name);
      if (check == check_names.end())
        skipped->fail(unknown_name("check", name, {check_names.begin(), check_names.end()}));
      findings.skips.push_back({static_cast<Check>(check - check_names.begin()), reason.word(),
                                read_skip(kinds ? kinds->find(name) : std::nullopt)});
    }
  }
  row.take("allowances", findings.allowances);
  for (const Field& each : optional_items(row, "imprecise"))
    findings.note({read_allowance(each.at("setting")), each.at("instruction").word(), each.at("at").word()});
  for (const Field& layout : optional_items(row, "layouts")) {
    findings.layouts.push_back({.source = layout.at("source").word(),
                                .output = layout.at("output").integer(),
                                .dtype = layout.at("dtype").word(),
                                .sizes = layout.at("sizes").word(),
                                .strides = layout.at("strides").word()});
  }
  return findings;
}

}  // namespace

std::string write_result(const Result& result) {
  std::string row = "{";
  row.reserve(400);
  add_words(row, "op", result.op);
  add_words(row, "backend", result.backend);
  add_words(row, "dtype", result.dtype);
  add_words(row, "sample", result.sample);
  add_words(row, "status", name(result.status));
  add_findings(row, result.findings);
  if (result.tags) add_tags(row, *result.tags);
  if (!result.unchecked.empty() && result.skip != Skip::other) add_words(row, "skip_kind", name(result.skip));
  if (result.eager_only) row += R"(,"eager_only":true)";
  if (!result.ran) row += R"(,"ran":false)";
  if (result.flaky) row += R"(,"flaky":true)";
  for (const auto& [key, words] : {std::pair{"unchecked", &result.unchecked},
                                   {"message", &result.note},
                                   {"reference", &result.reference},
                                   {"refusal", &result.refusal},
                                   {"required", &result.required},
                                   {"replay", &result.replay}}) {
    if (!words->empty()) add_words(row, key, *words);
  }
  if (result.rmse) row += text(R"(,"rmse":{})", finite(*result.rmse));
  if (result.noise) row += text(R"(,"noise":{})", finite(std::round(*result.noise * 100) / 100));
  row += text(R"(,"seconds":{})", finite(std::round(result.seconds * 1e6) / 1e6));
  if (result.place != 0) row += text(R"(,"place":{})", result.place);
  if (!result.case_json.empty()) row += R"(,"case":)" + result.case_json;
  if (!result.sequel.empty()) row += R"(,"sequel":[)" + join(result.sequel, ",") + "]";
  return row += '}';
}

Result read_result(const Field& row) {
  Result result{.op = row.at("op").word(),
                .backend = row.at("backend").word(),
                .dtype = row.at("dtype").word(),
                .sample = row.at("sample").word(),
                .findings = read_findings(row),
                .status = row.at("status").named<Status>("status", status_names)};
  row.take("unchecked", result.unchecked);
  // The first release wrote no "skip_kind", and marked a refusal only by this prefix.
  const std::optional<Field> kind = row.find("skip_kind");
  result.skip = !kind && result.unchecked.starts_with("refused: ") ? Skip::refused : read_skip(kind);
  if (const auto tags = row.find("tags")) result.tags = read_tags(*tags);
  if (const auto call = row.find("case")) result.case_json = dump(call->json());
  row.take("rmse", result.rmse);
  row.take("noise", result.noise);
  row.take("required", result.required);
  row.take("eager_only", result.eager_only);
  row.take("ran", result.ran);
  row.take("reference", result.reference);
  row.take("refusal", result.refusal);
  row.take("seconds", result.seconds);
  row.take("replay", result.replay);
  row.take("flaky", result.flaky);
  row.take("place", result.place);
  row.take("message", result.note);
  for (const Field& later : optional_items(row, "sequel")) result.sequel.push_back(dump(later.json()));
  return result;
}

Result parse_result(std::string_view row) {
  const std::string origin = "a result";
  return read_result(Field(JsonReader(row, origin, RepeatedKeys::keep_last).value(), origin));
}

}  // namespace crossref::inline reports
