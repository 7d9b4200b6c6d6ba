#include "reports/render/figures.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "reports/render/markup.h"

namespace crossref::inline reports {
namespace {

std::string figure(int width, int height, const std::string& label, const std::string& shapes,
                   const std::string& caption) {
  return text(
      R"(<figure><svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg><figcaption>{}</figcaption></figure>)",
      width, height, xml_text(label), shapes, caption);
}

std::string label(double x, double y, std::string_view anchor, const std::string& words) {
  return text(R"(<text x="{:.0f}" y="{:.0f}" text-anchor="{}">{}</text>)", x, y, anchor, xml_text(words));
}

std::string line(std::string_view kind, double x1, double y1, double x2, double y2) {
  return text(R"(<path class="{}" d="M{:.1f} {:.1f}L{:.1f} {:.1f}"/>)", kind, x1, y1, x2, y2);
}

/// A logarithmic axis, from the top down.
struct Decades {
  int low = 0;
  int high = 0;
  double top = 0;
  double height = 0;

  [[nodiscard]] double at(double value) const {
    const double exponent = value > 0 ? std::clamp<double>(std::log10(value), low, high) : low;
    return top + height * (high - exponent) / (high - low);
  }
};

Decades decades_of(const std::vector<const NodeError*>& nodes) {
  double least = HUGE_VAL;
  double most = 0;
  for (const NodeError* node : nodes) {
    for (const double error : {node->candidate, node->baseline}) {
      if (!(error > 0 && std::isfinite(error))) continue;
      least = std::min(least, error);
      most = std::max(most, error);
    }
  }
  if (most == 0) return {.low = -8, .high = 0};
  const int high = static_cast<int>(std::floor(std::log10(most))) + 1;
  return {.low = std::max(static_cast<int>(std::floor(std::log10(least))), high - 18), .high = high};
}

}  // namespace

std::string map_figure(const ErrorMap& map) {
  const auto rows = static_cast<double>(map.rows.size());
  const auto columns = static_cast<double>(map.rows[0].size());
  const double wide = std::min(320 / columns, 40.0);
  const double high = std::min({112 / rows, std::max(wide, 16.0), 28.0});
  std::string shapes = text(
      R"svg(<g transform="translate(0 4) scale({:.4g} {:.4g})"><rect class="right" width="{}" height="{}"/>)svg",
      wide, high, columns, rows);
  for (char share = '1'; share <= '9'; ++share) {
    std::string cells;
    for (std::size_t y = 0; y < map.rows.size(); ++y) {
      const std::string& row = map.rows[y];
      for (std::size_t x = row.find(share); x != std::string::npos; x = row.find(share, x)) {
        const std::size_t run = std::min(row.find_first_not_of(share, x), row.size()) - x;
        cells += text("M{0} {1}h{2}v1h-{2}z", x, y, run);
        x += run;
      }
    }
    if (!cells.empty())
      shapes += text(R"(<path class="wrong" opacity="{:.2f}" d="{}"/>)", 0.46 + 0.06 * (share - '0'), cells);
  }
  const int64_t width = map.sizes.empty() ? 1 : std::max<int64_t>(map.sizes.back(), 1);
  shapes += "</g>" + label(0, rows * high + 18, "start", "0");
  if (width > 1) shapes += label(columns * wide, rows * high + 18, "end", std::to_string(width - 1));
  return figure(320, 136, "A map of the wrong elements", shapes,
                text("Wrong elements in {}, with the last dimension across", bracketed(map.sizes)));
}

std::string histogram_figure(const ErrorMap& map) {
  constexpr double step = 16;
  constexpr double ground = 116;
  constexpr int limit_bin = 3 - ErrorMap::first_exponent;
  const double tallest =
      std::log1p(static_cast<double>(std::max<int64_t>(std::ranges::max(map.histogram), 1)));
  std::string shapes;
  for (int bin = 0; bin < ErrorMap::bins; ++bin) {
    const int64_t elements = map.histogram[bin];
    if (elements == 0) continue;
    const double reach = std::ldexp(1, bin + ErrorMap::first_exponent);
    const double height = std::max(100 * std::log1p(static_cast<double>(elements)) / tallest, 2.0);
    const std::string range = bin == ErrorMap::bins - 1   ? "without a measure, such as NaN"
                              : bin == ErrorMap::bins - 2 ? text("over {:g} units", reach / 2)
                                                          : text("up to {:g} units", reach);
    shapes +=
        text(R"(<rect class="{}" x="{}" y="{:.0f}" width="14" height="{:.0f}"><title>{}: {}</title></rect>)",
             bin > limit_bin ? "wrong" : "within", bin * step + 1, ground - height, height, range, elements);
    if (elements == std::ranges::max(map.histogram) && shapes.find("<text") == std::string::npos)
      shapes += label(bin * step + (bin < 2    ? 1
                                    : bin > 17 ? 15
                                               : 8),
                      12,
                      bin < 2    ? "start"
                      : bin > 17 ? "end"
                                 : "middle",
                      std::to_string(elements));
  }
  shapes += line("axis", 0, ground, 320, ground) +
            line("limit", (limit_bin + 1) * step, 14, (limit_bin + 1) * step, ground);
  for (const int exponent : {-3, 0, 3, 6, 9, 12})
    shapes += label((exponent - ErrorMap::first_exponent + 1) * step, 130, "middle",
                    exponent < 0 ? "1/8" : std::to_string(1 << exponent));
  shapes += label(320, 130, "end", "other");
  return figure(320, 136, "A histogram of the errors in noise units", shapes,
                "Elements by error in noise units, on log scales. The limit is 8");
}

std::string depth_figure(const ModelReport& model) {
  const auto is_culprit = [&](const NodeError* node) {
    return std::ranges::any_of(model.culprits, [&](const Culprit& culprit) {
      return culprit.node == node->node || std::ranges::count(culprit.region, node->node) > 0;
    });
  };
  std::vector<const NodeError*> nodes;
  for (const NodeError& node : model.nodes) {
    if (node.step == shown_step(model) && (!std::isnan(node.candidate) || is_culprit(&node)))
      nodes.push_back(&node);
  }
  if (nodes.empty()) return "";
  constexpr double left = 44;
  constexpr double right = 628;
  Decades axis = decades_of(nodes);
  axis.top = 24;
  axis.height = 190;
  const auto x_of = [&](std::size_t i) {
    return left + 8 +
           (right - left - 16) * static_cast<double>(i) /
               std::max(static_cast<double>(nodes.size()) - 1, 1.0);
  };
  std::string shapes;
  for (int exponent = axis.high; exponent >= axis.low; exponent -= (axis.high - axis.low) / 7 + 1) {
    const double y = axis.top + axis.height * (axis.high - exponent) / (axis.high - axis.low);
    shapes += line("grid", left, y, right, y) + label(left - 4, y + 4, "end", text("1e{}", exponent));
  }
  for (const auto& [kind, error] :
       {std::pair{"baseline", &NodeError::baseline}, {"candidate", &NodeError::candidate}}) {
    std::string points;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (!std::isnan(nodes[i]->*error)) points += text("{:.1f},{:.1f} ", x_of(i), axis.at(nodes[i]->*error));
    }
    shapes += text(R"(<polyline class="{}" points="{}"/>)", kind, points);
  }
  bool is_first = true;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (!is_culprit(nodes[i])) continue;
    const double y = axis.at(nodes[i]->candidate);
    shapes +=
        text(R"(<circle class="wrong culprit" cx="{:.1f}" cy="{:.1f}" r="5"><title>{}</title></circle>)",
             x_of(i), y, xml_text(nodes[i]->node));
    if (!std::exchange(is_first, false)) continue;
    shapes += line("limit", x_of(i), 16, x_of(i), y) +
              label(x_of(i), 12, 2 * i < nodes.size() ? "start" : "end", "culprit: " + nodes[i]->node);
  }
  shapes += label(left, 232, "start", nodes.front()->node) + label(right, 232, "end", nodes.back()->node);
  return R"(<div class="depth">)" +
         figure(640, 238, "Error against depth", shapes,
                "Each node's RMSE against float64, relative to its result, in the order of the graph. The "
                "candidate is solid, and the baseline dashed") +
         "</div>";
}

}  // namespace crossref::inline reports
