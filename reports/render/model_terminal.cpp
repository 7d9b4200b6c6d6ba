// The terminal's report on a model. Unless it is verbose, its length does not grow with the model.
#include <algorithm>

#include "base/text.h"
#include "reports/analysis/conclusion.h"
#include "reports/analysis/digest.h"
#include "reports/analysis/model_digest.h"
#include "reports/render/render.h"
#include "reports/render/terminal_text.h"

namespace crossref::inline reports {
namespace {

using Lines = std::vector<std::string>;

/// A clean model gets 15 lines, of which 8 are the same for every model. Outputs and remarks share the rest.
constexpr std::size_t free_lines = 7;
constexpr std::size_t most_outputs = 3;
constexpr std::size_t most_remarks_of_a_kind = 3;
constexpr std::size_t most_failures = 3;
constexpr std::size_t culprits_in_full = 3;
constexpr std::size_t most_culprits = 8;
constexpr std::size_t most_weights = 5;
constexpr std::size_t most_of_region = 12;
constexpr std::ptrdiff_t rows_before = 3;
constexpr std::ptrdiff_t rows_after = 2;

/// `alignment` has '<' or '>' for each column.
std::string in_columns(const std::vector<Lines>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const Lines& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string lines;
  for (const Lines& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += (alignment[i] == '<' ? row[i] + padding : padding + row[i]) + "  ";
    }
    lines += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return lines;
}

class ModelTerminal {
 public:
  ModelTerminal(const Report& report, const TerminalStyle& style)
      : report_(report),
        model_(*report.model),
        terms_(terms_of(model_)),
        verbose_(style.verbose),
        flag_(style.reader == Reader::python ? R"(args="--verbose")" : "--verbose"),
        is_brief_(!verbose_ && exit_status(report) != 1 && model_.culprits.empty()) {}

  [[nodiscard]] std::string all() const {
    Lines notes = remarks();
    std::size_t outputs = most_outputs;
    if (is_brief_) {
      notes = first_of(std::move(notes), free_lines - 1);
      outputs = std::min(outputs, free_lines - notes.size());
    }
    Lines parts = {head(), output_table(outputs)};
    if (!is_brief_) {
      parts.insert(parts.end(), {failures(), weights(), node_table(), broken_promise(), stage(), ranking(),
                                 culprits(), as_line(describe_confirmation(model_))});
    }
    parts.insert(parts.end(), {as_line(join(notes, "\n")), as_line(describe_model_verdict(report_))});
    std::erase(parts, "");
    return join(parts, "\n");
  }

 private:
  static std::string as_line(const std::string& words) { return words.empty() ? "" : words + '\n'; }

  [[nodiscard]] std::size_t shown(std::size_t all, std::size_t most) const {
    return verbose_ ? all : std::min(all, most);
  }

  [[nodiscard]] std::string and_more(std::size_t count, std::string_view what) const {
    return text("and {}, which {} prints", counted(static_cast<int64_t>(count), text("more {}", what)),
                flag_);
  }

  /// At most `most` lines, of which the last says how many are left out.
  [[nodiscard]] Lines first_of(Lines lines, std::size_t most) const {
    const std::size_t count = lines.size();
    if (shown(count, most) == count) return lines;
    lines.resize(most);
    lines.back() += text(" ({})", and_more(count - most, "line"));
    return lines;
  }

  [[nodiscard]] std::string head() const {
    const Lines candidate = {std::string(terms_.candidate), model_.candidate};
    const Lines baseline = {std::string(terms_.baseline), model_.baseline};
    return in_columns({{"model", model_.path},
                       model_.compared ? baseline : candidate,
                       model_.compared ? candidate : baseline},
                      "<<");
  }

  [[nodiscard]] std::string output_table(std::size_t most) const {
    const std::vector<OutputError>& outputs = model_.outputs;
    if (outputs.empty()) return "";
    const std::size_t count = shown(outputs.size(), most);
    std::vector<Lines> rows = {{count == outputs.size() ? "RMSE against float64"
                                                        : text("RMSE against float64, worst {} of {} outputs",
                                                               count, outputs.size()),
                                std::string(terms_.candidate), std::string(terms_.baseline), "limit"}};
    for (std::size_t i = 0; i < count; ++i) {
      rows.push_back({outputs[i].name, short_number(outputs[i].candidate), short_number(outputs[i].baseline),
                      short_number(outputs[i].limit)});
    }
    return in_columns(rows, "<>>>");
  }

