#include <algorithm>

#include "base/text.h"
#include "reports/analysis/conclusion.h"
#include "reports/analysis/digest.h"
#include "reports/render/render.h"
#include "reports/render/terminal_text.h"

namespace crossref::inline reports {
namespace {

constexpr std::size_t culprits_in_full = 3;

std::string short_number(double number) { return std::isnan(number) ? "-" : text("{:.3g}", number); }

std::string node_table(const ModelReport& model, bool verbose) {
  const int step = shown_step(model);
  std::size_t node_width = 4;
  std::size_t op_width = 2;
  for (const NodeError& node : model.nodes) {
    node_width = std::max(node_width, node.node.size());
    op_width = std::max(op_width, node.op.size());
  }
  std::string lines = text("\nError against float64, relative to each node's result{}\n",
                           step > 0 ? text(", in step {}", step) : "");
  const auto row = [&](auto node, auto op, auto... rest) {
    lines += text("{:{}}  {:{}}  {:>9} {:>9} {:>8}  {:5}  {}\n", node, node_width, op, op_width, rest...);
  };
  row("node", "op", "candidate", "baseline", "growth", "alone", "module");
  for (const NodeError& node : model.nodes) {
    const bool is_view = std::isnan(node.baseline) && node.status != "fail";
    if (node.step != step || (is_view && !verbose)) continue;
    row(node.node, node.op, short_number(node.candidate), short_number(node.baseline),
        node.growth >= 2 ? short_number(node.growth) + "x" : "", node.status == "fail" ? "FAIL" : node.status,
        node.module);
  }
  return lines;
}

std::string headline(const Culprit& culprit) {
  return text("{}  {}{}{}", culprit.node, culprit.op,
              culprit.replacement.empty() ? "" : " as " + culprit.replacement,
              culprit.module.empty() ? "" : "  in " + culprit.module);
}

std::string details(const Culprit& culprit) {
  std::string lines;
  if (!culprit.region.empty()) lines += text("  region: {}\n", join(culprit.region, ", "));
  if (!culprit.steps.empty())
    lines += text("  steps: {}\n", bracketed({culprit.steps.begin(), culprit.steps.end()}));
  if (!culprit.source.empty()) lines += text("  source: {}\n", culprit.source);
  lines += text("  {}: {}\n", culprit.check, indented(culprit.message, "    "));
  if (!culprit.replay.empty()) lines += text("  replay: {}\n", culprit.replay);
  return lines;
}

std::string stage_line(const ModelReport& model) {
  if (model.stage.empty()) return "";
  std::vector<std::string> needs;
  needs.reserve(model.only_with.size());
  for (const std::string& need : model.only_with)
    needs.emplace_back(need == "backward" ? "in the backward pass" : "with dynamic shapes");
  return text("\nSTAGE  {}{}{}\n", model.stage, needs.empty() ? "" : ", only ", join(needs, " and "));
}

std::string culprit_list(const ModelReport& model, bool verbose) {
  std::string lines;
  for (std::size_t i = 0; i < model.culprits.size(); ++i) {
    const Culprit& culprit = model.culprits[i];
    if (i <= culprits_in_full || verbose) lines += '\n';
    lines += i < culprits_in_full || verbose ? text("CULPRIT  {}\n{}", headline(culprit), details(culprit))
                                             : text("CULPRIT  {}  ({})\n", headline(culprit), culprit.check);
  }
  if (model.culprits.empty()) return lines;
  const std::string_view them = model.culprits.size() == 1 ? "this" : "these";
  return lines + (model.culprits[0].confirmed
                      ? text("\nConfirmed: correcting {} alone makes the model pass.\n", them)
                      : text("\nNot confirmed: correcting {} did not make the model pass.\n", them));
}

}  // namespace

void write_model_terminal(const Report& report, const TerminalStyle& style, std::ostream& out) {
  const ModelReport& model = *report.model;
  std::string lines =
      text("model      {}\ncandidate  {}\nbaseline   {}\n", model.path, model.candidate, model.baseline);
  if (model.bisected) lines += node_table(model, style.verbose);

  std::size_t width = 20;
  for (const OutputError& output : model.outputs) width = std::max(width, output.name.size());
  lines +=
      text("\n{:{}}  {:>9} {:>9} {:>9}\n", "RMSE against float64", width, "candidate", "baseline", "limit");
  for (const OutputError& output : model.outputs)
    lines += text("{:{}}  {:>9} {:>9} {:>9}\n", output.name, width, short_number(output.candidate),
                  short_number(output.baseline), short_number(output.limit));

  Counts nodes;
  std::map<std::string, int64_t> skipped;
  for (const Result& result : report.results) {
    if (result.op != whole_model) nodes.add(result.status);
    if (result.status == Status::skip) ++skipped[text("{}: {}", result.op, result.note)];
    if (result.op == whole_model && result.status == Status::fail)
      lines += text("\nFAIL  {}\n{}", result.sample, describe_failures(result));
  }
  for (const Culprit& node : model.broken_promise) {
    if (std::ranges::count(model.culprits, node.node, &Culprit::node) == 0)
      lines +=
          text("\nThe first node whose output is not as recorded: {}\n{}", headline(node), details(node));
  }
  lines += stage_line(model) + culprit_list(model, style.verbose);
  if (!skipped.empty()) lines += "\nNot checked\n";
  for (const auto& [reason, times] : skipped) lines += text("{:>7}  {}\n", times, first_line(reason));
  for (const std::string& note : model.notes) lines += text("\n{}\n", note);

  const int status = exit_status(report);
  const bool judged = model_was_judged(report);
  lines += text("\n{}: the model {}",
                status == 1   ? "FAIL"
                : status == 2 ? "UNCHECKED"
                : judged      ? "PASS"
                              : "NO CULPRIT",
                !model.passed ? "fails"
                : judged      ? "passes as a whole"
                              : "cannot be judged as a whole");
  if (model.bisected) {
    lines += text("; of its nodes alone, {} pass, {} fail, {} xfail, {} skip; {} runs", nodes[Status::pass],
                  nodes[Status::fail], nodes[Status::xfail], nodes[Status::skip], model.runs);
  }
  out << printable(lines) << '\n';
}

}  // namespace crossref::inline reports
