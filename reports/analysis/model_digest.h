// Groups and describes what was found in a model, for the report formats that people read.
#pragma once

#include <string>
#include <vector>

#include "reports/analysis/folding.h"
#include "reports/results/report.h"

namespace crossref::inline reports {

/// How many modules of a ranking are shown, unless all are asked for.
inline constexpr std::size_t top_of_ranking = 10;

/// What a report calls the two runs and their parts.
struct ModelTerms {
  std::string_view candidate;
  std::string_view baseline;
  std::string_view node;
  std::string_view op;
};

ModelTerms terms_of(const ModelReport& model);

/// Three digits, or "-" for NaN.
std::string short_number(double number);

/// A node's name, or a module's path. The model's own path is empty, so it gets words instead.
std::string shown_name(const std::string& name);

/// The nodes of the one step that stands for all.
std::vector<const NodeError*> shown_nodes(const ModelReport& model);

/// Whether the row is the culprit's. A module that is called several times may fail in only some of them.
bool is_row_of(const ModelReport& model, const NodeError& node, const Culprit& culprit);

/// Culprits with the same fault in different layers share a fold.
std::vector<Fold> fold_culprits(const ModelReport& model);
/// One line that says what and where it is.
std::string culprit_headline(const ModelReport& model, const Culprit& culprit);
std::string culprit_headline(const ModelReport& model, const Fold& fold);
/// For example, "call 5 of the module, in step 5; it fails in steps 5-19".
std::string describe_occasion(const ModelReport& model, const Culprit& culprit);
/// Whether the model passes without its culprits, as a sentence. Empty if it has none.
std::string describe_confirmation(const ModelReport& model);

/// The failures of the whole model. Outputs that fail the same check share a group.
std::vector<std::vector<const Result*>> group_model_failures(const Report& report);

/// A line for each fold of the weights that differ, or with `each` for each weight. The worst comes first.
std::vector<std::string> describe_weights(const ModelReport& model, bool each);
/// Likewise for what could not be paired.
std::vector<std::string> describe_unpaired(const ModelReport& model, bool each);
/// A line for each reason for which outputs were skipped, or else nodes.
std::vector<std::string> describe_model_skips(const Report& report, bool of_outputs);
/// A sentence, if only some layers were searched.
std::string describe_layers(const ModelReport& model);

/// The verdict in one line, which starts with PASS, FAIL, UNCHECKED or NO CULPRIT.
std::string describe_model_verdict(const Report& report);

}  // namespace crossref::inline reports