  [[nodiscard]] std::string failures() const {
    const std::vector<std::vector<const Result*>> groups = group_model_failures(report_);
    std::string lines;
    const std::size_t count = shown(groups.size(), most_failures);
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t in_full = shown(groups[i].size(), 1);
      const auto others = static_cast<int64_t>(groups[i].size() - in_full);
      for (std::size_t k = 0; k < in_full; ++k) {
        lines += text("FAIL  {}{}\n{}", groups[i][k]->sample,
                      others > 0 ? ", and " + counted(others, "more output") : "",
                      describe_failures(*groups[i][k]));
      }
    }
    return count < groups.size() ? lines + as_line(and_more(groups.size() - count, "failure")) : lines;
  }

  [[nodiscard]] std::string count_of_weights() const {
    return counted(std::ssize(model_.weights), "weight differs", "weights differ") + " from the old model's";
  }

  [[nodiscard]] std::string weights() const {
    if (model_.weights.empty()) return "";
    Lines lines = describe_weights(model_, verbose_);
    if (const std::size_t all = lines.size(); shown(all, most_weights) < all) {
      lines.resize(most_weights);
      lines.push_back(and_more(all - most_weights, "name"));
    }
    return text("WEIGHTS  {}\n  {}\n", count_of_weights(), join(lines, "\n  "));
  }

  /// The rows around the first culprit, or else around the node at which the error leaves the baseline's.
  [[nodiscard]] std::vector<const NodeError*> rows_of_interest() const {
    std::vector<const NodeError*> nodes = shown_nodes(model_);
    if (verbose_) return nodes;
    if (model_.ranked) return {};
    const auto is_centre = [&](const NodeError* node) {
      return model_.culprits.empty() ? node->status == "fail" || node->candidate > 10 * node->baseline
                                     : is_row_of(model_, *node, model_.culprits[0]);
    };
    // A view has no error of its own.
    std::erase_if(nodes, [&](const NodeError* node) {
      return std::isnan(node->baseline) && node->status != "fail" && !is_centre(node);
    });
    const auto centre = std::ranges::find_if(nodes, is_centre);
    if (centre == nodes.end()) return {};
    return {centre - std::min(rows_before, centre - nodes.begin()),
            centre + std::min(rows_after + 1, nodes.end() - centre)};
  }

  [[nodiscard]] std::string node_table() const {
    const std::vector<const NodeError*> nodes = rows_of_interest();
    if (nodes.empty()) return "";
    const auto unless_compared = [&](const std::string& cell) { return model_.compared ? "" : cell; };
    std::vector<Lines> rows = {{std::string(terms_.node), std::string(terms_.op),
                                std::string(terms_.candidate), std::string(terms_.baseline),
                                unless_compared("growth"), "alone", unless_compared("module")}};
    for (const NodeError* node : nodes) {
      rows.push_back({shown_name(node->node), node->op, short_number(node->candidate),
                      short_number(node->baseline), node->growth >= 2 ? short_number(node->growth) + "x" : "",
                      node->status == "fail" ? "FAIL" : node->status, unless_compared(node->module)});
    }
    const bool has_steps = nodes[0]->step > 0 || !model_.steps.empty();
    return text(
        "Relative error against float64 after each {}{}{} (\"alone\" is its verdict on correct inputs)\n{}",
        terms_.node,
        verbose_                  ? ""
        : model_.culprits.empty() ? ", where it first grows"
                                  : " near the culprit",
        has_steps ? text(", in step {}", nodes[0]->step) : "", in_columns(rows, "<<>>><<"));
  }

  [[nodiscard]] std::string details(const Culprit& culprit) const {
    std::string lines;
    const auto add = [&](std::string_view key, const std::string& words) {
      if (!words.empty()) lines += text("  {}: {}\n", key, indented(words, "    "));
    };
    const auto count = static_cast<std::ptrdiff_t>(shown(culprit.region.size(), most_of_region));
    add("region", join({culprit.region.begin(), culprit.region.begin() + count}, ", ") +
                      (count < std::ssize(culprit.region) ? ", ..., " + culprit.region.back() : ""));
    add("when", describe_occasion(model_, culprit));
    add(model_.compared ? "op" : "class", model_.compared ? culprit.op : culprit.module_class);
    add("source", culprit.source);
    add(culprit.check, culprit.message);
    if (!culprit.case_file.empty() && culprit.replay.find(culprit.case_file) == std::string::npos)
      add("inputs", culprit.case_file);
    add("replay", culprit.replay);
    return lines;
  }

