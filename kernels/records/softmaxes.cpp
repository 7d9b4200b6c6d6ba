// The fused ops that take a softmax.
#include <cmath>

#include "kernels/records/shared.h"
#include "opinfo/samples/attention.h"
#include "opinfo/samples/rowwise.h"

namespace fused::records {
namespace {

/// The shared samples of ops along one dimension, with that dimension moved to the end. The memory stays as
/// it was, so these are the strided rows of a transposed tensor.
Generator along_last_dimension(std::string input, const std::function<Arguments(const TensorSpec&)>& call,
                               bool empty_rows) {
  const RowCall moved = [call](TensorSpec tensor, int64_t dim) {
    if (tensor.sizes.empty()) tensor.sizes = {1};
    const int64_t last = std::ssize(tensor.sizes) - 1;
    if (dim < 0) dim += last + 1;
    if (dim != last) {
      tensor.strides = tensor.actual_strides();
      std::swap(tensor.sizes[dim], tensor.sizes[last]);
      std::swap((*tensor.strides)[dim], (*tensor.strides)[last]);
    }
    return call(tensor);
  };
  return all_of({rowwise(moved, {.input = std::move(input), .empty_rows = empty_rows}), masked_rows(moved),
                 successive_long_rows(call)});
}

/// A mask that keeps two thirds of the elements.
TensorSpec mask_of(Shape sizes) {
  return {.dtype = DType::boolean, .sizes = std::move(sizes), .fill = fill::choice({0.0, 1.0, 1.0})};
}

Arguments unmasked_call(const TensorSpec& input) { return {{"input", input}, {"scale", 0.75}}; }

void mask_samples(Sampler& s) {
  const auto call = [&](const Shape& sizes, const TensorSpec& mask) {
    return unmasked_call(s.tensor(sizes)).with({{"mask", mask}});
  };
  const auto add = [&](std::string_view kind, const Shape& sizes, const TensorSpec& mask) {
    s.add(text("{}/{}/{}", kind, label(sizes), label(mask.sizes)), call(sizes, mask));
  };
  for (const int64_t width : edge_widths()) add("mask", {3, width}, mask_of({3, width}));
  for (const int64_t width : {1025, 4104}) add("mask", {3, width}, mask_of({3, width}));
  for (const Shape& mask :
       {Shape{}, {24}, {5, 24}, {3, 1, 24}, {2, 1, 5, 24}, {1, 3, 5, 24}, {2, 1, 1, 24}, {2, 3, 5, 1}})
    add("mask", {2, 3, 5, 24}, mask_of(mask));
  // With equal sizes, a mask that is read along the wrong dimension still fits.
  add("mask", {4, 4, 4, 4}, mask_of({4, 1, 4, 4}));
  add("mask", {37}, mask_of({37}));
  add("mask", {2, 3, 2, 2, 9}, mask_of({3, 1, 2, 9}));
  add("empty", {0, 5}, mask_of({5}));
  s.layouts("masked/2x3x5x24", call({2, 3, 5, 24}, mask_of({2, 3, 5, 24})));

  for (const int64_t width : {5, 67, 1100}) {
    const auto hiding = [&](int64_t start, int64_t count) {
      TensorSpec mask = mask_of({3, width});
      mask.fill = fill::constant(1.0).patched({.start = width + start, .count = count, .value = 0.0});
      return mask;
    };
    add("hidden_row", {3, width}, hiding(0, width));
    add("hidden_prefix", {3, width}, hiding(0, width - 2));
    add("hidden_suffix", {3, width}, hiding(2, width - 2));
    // Masked elements must not affect the result, whatever their values.
    for (const double value : {6e4, HUGE_VAL, double{NAN}}) {
      const Fill fill = fill::normal().patched({.start = width + 1, .value = value});
      s.add(text("hidden_value/{}/3x{}", value, width),
            unmasked_call(s.tensor({3, width}, fill)).with({{"mask", hiding(1, 1)}}));
    }
  }
  // A kernel that masks with a large finite number instead of -inf would rank masked elements above these.
  const Arguments masked = call({4, 67}, mask_of({4, 67}));
  s.add("low_scores/4x67", masked.with({{"input", s.tensor({4, 67}, fill::constant(-6e4))}}));
  s.values("masked/4x67", masked, {"input"}, {Values::large_mean, Values::large_negative, Values::nan_body});
  for (const double scale : {1.0, 0.03, 9.0, 0.0, -0.4})
    s.add(text("scale/{}/4x67", scale), masked.with({{"scale", scale}}));
  s.add("defaults/4x67", {{"input", s.tensor({4, 67})}});
}

void invalid_softmax(Sampler& s) {
  const Arguments valid = unmasked_call(s.tensor({3, 8}));
  mismatches(s, valid, {"input"});
  s.add("scalar", unmasked_call(s.tensor({})));
  s.add("mask_does_not_broadcast", valid.with({{"mask", mask_of({3, 7})}}));
  s.add("mask_of_higher_rank", valid.with({{"mask", mask_of({2, 3, 8})}}));
  s.add("mask_not_bool", valid.with({{"mask", s.tensor({3, 8})}}));
}

TensorSpec targets(Shape sizes, Fill fill) {
  return {.dtype = DType::int64, .sizes = std::move(sizes), .fill = std::move(fill)};
}

Arguments loss_call(const TensorSpec& logits) {
  const Shape rows(logits.sizes.begin(), logits.sizes.end() - 1);
  return {{"logits", logits}, {"target", targets(rows, fill::integers(0, logits.sizes.back() - 1))}};
}

void target_samples(Sampler& s) {
  const auto call = [&](int64_t classes, const Shape& labels) {
    return loss_call(s.tensor({9, classes}))
        .with({{"target", targets({9}, fill::values({labels.begin(), labels.end()}))}});
  };
  for (const int64_t classes : {3, 131, 2051}) {
    const std::string tag = text("9x{}", classes);
    s.add("first_and_last/" + tag, call(classes, {0, classes - 1}));
    s.add("ignore/some/" + tag, call(classes, {2, -100, 0}));
    s.add("ignore/all/" + tag, call(classes, {-100}));
    s.add("ignore/class_2/" + tag, call(classes, {2, 0, 1}).with({{"ignore_index", 2}}));
    s.add("ignore/other/" + tag, call(classes, {1, 9000, -100}).with({{"ignore_index", 9000}}));
    s.add("target_out_of_range/" + tag, call(classes, {1, classes, -1, (int64_t{1} << 32) + 1}));
    // Rows of an odd length start at every distance from a vector's boundary.
    const Fill first = fill::normal().patched({.start = 0, .count = 9, .step = classes, .value = 9.0});
    s.add("large_head/" + tag, loss_call(s.tensor({9, classes}, first)));
    const Fill unknown = fill::normal().patched({.start = classes, .count = classes, .value = double{NAN}});
    s.add("special_values/nan_ignored/" + tag,
          call(classes, {2, -100}).with({{"logits", s.tensor({9, classes}, unknown)}}));
  }
  s.add("vocabulary/2x50257",
        loss_call(s.tensor({2, 50257})).with({{"target", targets({2}, fill::values({50256.0, 33000.0}))}}));
  // The rows' targets must be stacked with them.
  for (Sample& sample : s.samples()) {
    if (sample.repeat) sample.repeat->args.emplace_back("target");
  }
}

void invalid_loss(Sampler& s) {
  const Arguments valid = loss_call(s.tensor({3, 8}));
  mismatches(s, valid, {"logits"});
  s.add("target_too_short", valid.with({{"target", targets({2}, fill::constant(0.0))}}));
  s.add("target_not_int64", valid.with({{"target", TensorSpec{.dtype = DType::int32, .sizes = {3}}}}));
  s.add("no_classes", valid.with({{"logits", s.tensor({3, 0})}}));
}

void tile_samples(Sampler& s) {
  // One block for each of 65,537 heads would take the simulator too long.
  if (!s.request().large)
    std::erase_if(s.samples(), [](const Sample& sample) { return sample.name.starts_with("many_heads/"); });
  const crossref::Attention sizes = {2, 2, 37, 41, 8};
  const Arguments call = sizes.call(s);
  s.add("causal/bool_mask/" + sizes.tag(),
        call.with({{"attn_mask", mask_of({2, 1, 1, 41})}, {"is_causal", true}}));
  s.add("causal/float_mask/" + sizes.tag(),
        call.with({{"attn_mask", s.tensor({2, 37, 41})}, {"is_causal", true}}));
  s.add("mask/bool_mask/" + sizes.tag() + "/41", call.with({{"attn_mask", mask_of({41})}}));
  // Several tiles of keys, each of several slabs of columns.
  const crossref::Attention wide = {1, 1, 34, 35, 132};
  s.add("width/" + wide.tag(), wide.call(s));
  // For each width of the tensor-core kernel: two blocks of queries, enough keys to use a stage again, and a
  // tail in every dimension.
  for (const crossref::Attention tiles :
       {crossref::Attention{1, 1, 83, 139, 56}, {1, 1, 75, 77, 104}, {1, 1, 67, 69, 136}}) {
    s.add("tiles/" + tiles.tag(), tiles.call(s));
    s.add("tiles/" + tiles.tag() + "/causal/bool_mask",
          tiles.call(s).with({{"attn_mask", mask_of({tiles.queries, tiles.keys})}, {"is_causal", true}}));
  }
  // Sums that are rounded to a half type only once a tile need this many keys to show.
  const crossref::Attention longest = {1, 1, 2, 16387, 16};
  s.values("tiles/" + longest.tag(), longest.call(s), {"value"}, {Values::positive});
  // Two keys of nearly equal weight have opposite values, so any rounding of the probabilities shows.
  const crossref::Attention pair = {1, 1, 8, 2, 16};
  const Fill opposite = fill::constant(100.0).patched({.start = 16, .count = 16, .value = -100.0});
  s.add("tiles/cancelling/" + pair.tag(),
        pair.call(s).with({{"value", s.tensor({1, 1, 2, 16}, opposite)}, {"scale", 0.01}}));
}

void invalid_tiles(Sampler& s) {
  const Arguments valid = crossref::Attention{2, 4, 5, 7, 16}.call(s);
  mismatches(s, valid, {"query", "key", "value"});
  const auto with_keys = [&](const Shape& sizes) {
    return valid.with({{"key", s.tensor(sizes)}, {"value", s.tensor(sizes)}});
  };
  s.add("heads_do_not_divide", with_keys({2, 3, 7, 16}));
  s.add("batches_differ", with_keys({1, 4, 7, 16}));
  s.add("three_dims", with_keys({4, 7, 16}).with({{"query", s.tensor({4, 5, 16})}}));
  s.add("head_too_wide", crossref::Attention{1, 1, 2, 2, 257}.call(s));
}

[[maybe_unused]] const bool has_softmaxes = register_ops({
    {
        .name = "fused::scaled_masked_softmax",
        .dtypes = kernel_types(),
        .samples = all_of({along_last_dimension("input", unmasked_call, /*empty_rows=*/true), mask_samples}),
        .invalid = invalid_softmax,
        .reference = formula::scaled_masked_softmax,
        .layout = layout::contiguous,
        .accuracy = {.reduces = row_length("input")},
    },
    {
        .name = "fused::cross_entropy",
        .dtypes = kernel_types(),
        .samples = all_of({along_last_dimension("logits", loss_call, /*empty_rows=*/false), target_samples}),
        .invalid = invalid_loss,
        .reference = formula::cross_entropy,
        .layout = layout::contiguous,
        .accuracy = {.reduces = row_length("logits")},
    },
    {
        .name = "fused::attention",
        .dtypes = kernel_types(),
        .samples = all_of({attention_samples, float_mask_samples, bool_mask_samples, grouped_head_samples({}),
                           tile_samples, without_arguments({"dropout_p"})}),
        .invalid = all_of({invalid_attention, invalid_tiles}),
        .reference = formula::attention,
        .layout = layout::contiguous,
        // Neither kernel uses TF32, so they get no allowance for it.
        .accuracy = {.reduces = attention_accuracy().reduces,
                     .rounds_intermediate = attention_accuracy().rounds_intermediate},
    },
});

}  // namespace
}  // namespace fused::records
