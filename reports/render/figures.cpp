#include "reports/render/figures.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/text.h"
#include "reports/analysis/model_digest.h"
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

/// One place along an error plot.
struct ErrorPoint {
  std::string name;
  double candidate = NAN;
  double baseline = NAN;
  std::string culprit;  ///< The name of the culprit that is marked here, if one is.
};

Decades decades_of(const std::vector<ErrorPoint>& points) {
  double least = HUGE_VAL;
  double most = 0;
  for (const ErrorPoint& point : points) {
    for (const double error : {point.candidate, point.baseline}) {
      if (!(error > 0 && std::isfinite(error))) continue;
      least = std::min(least, error);
      most = std::max(most, error);
    }
  }
  if (most == 0) return {.low = -8, .high = 0};
  const int high = static_cast<int>(std::floor(std::log10(most))) + 1;
  return {.low = std::max(static_cast<int>(std::floor(std::log10(least))), high - 18), .high = high};
}

/// The errors of both runs on a log scale, in which zero is drawn at the bottom and infinity at the top.
class ErrorPlot {
 public:
  explicit ErrorPlot(const std::vector<ErrorPoint>& points) : points_(points), axis_(decades_of(points)) {
    axis_.top = 24;
    axis_.height = 200;
  }

  /// The point `named` has its culprit's name written above it.
  [[nodiscard]] std::string draw(const ModelTerms& terms, std::size_t named, const std::string& title,
                                 const std::string& caption) const {
    return figure(800, 268, title, grid() + curves(terms) + places(terms) + marks(named), caption);
  }

 private:
  static constexpr double left = 44;
  static constexpr double right = 788;

  [[nodiscard]] double spacing() const {
    return (right - left - 16) / std::max(static_cast<double>(points_.size()) - 1, 1.0);
  }
  [[nodiscard]] double x_of(std::size_t i) const { return left + 8 + spacing() * static_cast<double>(i); }

  [[nodiscard]] std::string grid() const {
    std::string shapes;
    for (int exponent = axis_.high; exponent >= axis_.low; exponent -= (axis_.high - axis_.low) / 9 + 1) {
      const double y = axis_.top + axis_.height * (axis_.high - exponent) / (axis_.high - axis_.low);
      shapes += line("grid", left, y, right, y) + label(left - 4, y + 4, "end", text("1e{}", exponent));
    }
    // The names along the bottom are spread evenly, as far as their lengths allow.
    constexpr double letter_width = 6.5;
    const auto width_of = [&](std::size_t i) {
      return letter_width * static_cast<double>(points_[i].name.size());
    };
    const std::size_t last = points_.size() - 1;
    shapes += label(left, 242, "start", points_[0].name);
    if (last > 0) shapes += label(right, 242, "end", points_[last].name);
    double taken = left + width_of(0);
    for (std::size_t i = last / 6 + 1; i < last; i += last / 6 + 1) {
      if (x_of(i) - width_of(i) / 2 < taken + 12 || x_of(i) + width_of(i) / 2 > right - width_of(last) - 12)
        continue;
      shapes += line("axis", x_of(i), 224, x_of(i), 230) + label(x_of(i), 242, "middle", points_[i].name);
      taken = x_of(i) + width_of(i) / 2;
    }
    return shapes;
  }

  [[nodiscard]] std::string curves(const ModelTerms& terms) const {
    const auto curve = [&](std::string_view kind, double ErrorPoint::* error, double key,
                           std::string_view name) {
      std::string places;
      for (std::size_t i = 0; i < points_.size(); ++i) {
        if (!std::isnan(points_[i].*error))
          places += text("{:.1f},{:.1f} ", x_of(i), axis_.at(points_[i].*error));
      }
      return text(R"(<polyline class="{0}" points="{1}"/><polyline class="{0}" points="{2},258 {3},258"/>)",
                  kind, places, key, key + 24) +
             label(key + 30, 262, "start", std::string(name));
    };
    return curve("candidate", &ErrorPoint::candidate, left, terms.candidate) +
           curve("baseline", &ErrorPoint::baseline, left + 110, terms.baseline);
  }

