// The HTML report. Its script only filters, so the page is complete on CI servers that block scripts.
#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "reports/analysis/causes.h"
#include "reports/analysis/conclusion.h"
#include "reports/analysis/coverage.h"
#include "reports/analysis/diagnosis.h"
#include "reports/analysis/gaps.h"
#include "reports/render/figures.h"
#include "reports/render/markup.h"
#include "reports/render/model_html.h"
#include "reports/render/render.h"
#include "reports/results/environment.h"

namespace crossref::inline reports {
namespace {

#include "html_parts.inc"

// Beyond these limits, the page would be slow to open. The JSON report has every case.
constexpr std::size_t most_groups = 600;
constexpr std::size_t most_cases = 30;

std::string badge(Status status) { return text(R"(<span class="badge {0}">{0}</span>)", name(status)); }

std::string layout_table(const std::vector<StatedLayout>& layouts) {
  if (layouts.empty()) return "";
  std::string html = text(R"(<table class="layouts"><tr><th scope="col">output {}</th>)", layouts[0].output);
  for (const StatedLayout& layout : layouts)
    html += text(R"(<th scope="col">{}</th>)", xml_text(layout.source));
  for (const auto& [title, field] : {std::pair{"dtype", &StatedLayout::dtype},
                                     {"sizes", &StatedLayout::sizes},
                                     {"strides", &StatedLayout::strides}}) {
    html += text(R"(</tr><tr><th scope="row">{}</th>)", title);
    for (const StatedLayout& layout : layouts) {
      const std::string& words = layout.*field;
      html += words.empty()
                  ? R"(<td class="faint">not stated</td>)"
                  : text("<td{}>{}</td>",
                         words.find(layouts[0].*field) == std::string::npos ? R"( class="differs")" : "",
                         xml_text(words));
    }
  }
  return html + "</tr></table>";
}

std::string case_body(const Result& result) {
  std::string html = text("<p>For example <code>{}</code> in <code>{}</code>, sample <code>{}</code></p>",
                          xml_text(result.op), xml_text(result.dtype), xml_text(result.sample));
  for (const Failure& failure : result.findings.failures)
    html += text("<pre><b>{}:</b> {}</pre>", name(failure.check), xml_text(failure.message));
  if (!result.note.empty()) html += text("<p>{}</p>", xml_text(result.note));
  html += R"(<div class="figures">)" + layout_table(result.findings.layouts);
  const auto has_map = [](const Failure& failure) { return failure.map.has_value(); };
  if (const auto mapped = std::ranges::find_if(result.findings.failures, has_map);
      mapped != result.findings.failures.end())
    html += map_figure(mapped->map.value()) + histogram_figure(mapped->map.value());
  return html + "</div>" + html_command("Replay", result.replay);
}

std::string case_list(const CaseGroup& group) {
  std::string lines;
  for (std::size_t i = 0; i < std::min(group.cases.size(), most_cases); ++i)
    lines += text("{}  {}  {}\n", group.cases[i]->op, group.cases[i]->dtype, group.cases[i]->sample);
  if (group.cases.size() > most_cases) lines += text("and {} more", group.cases.size() - most_cases);
  return text("<details><summary>Its {}</summary><pre>{}</pre></details>",
              counted(std::ssize(group.cases), "case"), xml_text(lines));
}

std::vector<Diagnosis> undiagnosed(std::vector<CaseGroup> groups) {
  std::vector<Diagnosis> all;
  all.reserve(groups.size());
  for (CaseGroup& group : groups) all.push_back({.group = std::move(group)});
  return all;
}

std::string advice(const Diagnosis& cause) {
  std::string html = cause.summary.empty() ? "" : text("<p><b>It {}.</b></p>", xml_text(cause.summary));
  for (const std::string& refusal : cause.refusals) html += text("<p>{}</p>", xml_text(refusal));
  return html;
}

class Page {
 public:
  Page(const Report& report, std::ostream& out) : report_(report), out_(out) {}

  void head(const std::string& title) {
    out_ << text(
        R"(<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">)"
        R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">)"
        R"(<link rel="icon" href="data:,"><title>crossref: {0}</title><style>{1}</style></head><body><header><p class="faint">crossref report</p><h1>{0}</h1>)",
        xml_text(title), report_css);
    // A model's verdict has its own counts, which keep its outputs apart from its nodes.
    if (!report_.model) totals();
    if (const std::string extent = describe_extent(report_); !extent.empty())
      out_ << text(R"(<p class="notice">{}</p>)", xml_text(extent));
    out_ << "</header><main>\n";
  }

