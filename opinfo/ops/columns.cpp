// im2col and col2im, which PyTorch's users know as unfold and fold.
#include "reference/columns.h"

#include "opinfo/samples/windows.h"

namespace crossref::inline opinfo::columns_ops {
namespace {

struct Blocks {
  Shape image;
  Shape kernel;
  Shape stride = {1, 1};
  Shape padding = {0, 0};
  Shape dilation = {1, 1};

  [[nodiscard]] std::string tag() const {
    return text("{}/k{}/s{}/p{}/d{}", label(image), label(kernel), label(stride), label(padding),
                label(dilation));
  }
};

Arguments unfold(const Sampler& s, const Blocks& blocks) {
  return {{"self", s.tensor(blocks.image)},
          {"kernel_size", blocks.kernel},
          {"dilation", blocks.dilation},
          {"padding", blocks.padding},
          {"stride", blocks.stride}};
}

Arguments fold(const Sampler& s, const Blocks& blocks) {
  const Shape plane(blocks.image.end() - 2, blocks.image.end());
  Shape sizes(blocks.image.begin(), blocks.image.end() - 2);
  sizes.back() *= numel(blocks.kernel);
  sizes.push_back(1);
  for (int d = 0; d < 2; ++d) {
    const int64_t room = plane[d] + 2 * blocks.padding[d] - (blocks.kernel[d] - 1) * blocks.dilation[d] - 1;
    sizes.back() *= room / blocks.stride[d] + 1;
  }
  return unfold(s, blocks).with({{"self", window::summands(s, sizes)}, {"output_size", plane}});
}

using Call = Arguments (*)(const Sampler&, const Blocks&);

const Blocks overlapping = {{2, 3, 5, 7}, {3, 2}, {2, 1}, {1, 0}};

void block_samples(Sampler& s, Call call) {
  const auto add = [&](std::string_view kind, const std::vector<Blocks>& list) {
    for (const Blocks& blocks : list) s.add(text("{}/{}", kind, blocks.tag()), call(s, blocks));
  };
  const Shape image = {2, 3, 7, 9};
  add("empty", {{{0, 3, 4, 5}, {2, 2}}});
  add("size", {{{1, 1, 1, 1}, {1, 1}}, {image, {1, 1}}, {image, {7, 9}}, {{2, 17, 4, 6}, {2, 3}, {2, 3}}});
  for (const int64_t width : {8, 9, 17, 33, 130}) add("width", {{{2, 2, 3, width}, {2, 2}}});
  add("stride", {{image, {3, 3}, {1, 2}}, {image, {2, 2}, {3, 4}}, {image, {3, 2}, {12, 12}}});
  add("padding", {{image, {3, 3}, {1, 1}, {0, 1}},
                  {image, {2, 2}, {2, 1}, {3, 4}},
                  {{2, 3, 1, 2}, {3, 4}, {1, 1}, {1, 1}}});
  add("dilation", {{image, {3, 2}, {1, 1}, {0, 0}, {2, 3}}, {image, {2, 3}, {2, 3}, {1, 2}, {3, 1}}});
  if (s.dtype() == DType::float32) add("many_channels", {{{1, 65537, 1, 2}, {1, 2}}});
  for (const Blocks& blocks : {overlapping, Blocks{{3, 1, 12}, {1, 3}}})
    s.layouts(blocks.tag(), call(s, blocks));
  window::add_smallest(s, call(s, {{2, 1, 2, 3}, {2, 2}}));
  s.values(overlapping.tag(), call(s, overlapping), {"self"});
  s.past_2_31(call(s, {{7, 3, 32, 33}, {2, 3}, {2, 3}}), {"self"});
  s.mixes(10, {"self"}, [&](Random& random) {
    Blocks blocks = {{random.between(1, 3), random.between(1, 5)}, {1, 1}};
    for (int d = 0; d < 2; ++d) {
      blocks.image.push_back(random.between(5, 9));
      blocks.kernel[d] = random.between(1, 3);
      blocks.stride[d] = random.between(1, 3);
      blocks.padding[d] = random.between(0, 1);
      blocks.dilation[d] = random.between(1, 2);
    }
    return call(s, blocks);
  });
}

void fold_samples(Sampler& s) {
  block_samples(s, fold);
  // Without padding, none of the special values is dropped.
  const Blocks unpadded = {{2, 3, 4, 6}, {2, 2}, {1, 2}};
  s.values(unpadded.tag(), fold(s, unpadded), {"self"},
           {Values::nan_body, Values::inf_body, Values::minus_inf});
  const Blocks deep = {{1, 2, 4, 4}, {22, 22}, {1, 1}, {21, 21}};
  if (!s.floating()) return;
  Arguments args = fold(s, deep);
  args.tensor("self").fill = fill::uniform(0.5, 1);
  s.add("long_sum/" + deep.tag(), args);
}

void invalid_blocks(Sampler& s, Call call) {
  const Arguments args = call(s, overlapping);
  s.add("rank_too_low", args.with({{"self", s.tensor({18})}}));
  s.add("zero_kernel", args.with({{"kernel_size", Shape{3, 0}}}));
  s.add("kernel_too_large", args.with({{"kernel_size", Shape{9, 2}}}));
  s.add("zero_stride", args.with({{"stride", Shape{2, 0}}}));
  s.add("zero_dilation", args.with({{"dilation", Shape{0, 1}}}));
  s.add("negative_padding", args.with({{"padding", Shape{1, -1}}}));
  if (!args.has("output_size")) return;
  s.add("rows_do_not_divide", args.with({{"self", s.tensor({2, 17, 18})}}));
  s.add("too_few_blocks", args.with({{"self", s.tensor({2, 18, 17})}}));
}

std::vector<DType> column_types() {
  std::vector<DType> types = with_complex(floating_types());
  types.push_back(DType::boolean);
  return types;
}

const bool registered = register_ops(
    window::window_forms(),
    {
        window::window_op({
            .name = "aten::im2col",
            .dtypes = column_types(),
            .samples = [](Sampler& s) { block_samples(s, unfold); },
            .invalid = [](Sampler& s) { invalid_blocks(s, unfold); },
            .reference = reference::im2col,
            .layout = layout::contiguous,
            .accuracy = {.exact = always},
            .out = {"aten::im2col.out"},
        }),
        window::window_op({
            .name = "aten::col2im",
            .dtypes = column_types(),
            .samples = fold_samples,
            .invalid = [](Sampler& s) { invalid_blocks(s, fold); },
            .reference = reference::col2im,
            .layout = layout::contiguous,
            .accuracy = {.exact = [](const Args& args) { return reference::col2im_terms(args) == 1; },
                         .reduces = reference::col2im_terms,
                         .rounds_intermediate = window::adds_in_place},
            .out = {"aten::col2im.out"},
        }),
    });

}  // namespace
}  // namespace crossref::inline opinfo::columns_ops
