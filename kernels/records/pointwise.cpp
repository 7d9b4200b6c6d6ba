// The fused ops that reduce nothing.
#include <cmath>

#include "kernels/records/shared.h"
#include "opinfo/samples/rowwise.h"

namespace fused::records {
namespace {

void gate_samples(Sampler& s) {
  const auto call = [&](Shape sizes) -> Arguments {
    sizes.back() *= 2;
    return {{"input", s.tensor(std::move(sizes))}};
  };
  // A sample's name gives the sizes of the output.
  const auto add = [&](std::string_view kind, const Shape& sizes) {
    s.add(text("{}/{}", kind, label(sizes)), call(sizes));
  };
  for (const int64_t width : edge_widths()) add("size", {3, width});
  for (const Shape& sizes : {Shape{1}, {37}, {2, 3, 24}, {2, 1, 3, 2, 16}}) add("size", sizes);
  for (const Shape& sizes : {Shape{0, 8}, {3, 0}}) add("empty", sizes);
  for (const Shape& sizes : {Shape{3, 1025}, {2, 4096}, {2, 8204}}) add("long_row", sizes);
  for (const Shape& sizes : {Shape{1031, 16}, {65537, 1}}) add("many_rows", sizes);
  for (const Shape& sizes : {Shape{5, 40}, {2, 3, 4, 16}, {3, 1, 12}}) s.layouts(label(sizes), call(sizes));
  for (const Shape& sizes : {Shape{6, 3}, {3, 72}}) s.values(label(sizes), call(sizes), {"input"});
  // Every gate value is paired with every factor. A gate of 100 makes exp() overflow.
  const Fill special = fill::choice({double{NAN}, HUGE_VAL, -HUGE_VAL, 0.0, -0.0, 1.5, 100.0, -60.0});
  s.add("special_values/dense/4x131", {{"input", s.tensor({4, 262}, special)}});
  s.add("range/sweep/4x131", {{"input", s.tensor({4, 262}, fill::uniform(-20, 20))}});
  s.mixes(8, {"input"}, [&](Random& random) {
    return call({random.between(1, 4), random.between(1, 5), random.between(1, 150)});
  });
  s.past_2_31(call({61, 1031}), {"input"});
}

void invalid_gates(Sampler& s) {
  mismatches(s, {{"input", s.tensor({3, 8})}}, {"input"});
  s.add("odd_width", {{"input", s.tensor({3, 7})}});
  s.add("scalar", {{"input", s.tensor({})}});
}

/// One call of rotary_embedding.
struct Rotation {
  Shape input;
  int64_t pairs = input.back() / 2;
  bool batched = false;  ///< Whether each item of the batch has its own angles.

  [[nodiscard]] Arguments call(const Sampler& s, bool interleaved) const {
    const TensorSpec table =
        s.tensor(batched ? Shape{input[0], input[1], pairs} : Shape{input[1], pairs}, fill::uniform(-1, 1));
    return {{"input", s.tensor(input)}, {"cos", table}, {"sin", table}, {"interleaved", interleaved}};
  }
  [[nodiscard]] std::string tag(bool interleaved) const {
    return text("{}/{}_pairs{}/{}", label(input), pairs, batched ? "/batched" : "",
                interleaved ? "interleaved" : "halves");
  }
};

void rotations_in_style(Sampler& s, bool interleaved) {
  const auto add = [&](std::string_view kind, const std::vector<Rotation>& list) {
    for (const Rotation& rotation : list)
      s.add(text("{}/{}", kind, rotation.tag(interleaved)), rotation.call(s, interleaved));
  };
  add("empty", {{{0, 3, 2, 8}}, {{2, 0, 2, 8}}, {{2, 3, 0, 8}}, {{2, 3, 2, 0}}});
  for (const int64_t pairs : {1, 2, 3, 4, 7, 8, 9, 16, 17, 31, 32, 33, 40, 64, 65, 128, 257})
    add("width", {{{2, 3, 2, 2 * pairs}}});
  add("partial",
      {{{2, 3, 2, 8}, 0}, {{2, 3, 2, 17}, 8}, {{2, 3, 2, 64}, 8}, {{2, 3, 2, 80}, 10}, {{2, 3, 2, 35}, 3}});
  // With equal sizes, angles that are read along the wrong dimension still fit.
  add("size", {{{1, 1, 1, 2}},
               {{3, 3, 3, 16}},
               {{3, 3, 3, 16}, 8, true},
               {{5, 1, 33, 16}, 8, true},
               {{2, 257, 4, 16}}});
  add("many_rows", {{{1, 65537, 1, 2}}});
  const Rotation usual = {{2, 3, 4, 40}, 16};
  for (const Rotation& rotation : {usual, Rotation{{2, 1, 3, 16}, 8, true}})
    s.layouts(rotation.tag(interleaved), rotation.call(s, interleaved));
  // The queries of a projection that also holds the keys and values, and heads that lie before the tokens.
  for (const auto& [kind, strides] :
       {std::pair("packed", Shape{1440, 480, 40, 1}), {"heads_first", {480, 40, 120, 1}}}) {
    Arguments args = usual.call(s, interleaved);
    args.tensor("input").strides = strides;
    s.add(text("layout/{}/input:{}", usual.tag(interleaved), kind), args);
  }
  const Rotation odd = {{2, 2, 2, 23}, 11};
  s.values(odd.tag(interleaved), odd.call(s, interleaved), {"input"});
  s.values(odd.tag(interleaved) + "/angles", odd.call(s, interleaved), {"cos", "sin"},
           {Values::ties, Values::tiny, Values::nan_body, Values::nan_tail});
  s.mixes(5, {"input"}, [&](Random& random) {
    const Shape input = {random.between(1, 3), random.between(1, 9), random.between(1, 5),
                         random.between(2, 70)};
    return Rotation{input, random.between(1, input[3] / 2), random.coin()}.call(s, interleaved);
  });
}

void rotation_samples(Sampler& s) {
  rotations_in_style(s, /*interleaved=*/false);
  rotations_in_style(s, /*interleaved=*/true);
  Arguments defaults = Rotation{{2, 3, 2, 16}}.call(s, false);
  defaults.items.pop_back();
  s.add("defaults/2x3x2x16", defaults);
  s.past_2_31(Rotation{{7, 31, 5, 62}}.call(s, false), {"input"});
}

void invalid_rotations(Sampler& s) {
  const Arguments valid = Rotation{{2, 3, 4, 16}}.call(s, false);
  mismatches(s, valid, {"input", "cos", "sin"});
  s.add("too_many_pairs", Rotation{{2, 3, 4, 17}, 9}.call(s, false));
  s.add("three_dims", valid.with({{"input", s.tensor({3, 4, 16})}}));
  for (const Shape& table : {Shape{8}, {2, 8}, {3, 3, 8}})
    s.add("angles_of_" + label(table), valid.with({{"cos", s.tensor(table)}, {"sin", s.tensor(table)}}));
}

[[maybe_unused]] const bool has_pointwise_ops = register_ops({
    {
        .name = "fused::silu_and_mul",
        .dtypes = kernel_types(),
        .samples = gate_samples,
        .invalid = invalid_gates,
        .reference = formula::silu_and_mul,
        .layout = layout::contiguous,
    },
    {
        .name = "fused::rotary_embedding",
        .dtypes = kernel_types(),
        .samples = rotation_samples,
        .invalid = invalid_rotations,
        .reference = formula::rotary_embedding,
        .layout = layout::contiguous,
    },
});

}  // namespace
}  // namespace fused::records