  [[nodiscard]] std::string broken_promise() const {
    std::string lines;
    for (const Culprit& node : model_.broken_promise) {
      if (std::ranges::count(model_.culprits, node.node, &Culprit::node) > 0) continue;
      lines += "The first node whose output is not as recorded: " + culprit_headline(model_, node) +
               (is_brief_ ? ": " + first_line(node.message) : "\n" + details(node));
    }
    return lines;
  }

  [[nodiscard]] std::string stage() const {
    if (model_.stage.empty()) return "";
    Lines needs;
    needs.reserve(model_.only_with.size());
    for (const std::string& need : model_.only_with)
      needs.emplace_back(need == "backward" ? "in the backward pass" : "with dynamic shapes");
    return text("STAGE  {}{}{}\n", model_.stage, needs.empty() ? "" : ", only ", join(needs, " and "));
  }

  [[nodiscard]] std::string ranking() const {
    const std::vector<Culprit>& all = model_.culprits;
    if (!model_.ranked || all.empty()) return "";
    const std::size_t count = shown(all.size(), top_of_ranking);
    std::vector<Lines> rows = {{"rank", "adds", "module", "class"}};
    for (std::size_t i = 0; i < count; ++i)
      rows.push_back({std::to_string(i + 1), short_number(all[i].error), shown_name(all[i].module),
                      all[i].module_class});
    return text("RANKING  {}, by the relative error that each adds on correct inputs\n{}{}",
                counted(std::ssize(all), "module"), in_columns(rows, ">><<"),
                count < all.size() ? as_line(and_more(all.size() - count, "module")) : "");
  }

  [[nodiscard]] std::string culprits() const {
    Lines entries;
    if (verbose_) {
      for (const Culprit& culprit : model_.culprits)
        entries.push_back(text("CULPRIT  {}\n{}", culprit_headline(model_, culprit), details(culprit)));
      return join(entries, "\n");
    }
    if (model_.ranked) return "";
    std::string rest;
    std::size_t left_out = 0;
    const std::vector<Fold> folds = fold_culprits(model_);
    for (std::size_t i = 0; i < folds.size(); ++i) {
      const Culprit& first = model_.culprits[folds[i].members[0]];
      const std::string headline = culprit_headline(model_, folds[i]);
      if (i < culprits_in_full) {
        const std::string example = folds[i].members.size() == 1
                                        ? ""
                                        : text("  first: {}, which the next lines describe\n", first.node);
        entries.push_back(text("CULPRIT  {}\n{}{}", headline, example, details(first)));
      } else if (i < most_culprits) {
        rest += text("CULPRIT  {}  ({})\n", headline, first.check);
      } else {
        left_out += folds[i].members.size();
      }
    }
    if (left_out > 0) rest += as_line(and_more(left_out, "culprit"));
    if (!rest.empty()) entries.push_back(rest);
    return join(entries, "\n");
  }

  /// One line each, the weightiest first.
  [[nodiscard]] Lines remarks() const {
    Lines lines;
    const auto add = [&](std::string_view label, Lines some) {
      for (const std::string& line : first_of(std::move(some), most_remarks_of_a_kind))
        lines.push_back(text("{}: {}", label, line));
    };
    add("Not checked", describe_model_skips(report_, /*of_outputs=*/true));
    lines.push_back(describe_layers(model_));
    if (is_brief_) {
      if (!model_.weights.empty())
        lines.push_back(text("{}: {}", count_of_weights(), describe_weights(model_, /*each=*/false)[0]));
      lines.push_back(broken_promise());
    }
    lines.insert(lines.end(), model_.notes.begin(), model_.notes.end());
    add("Not paired", describe_unpaired(model_, verbose_));
    add("Not checked alone", describe_model_skips(report_, /*of_outputs=*/false));
    std::erase(lines, "");
    if (is_brief_) {
      for (std::string& line : lines) std::ranges::replace(line, '\n', ' ');
    }
    return lines;
  }

  const Report& report_;
  const ModelReport& model_;
  ModelTerms terms_;
  bool verbose_;
  std::string_view flag_;
  bool is_brief_;  ///< Nothing is wrong, so the report keeps to 15 lines.
};

}  // namespace

void write_model_terminal(const Report& report, const TerminalStyle& style, std::ostream& out) {
  out << printable(ModelTerminal(report, style).all());
}

}  // namespace crossref::inline reports