  /// A strip over each point, which gives its name and errors to the pointer.
  [[nodiscard]] std::string places(const ModelTerms& terms) const {
    if (spacing() < 0.5) return "";
    const double width = std::min(spacing(), 16.0);
    std::string shapes;
    for (std::size_t i = 0; i < points_.size(); ++i) {
      shapes += text(
          R"(<rect class="place" x="{:.1f}" y="24" width="{:.1f}" height="200"><title>{}: {} {}, {} {}</title></rect>)",
          x_of(i) - width / 2, width, xml_text(points_[i].name), terms.candidate,
          short_number(points_[i].candidate), terms.baseline, short_number(points_[i].baseline));
    }
    return shapes;
  }

  [[nodiscard]] std::string marks(std::size_t named) const {
    std::string shapes;
    for (std::size_t i = 0; i < points_.size(); ++i) {
      if (points_[i].culprit.empty()) continue;
      const double y = axis_.at(points_[i].candidate);
      if (i == named) {
        shapes +=
            line("limit", x_of(i), 16, x_of(i), y) +
            label(x_of(i), 12, 2 * i < points_.size() ? "start" : "end", "culprit: " + points_[i].culprit);
      }
      shapes +=
          text(R"(<circle class="wrong culprit" cx="{:.1f}" cy="{:.1f}" r="4.5"><title>{}</title></circle>)",
               x_of(i), y, xml_text(points_[i].culprit));
    }
    return shapes;
  }

  const std::vector<ErrorPoint>& points_;
  Decades axis_;
};

/// Of a ranking, only the top is marked.
std::span<const Culprit> marked_culprits(const ModelReport& model) {
  return std::span(model.culprits)
      .first(std::min(model.culprits.size(), model.ranked ? top_of_ranking : SIZE_MAX));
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
  const std::span<const Culprit> culprits = marked_culprits(model);
  std::vector<ErrorPoint> points;
  std::size_t named = SIZE_MAX;
  auto first_marked = culprits.end();
  for (const NodeError* node : shown_nodes(model)) {
    const auto culprit =
        std::ranges::find_if(culprits, [&](const Culprit& each) { return is_row_of(model, *node, each); });
    if (std::isnan(node->candidate) && culprit == culprits.end()) continue;
    if (culprit < first_marked) {
      first_marked = culprit;
      named = points.size();
    }
    const std::string name = shown_name(node->node);
    points.push_back({name, node->candidate, node->baseline, culprit == culprits.end() ? "" : name});
  }
  if (points.empty()) return "";
  const ModelTerms terms = terms_of(model);
  const int step = shown_nodes(model)[0]->step;
  const std::string caption = text(
      "The RMSE against float64 after each {}, relative to its result, in the order in which they finish{}",
      terms.node, step > 0 || !model.steps.empty() ? text(" in step {}", step) : "");
  return R"(<div class="depth">)" + ErrorPlot(points).draw(terms, named, "Error against depth", caption) +
         "</div>";
}

std::string step_figure(const ModelReport& model) {
  const std::span<const Culprit> culprits = marked_culprits(model);
  std::vector<ErrorPoint> points;
  points.reserve(model.steps.size());
  std::size_t named = SIZE_MAX;
  for (const StepError& step : model.steps) {
    const auto culprit = std::ranges::find_if(
        culprits, [&](const Culprit& each) { return !each.steps.empty() && each.steps[0] == step.step; });
    if (culprit != culprits.end()) named = std::min(named, points.size());
    points.push_back(
        {text("step {}", step.step), step.candidate, step.baseline,
         culprit == culprits.end() ? "" : text("{}, from step {}", shown_name(culprit->module), step.step)});
  }
  if (points.empty()) return "";
  return R"(<div class="steps">)" +
         ErrorPlot(points).draw(
             terms_of(model), named, "Error against the step",
             "The RMSE of the model's output against float64 in each step, relative to that output") +
         "</div>";
}

}  // namespace crossref::inline reports
