// A run of a user's op in which a test decides how each case ends.
#pragma once

#include <functional>

#include "base/text.h"
#include "reports/tables/table.h"

namespace crossref {

inline const TensorTags& x_of(const Result& row) { return row.tags.value().tensors[0]; }
inline const TensorTags& w_of(const Result& row) { return row.tags.value().tensors[1]; }

/// The samples of `norm(x, w, eps, causal)`, along each axis, in three dtypes. All pass, unless `decide`
/// changes that.
inline Report made_up_run(const std::function<void(Result&)>& decide) {
  Report report{.ops = {{.op = "my::norm", .backend = "cpu", .all_samples = true, .spec = "norm.json"}},
                .request = {.all_samples = true, .named_ops = {"my::norm"}}};
  for (const char* dtype : {"float32", "float16", "bfloat16"}) {
    int number = 0;
    const auto add = [&](
                         int64_t rows, int64_t width,
                         const std::function<void(Tags&)>& change = [](Tags&) {}) {
      const int64_t longest = std::max(rows, width);
      Result row{
          .op = "my::norm",
          .backend = "cpu",
          .dtype = dtype,
          .sample = text("{}/{}x{}", ++number, rows, width),
          .reference = "spec",
          .tags = Tags{.size = longest <= 128    ? SizeTag::small
                               : longest < 1024  ? SizeTag::medium
                               : longest < 16384 ? SizeTag::large
                                                 : SizeTag::very_large,
                       .tensors = {{"x", {rows, width}}, {"w", {width}}},
                       .arguments = {{"eps", "1e-06"}, {"causal", number % 5 == 0 ? "True" : "False"}}}};
      change(row.tags.value());
      for (const Check check : {Check::shape, Check::element, Check::rmse, Check::error, Check::gradient})
        row.findings.pass(check);
      decide(row);
      report.results.push_back(std::move(row));
    };
    for (const int64_t size :
         {2, 7, 8, 12, 31, 32, 33, 64, 127, 128, 129, 256, 1023, 1024, 1025, 4096, 5120, 128256}) {
      add(4, size);
      add(size, 16);
    }
    for (const int64_t size : {129, 200, 256, 300}) add(size, size + 8);
    for (const int64_t width : {37, 64}) {
      for (const LayoutTag layout :
           {LayoutTag::offset, LayoutTag::padded, LayoutTag::transposed, LayoutTag::sliced}) {
        for (const int tensor : {0, 1})
          add(4, width, [&](Tags& tags) { tags.tensors[tensor].layout = layout; });
      }
      for (const ValuesTag values : {ValuesTag::large_mean, ValuesTag::tiny, ValuesTag::zeros})
        add(4, width, [&](Tags& tags) { tags.tensors[0].values = values; });
      add(4, width, [](Tags& tags) { tags.tensors[0].nan = true; });
      add(4, width, [](Tags& tags) { tags.tensors[0].inf = true; });
      add(4, width, [](Tags& tags) { tags.axis = Axis::state; });
    }
  }
  apply_tables({}, report);
  return report;
}

}  // namespace crossref