  void groups(const std::vector<Diagnosis>& all, bool opens_first) {
    for (std::size_t i = 0; i < std::min(all.size(), most_groups); ++i) group(all[i], opens_first && i == 0);
    if (all.size() > most_groups)
      out_ << text("<p>And {} more, which the JSON report has.</p>", all.size() - most_groups);
  }

  void matrix() {
    std::set<std::string_view> backends;
    std::map<std::string_view, std::map<std::string_view, Counts>> rows;
    for (const OpSummary& summary : summarize(report_)) {
      backends.insert(summary.run->backend);
      rows[summary.run->op][summary.run->backend] = summary.counts;
    }
    out_
        << R"(<section id="ops"><h2>Ops</h2><form id="filters" role="search" hidden><label>Search <input type="search" id="search" placeholder="Press /"></label>)"
           R"(<label>Status <select id="status"><option value="">any</option>)";
    for (const Status status : {Status::fail, Status::xpass, Status::xfail, Status::pass, Status::skip})
      out_ << text("<option>{}</option>", name(status));
    out_ << R"(</select></label><label>Backend <select id="backend"><option value="">any</option>)";
    for (const std::string_view backend : backends) out_ << text("<option>{}</option>", xml_text(backend));
    out_
        << R"(</select></label><output id="shown"></output></form><div class="scroll" tabindex="0" role="region" aria-label="Ops by backend"><table id="matrix"><thead><tr><th scope="col">op</th>)";
    for (const std::string_view backend : backends)
      out_ << text(R"(<th scope="col">{}</th>)", xml_text(backend));
    out_ << "</tr></thead><tbody>\n";
    for (const auto& [op, cells] : rows) {
      out_ << text(R"(<tr><th scope="row">{}</th>)", xml_text(op));
      for (const std::string_view backend : backends)
        out_ << (cells.contains(backend) ? cell(op, backend, cells.at(backend)) : "<td></td>");
      out_ << "</tr>\n";
    }
    out_ << "</tbody></table></div></section>\n";
  }

  void omissions(Reader reader) {
    const std::vector<Omission> all = find_omissions(report_, reader);
    if (const std::string rounding = describe_rounding(report_, reader); !rounding.empty())
      out_ << text("<p>{}</p>", xml_text(rounding));
    if (all.empty()) return;
    out_ << R"(<section id="not-covered"><h2>Not covered</h2>)";
    for (const Omission& omission : all) {
      out_ << text("<p{}>{}</p>", omission.kind == Omission::Kind::shared_nan ? R"( class="notice")" : "",
                   xml_text(omission.message));
    }
    out_ << "</section>\n";
  }

  void skips() {
    const std::vector<CaseGroup> all = group_cases(report_, Status::skip);
    if (all.empty()) return;
    out_ << text(
        R"(<details class="part"><summary><h2>Skipped{}</h2> <span class="faint">{}</span></summary><table class="words">)",
        report_.model ? "" : " cases", counted(std::ssize(all), "reason"));
    for (std::size_t i = 0; i < std::min(all.size(), most_groups); ++i) {
      out_ << text(R"(<tr><td>{}</td><td>{}<br><span class="faint">{} on {}</span></td></tr>)",
                   all[i].cases.size(), xml_text(first_line(all[i].example().note)),
                   xml_text(some_of(all[i].ops, 3)), xml_text(all[i].backend));
    }
    out_ << "</table></details>\n";
  }

  void environment() {
    out_ << text(
        R"(<details class="part"><summary><h2>Environment</h2></summary><table class="words"><tr><th scope="row">seed</th><td>{}</td></tr>)",
        report_.seed);
    for (const auto& [field, value] : all_fields(report_))
      out_ << text(R"(<tr><th scope="row">{}</th><td>{}</td></tr>)", xml_text(field), xml_text(value));
    out_ << "</table></details>\n";
  }

  /// The matrix links to groups that come after it.
  void number(const std::vector<Diagnosis>& all) {
    for (std::size_t i = 0; i < std::min(all.size(), most_groups); ++i) {
      const CaseGroup& group = all[i].group;
      const std::size_t id = ids_.emplace(&group, ids_.size()).first->second;
      for (const std::string& op : group.ops) links_.try_emplace({op, group.backend}, id);
    }
  }

