#include "reference/movement.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "reference/embedding.h"
#include "tests/support/arrays.h"

namespace crossref::movement_test {
namespace {

using test::reals;
using test::wholes;
using testing::ElementsAre;
using List = Args::Value::List;

/// Each element is its own row-major index.
Array counting(const Shape& sizes) {
  Shape values(numel(sizes));
  std::iota(values.begin(), values.end(), 0);
  return wholes(sizes, values);
}

Array index(const Array& self, const List& indices) {
  return reference::index({{"self", self}, {"indices", indices}})[0].value;
}

TEST(ToCopy, LeavesOpenWhatAnIntegerCannotHold) {
  const Output y =
      reference::to_copy({{"self", reals({4}, {-128.9, 127.9, 128, NAN})}, {"dtype", "int8"}})[0];
  EXPECT_EQ(y.value.whole[0], -128);
  EXPECT_EQ(y.value.whole[1], 127);
  EXPECT_THAT(y.leeway, ElementsAre(Leeway::none, Leeway::none, Leeway::any, Leeway::any));
}

TEST(Cat, SkipsAnEmptyVectorButNotItsDtype) {
  const List tensors = {reals({0}, {}), counting({2, 1}), counting({2, 2})};
  const Array y = reference::cat({{"tensors", tensors}, {"dim", -1}})[0].value;
  EXPECT_THAT(y.sizes, ElementsAre(2, 3));
  EXPECT_THAT(y.real, ElementsAre(0, 0, 1, 1, 2, 3));
  EXPECT_THROW(reference::cat({{"tensors", tensors}, {"dim", 0}}), Invalid);
}

TEST(Index, PartedIndicesGoFirst) {
  const Array y = index(counting({1, 2, 3, 2}), {none, wholes({2}, {1, 0}), none, wholes({}, {-1})});
  EXPECT_THAT(y.sizes, ElementsAre(2, 1, 3));
  EXPECT_THAT(y.whole, ElementsAre(7, 9, 11, 1, 3, 5));
}

TEST(Index, AMaskTakesSeveralDimensions) {
  const Array y = index(counting({2, 2, 2}), {none, wholes({2, 2}, {0, 1, 1, 0}, DType::boolean)});
  EXPECT_THAT(y.sizes, ElementsAre(2, 2));
  EXPECT_THAT(y.whole, ElementsAre(1, 2, 5, 6));
}

TEST(Index, RejectsWhatIsOutOfRange) {
  EXPECT_THROW(index(counting({3}), {wholes({1}, {3})}), Invalid);
  EXPECT_THROW(index(counting({3}), {wholes({1}, {-4})}), Invalid);
  EXPECT_THROW(index(counting({3}), {wholes({3, 1}, {1, 1, 1}, DType::boolean)}), Invalid);
}

TEST(Nonzero, CountsNanButNotMinusZero) {
  EXPECT_THAT(reference::nonzero({{"self", reals({2, 2}, {-0.0, NAN, -1, 0})}})[0].value.whole,
              ElementsAre(0, 1, 1, 0));
  EXPECT_THAT(reference::nonzero({{"self", reals({}, {1})}})[0].value.sizes, ElementsAre(1, 0));
}

TEST(Permute, NamesTheSourceOfEachDimension) {
  EXPECT_THAT(reference::permute({{"self", counting({2, 2, 2})}, {"dims", Shape{1, -1, 0}}})[0].value.whole,
              ElementsAre(0, 4, 1, 5, 2, 6, 3, 7));
}

TEST(View, MergesOnlyWhatOneStrideStepsThrough) {
  EXPECT_EQ(reference::view_strides({4, 2, 3}, {20, 6, 2}, {2, 2, 6}), (Shape{40, 20, 2}));
  EXPECT_EQ(reference::view_strides({4, 2, 3}, {20, 6, 2}, {8, 3}), std::nullopt);
  EXPECT_EQ(reference::view_strides({2, 3}, {0, 0}, {6}), Shape{0});
}

TEST(Embedding, CopiesRowsAndTakesNoIndexFromTheEnd) {
  const Args args = {{"weight", reals({3, 2}, {1, 2, 3, 4, 5, 6})}, {"indices", wholes({2, 1}, {2, 0})}};
  EXPECT_THAT(reference::embedding(args)[0].value.real, ElementsAre(5, 6, 1, 2));
  EXPECT_THROW(reference::embedding(args.with({{"indices", wholes({1}, {-1})}})), Invalid);
}

}  // namespace
}  // namespace crossref::movement_test
