// One row of the JSON report's `results`.
#include <cmath>
#include <limits>

#include "reports/render/render.h"
#include "reports/results/json_rows.h"

namespace crossref::inline reports {
namespace {

/// JSON has no infinity.
double finite(double number) { return std::isfinite(number) ? number : std::numeric_limits<double>::max(); }

/// A run has a million rows, and the library takes ten times as long over a plain one.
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

void add_findings(std::string& row, const Findings& findings) {
  row += R"(,"failures":[)";
  for (const Failure& failure : findings.failures)
    row.append(row.back() == '[' ? "" : ",").append(dump(failure_json(failure)));
  row += R"(],"passed":[)";
  for (std::size_t check = 0; check < check_names.size(); ++check) {
    if (findings.passes[check]) add_quoted(row.append(row.back() == '[' ? "" : ","), check_names[check]);
  }
  row += ']';
  if (!findings.skips.empty()) {
    row += R"(,"skipped":{)";
    for (const SkippedCheck& skip : findings.skips) add_words(row, name(skip.check), skip.reason);
    row += '}';
  }
  const auto has_kind = [](const SkippedCheck& skip) { return skip.kind != Skip::other; };
  if (std::ranges::any_of(findings.skips, has_kind)) {
    row += R"(,"skip_kinds":{)";
    for (const SkippedCheck& skip : findings.skips) add_words(row, name(skip.check), name(skip.kind));
    row += '}';
  }
  if (findings.layouts.empty()) return;
  Json layouts = Json::array();
  for (const StatedLayout& layout : findings.layouts) layouts.push_back(layout_json(layout));
  row += R"(,"layouts":)" + dump(layouts);
}

/// A tensor's usual tags are left out.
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

Tags parse_tags(const Json& json) {
  Tags tags{.axis = from_name<Axis>("axis", axis_names, member<std::string>(json, "axis")),
            .size = from_name<SizeTag>("size", size_tag_names, member<std::string>(json, "size"))};
  for (const Json& each : list_member(json, "tensors")) {
    TensorTags tensor{.name = member<std::string>(each, "name"), .sizes = member<Shape>(each, "sizes")};
    if (const auto layout = optional_member<std::string>(each, "layout"))
      tensor.layout = from_name<LayoutTag>("layout", layout_tag_names, *layout);
    if (const auto values = optional_member<std::string>(each, "values"))
      tensor.values = from_name<ValuesTag>("values", values_tag_names, *values);
    take_member(each, "nan", tensor.nan);
    take_member(each, "inf", tensor.inf);
    take_member(each, "minus_inf", tensor.minus_inf);
    tags.tensors.push_back(std::move(tensor));
  }
  if (const auto arguments = json.find("arguments"); arguments != json.end()) {
    for (const auto& item : arguments->items())
      tags.arguments.push_back({item.key(), member<std::string>(*arguments, item.key().c_str())});
  }
  return tags;
}

Skip parse_skip(const Json& json, const char* key) {
  return from_name<Skip>("kind of skip", skip_names,
                         optional_member<std::string>(json, key).value_or("other"));
}

ErrorMap parse_map(const Json& json) {
  ErrorMap map{.sizes = member<std::vector<int64_t>>(json, "sizes"),
               .rows = member<std::vector<std::string>>(json, "rows"),
               .histogram = member<std::vector<int64_t>>(json, "histogram")};
  const auto fits = [&](const std::string& row) {
    return !row.empty() && row.size() == map.rows[0].size() && row.size() <= ErrorMap::most_columns &&
           row.find_first_not_of("0123456789") == std::string::npos;
  };
  if (map.rows.empty() || map.rows.size() > ErrorMap::most_rows || !std::ranges::all_of(map.rows, fits))
    throw InputError("map.rows: expected up to 16 rows of one length, of up to 64 digits");
  if (map.histogram.size() != ErrorMap::bins || std::ranges::min(map.histogram) < 0)
    throw InputError("map.histogram: expected 20 counts");
  return map;
}

Check parse_check(const std::string& word) { return from_name<Check>("check", check_names, word); }

Failure parse_failure(const Json& json) {
  Failure failure{.check = parse_check(member<std::string>(json, "check")),
                  .message = member<std::string>(json, "message"),
                  .error = optional_member<double>(json, "error")};
  take_member(json, "expected", failure.excuse);
  take_member(json, "incoming_layout", failure.incoming_layout);
  if (const auto witness = json.find("witness"); witness != json.end()) {
    failure.witness = {.output = member<int64_t>(*witness, "output"),
                       .argument = member<std::string>(*witness, "argument"),
                       .index = member<std::vector<int64_t>>(*witness, "index"),
                       .want = member<std::string>(*witness, "want"),
                       .tolerance = member<double>(*witness, "tolerance")};
  }
  if (const auto map = json.find("map"); map != json.end()) failure.map = parse_map(*map);
  return failure;
}

Findings parse_findings(const Json& row) {
  Findings findings;
  for (const Json& failure : list_member(row, "failures"))
    findings.failures.push_back(parse_failure(failure));
  for (const Json& check : list_member(row, "passed"))
    findings.pass(parse_check(check.is_string() ? check.get_ref<const std::string&>() : dump(check)));
  if (const auto skipped = row.find("skipped"); skipped != row.end()) {
    const auto kinds = row.find("skip_kinds");
    for (const auto& skip : skipped->items()) {
      findings.skips.push_back({parse_check(skip.key()), member<std::string>(*skipped, skip.key().c_str()),
                                kinds == row.end() ? Skip::other : parse_skip(*kinds, skip.key().c_str())});
    }
  }
  for (const Json& layout : list_member(row, "layouts")) {
    findings.layouts.push_back({.source = member<std::string>(layout, "source"),
                                .output = member<int64_t>(layout, "output"),
                                .dtype = member<std::string>(layout, "dtype"),
                                .sizes = member<std::string>(layout, "sizes"),
                                .strides = member<std::string>(layout, "strides")});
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

Result parse_result(std::string_view row) {
  const Json json = parse_object(row);
  Result result{.op = member<std::string>(json, "op"),
                .backend = member<std::string>(json, "backend"),
                .dtype = member<std::string>(json, "dtype"),
                .sample = member<std::string>(json, "sample"),
                .findings = parse_findings(json),
                .rmse = optional_member<double>(json, "rmse"),
                .noise = optional_member<double>(json, "noise"),
                .case_json = json.contains("case") ? dump(json["case"]) : "",
                .status = from_name<Status>("status", status_names, member<std::string>(json, "status"))};
  take_member(json, "unchecked", result.unchecked);
  // Rows of the first release have only the words.
  const bool was_refused = !json.contains("skip_kind") && result.unchecked.starts_with("refused: ");
  result.skip = was_refused ? Skip::refused : parse_skip(json, "skip_kind");
  if (const auto tags = json.find("tags"); tags != json.end()) result.tags = parse_tags(*tags);
  take_member(json, "required", result.required);
  take_member(json, "eager_only", result.eager_only);
  take_member(json, "ran", result.ran);
  take_member(json, "reference", result.reference);
  take_member(json, "refusal", result.refusal);
  take_member(json, "seconds", result.seconds);
  take_member(json, "replay", result.replay);
  take_member(json, "flaky", result.flaky);
  take_member(json, "place", result.place);
  take_member(json, "message", result.note);
  for (const Json& later : list_member(json, "sequel")) result.sequel.push_back(dump(later));
  return result;
}

}  // namespace crossref::inline reports