 private:
  void totals() {
    const Counts counts = count(report_);
    out_ << R"(<ul class="totals">)";
    for (const Status status : {Status::fail, Status::xpass, Status::xfail, Status::pass, Status::skip})
      out_ << text(R"(<li class="{}"><b>{}</b> {}</li>)", counts[status] > 0 ? name(status) : "skip",
                   counted(counts[status], ""), name(status));
    out_ << "</ul>";
  }

  void group(const Diagnosis& cause, bool is_open) {
    const CaseGroup& group = cause.group;
    const Result& example = group.example();
    const bool is_success = example.status == Status::xpass;
    const Failure* failure = is_success ? nullptr : &main_failure(example);
    const std::string gist = is_success                        ? ""
                             : example.status == Status::xfail ? failure->excuse
                             : cause.summary.empty()
                                 ? first_line(failure->message)
                                 : text("{}. It {}.", first_line(failure->message), cause.summary);
    out_
        << text(
               R"(<details class="cause" id="c{}"{}><summary>{}{} <b>{}</b> {} <span class="faint">on {}, {} in {}</span><span class="gist">{}</span></summary>{}{}</details>)",
               ids_.at(&group), is_open ? " open" : "", badge(example.status),
               example.flaky ? R"( <span class="badge xfail">flaky</span>)" : "",
               xml_text(some_of(group.ops, 3)), is_success ? "" : name(failure->check),
               xml_text(group.backend), counted(std::ssize(group.cases), "case"),
               xml_text(some_of(group.dtypes, 3)), xml_text(gist),
               is_success ? text("<pre>{}</pre>", xml_text(example.note))
                          : advice(cause) + case_body(example),
               case_list(group))
        << '\n';
  }

  [[nodiscard]] std::string cell(std::string_view op, std::string_view backend, const Counts& counts) const {
    const Status worst = counts.worst();
    std::vector<std::string> others;
    for (const Status status : {Status::xpass, Status::xfail, Status::pass, Status::skip}) {
      if (status != worst && counts[status] > 0)
        others.push_back(text("{} {}", counts[status], name(status)));
    }
    std::string main = text(R"(<span class="badge {0}">{1} {0}</span>)", name(worst), counts[worst]);
    if (const auto link = links_.find({op, backend}); link != links_.end())
      main = text(R"(<a href="#c{}">{}</a>)", link->second, main);
    return text(R"(<td data-status="{}">{} <span class="faint">{}</span></td>)", name(worst), main,
                join(others, ", "));
  }

  const Report& report_;
  std::ostream& out_;
  std::map<const CaseGroup*, std::size_t> ids_;
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> links_;
};

}  // namespace

void write_html(const Report& report, const std::string& replay_all, std::ostream& out, Reader reader) {
  const std::vector<Diagnosis> failures = diagnose(report, reader);
  const std::vector<Gap> gaps = find_gaps(report, reader);
  const std::vector<Diagnosis> successes = undiagnosed(group_cases(report, Status::xpass));
  const std::vector<Diagnosis> expected = undiagnosed(group_cases(report, Status::xfail));
  Page page(report, out);
  // A comparison has no cases, and its own sections say what fails.
  const bool has_cases = !report.model || !report.model->compared;
  for (const auto* groups : {&failures, &successes, &expected}) page.number(*groups);
  page.head(headline(report, failures.size(), successes.size()));
  if (report.model) out << model_sections(report);
  if (has_cases && (!failures.empty() || !successes.empty() || !gaps.empty())) {
    out << R"(<section id="action"><h2>Needs action</h2>)";
    for (const Gap& gap : gaps) out << text(R"(<p class="notice">{}</p>)", xml_text(gap.message));
    page.groups(failures, !report.model);
    page.groups(successes, failures.empty());
    out << html_command("Replay all", replay_all) << "</section>\n";
  }
  if (has_cases) page.matrix();
  if (!expected.empty()) {
    out << text(
        R"(<details class="part"><summary><h2>Expected failures</h2> <span class="faint">{}</span></summary>)",
        counted(std::ssize(expected), "cause"));
    page.groups(expected, false);
    out << "</details>\n";
  }
  page.omissions(reader);
  page.skips();
  page.environment();
  out << "</main><script>" << report_js << "</script></body></html>\n";
}

}  // namespace crossref::inline reports
