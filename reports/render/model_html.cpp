#include "reports/render/model_html.h"

#include <algorithm>

#include "base/text.h"
#include "reports/analysis/model_digest.h"
#include "reports/analysis/phrases.h"
#include "reports/render/figures.h"
#include "reports/render/markup.h"

namespace crossref::inline reports {
namespace {

// Beyond these limits, the page would be slow to open. The JSON report has everything.
constexpr std::size_t most_table_rows = 3000;
constexpr std::size_t most_culprit_entries = 100;
constexpr std::size_t open_table_rows = 5;

std::string element(std::string_view tag, std::string_view words, std::string_view attributes = "") {
  return text("<{0}{2}>{1}</{0}>", tag, xml_text(words), attributes);
}

std::string number_cell(double number, bool differs = false) {
  return element("td", short_number(number), differs ? R"( class="number differs")" : R"( class="number")");
}

std::string name_cell(const std::string& name) { return text("<td>{}</td>", element("code", name)); }

std::string left_to_json(std::size_t count) {
  return text("<p>And {} more, which the JSON report has.</p>", counted(static_cast<int64_t>(count), ""));
}

/// Each row is the HTML of its cells.
std::string table_of(const std::vector<std::string_view>& heads, const std::vector<std::string>& rows,
                     std::size_t most = most_table_rows) {
  std::string html = R"(<div class="scroll" tabindex="0"><table class="rows"><tr>)";
  for (const std::string_view head : heads) html += element("th", head, R"( scope="col")");
  for (std::size_t i = 0; i < std::min(rows.size(), most); ++i) html += "</tr>\n<tr>" + rows[i];
  return html + "</tr></table></div>";
}

/// A table that is closed at first.
std::string closed_table(const std::string& title, const std::vector<std::string_view>& heads,
                         const std::vector<std::string>& rows) {
  return text("<details>{}{}{}</details>", element("summary", title), table_of(heads, rows),
              rows.size() > most_table_rows ? left_to_json(rows.size() - most_table_rows) : "");
}

/// The first rows, and then all of them in a closed table.
std::string long_table(const std::vector<std::string_view>& heads, const std::vector<std::string>& rows,
                       std::size_t open_rows, std::string_view noun) {
  return table_of(heads, rows, open_rows) +
         (rows.size() > open_rows ? closed_table("All " + counted(std::ssize(rows), noun), heads, rows) : "");
}

std::string list_of(const std::vector<std::string>& lines) {
  std::string html = "<ul>";
  for (std::size_t i = 0; i < std::min(lines.size(), most_culprit_entries); ++i)
    html += element("li", lines[i]);
  return html + "</ul>" +
         (lines.size() > most_culprit_entries ? left_to_json(lines.size() - most_culprit_entries) : "");
}

std::string section_of(std::string_view id, std::string_view title, const std::string& html) {
  return html.empty() ? "" : text("<section id=\"{}\"><h2>{}</h2>{}</section>\n", id, title, html);
}

std::string fact(std::string_view key, const std::string& words) {
  return words.empty() ? "" : element("dt", key) + element("dd", words);
}

std::string overview(const Report& report) {
  const ModelReport& model = *report.model;
  const ModelTerms terms = terms_of(model);
  std::string html =
      text(R"(<p><b>{}</b></p><dl class="facts">{}{}{}{}</dl>)", xml_text(describe_model_verdict(report)),
           fact("model", model.path), fact(terms.baseline, model.baseline),
           fact(terms.candidate, model.candidate), fact("stage", model.stage));
  std::vector<std::string> notices = describe_model_skips(report, /*of_outputs=*/true);
  for (std::string& notice : notices) notice.insert(0, "Not checked: ");
  if (!model.layers.empty()) notices.push_back(describe_layers(model));
  for (const std::string& notice : notices) html += element("p", notice, R"( class="notice")");
  for (const std::string& note : model.notes) html += element("p", note);
  return html;
}

std::string culprit_entry(const ModelReport& model, const Fold& fold, bool is_open) {
  const Culprit& first = model.culprits[fold.members[0]];
  std::vector<std::string> members;
  members.reserve(fold.members.size());
  for (const std::size_t member : fold.members)
    members.push_back(culprit_headline(model, model.culprits[member]));
  return text(R"(<details class="cause"{}><summary><span class="badge fail">culprit</span> {}</summary>)"
              R"(<dl class="facts">{}{}{}{}{}{}</dl><pre><b>{}:</b> {}</pre>{}{}</details>)"
              "\n",
              is_open ? " open" : "", element("b", culprit_headline(model, fold)),
              fact("first", members.size() > 1 ? first.node : ""), fact("region", join(first.region, ", ")),
              fact("when", describe_occasion(model, first)),
              model.compared ? fact("op", first.op) : fact("class", first.module_class),
              fact("source", first.source), fact("inputs", first.case_file), xml_text(first.check),
              xml_text(first.message), html_command("Replay", first.replay),
              members.size() > 1 ? text("<details><summary>All {}</summary>{}</details>", members.size(),
                                        element("pre", join(members, "\n")))
                                 : "");
}

std::string culprit_entries(const ModelReport& model) {
  if (model.culprits.empty()) return "";
  std::string html;
  if (model.ranked) {
    std::vector<std::string> rows;
    rows.reserve(model.culprits.size());
    for (const Culprit& culprit : model.culprits) {
      rows.push_back(text("<td>{}</td>", rows.size() + 1) + number_cell(culprit.error) +
                     name_cell(shown_name(culprit.module)) + element("td", culprit.module_class));
    }
    html = "<p>The modules are ranked by the relative error that each adds on correct inputs.</p>" +
           long_table({"rank", "adds", "module", "class"}, rows, top_of_ranking, "module");
  } else {
    const std::vector<Fold> folds = fold_culprits(model);
    for (std::size_t i = 0; i < std::min(folds.size(), most_culprit_entries); ++i)
      html += culprit_entry(model, folds[i], i == 0);
    if (folds.size() > most_culprit_entries) html += left_to_json(folds.size() - most_culprit_entries);
  }
  return html + element("p", describe_confirmation(model));
}

std::string errors_by_depth(const ModelReport& model) {
  const ModelTerms terms = terms_of(model);
  std::vector<std::string> rows;
  for (const NodeError* node : shown_nodes(model)) {
    rows.push_back(name_cell(shown_name(node->node)) + element("td", node->op) +
                   number_cell(node->candidate) + number_cell(node->baseline) +
                   element("td", node->status, node->status == "fail" ? R"( class="differs")" : "") +
                   (model.compared ? "" : name_cell(node->module)));
  }
  if (rows.empty()) return "";
  std::vector<std::string_view> heads = {terms.node, terms.op, terms.candidate, terms.baseline,
                                         "on correct inputs"};
  if (!model.compared) heads.emplace_back("module");
  return depth_figure(model) + closed_table(text("The error after each {}", terms.node), heads, rows);
}

std::string output_errors(const Report& report) {
  const ModelReport& model = *report.model;
  std::string html;
  for (const std::vector<const Result*>& group : group_model_failures(report)) {
    for (const Failure& failure : group[0]->findings.failures) {
      html += text("<pre><b>{}{}:</b> {}: {}</pre>", xml_text(group[0]->sample),
                   group.size() > 1 ? ", and " + counted(std::ssize(group) - 1, "more output") : "",
                   name(failure.check), xml_text(failure.message));
    }
  }
  std::vector<std::string> rows;
  rows.reserve(model.outputs.size());
  for (const OutputError& output : model.outputs) {
    rows.push_back(name_cell(output.name) + number_cell(output.candidate, output.candidate > output.limit) +
                   number_cell(output.baseline) + number_cell(output.limit));
  }
  if (rows.empty()) return html;
  const ModelTerms terms = terms_of(model);
  return html + long_table({"RMSE against float64", terms.candidate, terms.baseline, "limit"}, rows,
                           open_table_rows, "output");
}

std::string differing_weights(const ModelReport& model) {
  if (model.weights.empty()) return "";
  const std::vector<std::string> folded = describe_weights(model, /*each=*/false);
  if (folded.size() == model.weights.size()) return list_of(folded);
  std::vector<std::string> rows;
  rows.reserve(model.weights.size());
  for (const WeightDifference& weight : model.weights)
    rows.push_back(name_cell(weight.name) + number_cell(weight.error) + element("td", weight.message));
  return list_of(folded) +
         closed_table("All " + counted(std::ssize(rows), "weight"), {"weight", "error", "difference"}, rows);
}

std::string unpaired_names(const ModelReport& model) {
  if (model.unpaired.empty()) return "";
  const std::vector<std::string> folded = describe_unpaired(model, /*each=*/false);
  if (folded.size() == model.unpaired.size()) return list_of(folded);
  std::vector<std::string> rows;
  rows.reserve(model.unpaired.size());
  for (const Unpaired& part : model.unpaired)
    rows.push_back(name_cell(shown_name(part.name)) + element("td", part.side) + element("td", part.kind) +
                   element("td", part.reason));
  return list_of(folded) +
         closed_table("All " + counted(std::ssize(rows), "name"), {"name", "model", "kind", "reason"}, rows);
}

}  // namespace

std::string model_sections(const Report& report) {
  const ModelReport& model = *report.model;
  return section_of("model", "The model", overview(report)) +
         section_of("culprits", model.ranked ? "Ranking" : "Culprits", culprit_entries(model)) +
         section_of("depth", "Error against depth", errors_by_depth(model)) +
         section_of("steps", "Error against the step", step_figure(model)) +
         section_of("outputs", "Outputs", output_errors(report)) +
         section_of("weights", "Weights that differ", differing_weights(model)) +
         section_of("unpaired", "Not paired", unpaired_names(model));
}

}  // namespace crossref::inline reports
