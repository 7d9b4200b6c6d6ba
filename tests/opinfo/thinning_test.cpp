// Which samples a dtype or a form keeps.
#include "opinfo/samples/thinning.h"

#include <gmock/gmock.h>

#include <algorithm>

namespace crossref::thinning_test {
namespace {

using testing::ElementsAre;

std::vector<std::string> kept(const Generator& samples, const SampleRequest& request = {}) {
  Sampler s(request, "test::op", {});
  samples(s);
  std::vector<std::string> names;
  for (const Sample& sample : s.samples()) names.push_back(sample.name);
  return names;
}

void four_kinds(Sampler& s) {
  for (const char* name : {"size/3", "layout/3/self:sliced", "ties/3", "alpha/2"})
    s.add(name, {{"self", s.tensor({3})}});
}

void many_mixes(Sampler& s) {
  s.mixes(60, {"self"}, [&](Random&) { return Arguments{{"self", s.tensor({3, 4})}}; });
}

TEST(Thinning, TheFirstRuleThatMatchesInTheDtypeDecides) {
  const Generator samples = thinned(
      four_kinds, {.rules = {{.dtypes = {DType::float32}, .axes = {Axis::layout}},
                             {.axes = {Axis::layout}, .prefixes = {"alpha/"}, .one_in = Thinning::never}}});
  EXPECT_THAT(kept(samples), ElementsAre("size/3", "layout/3/self:sliced", "ties/3"));
  EXPECT_THAT(kept(samples, {.dtype = DType::int8}), ElementsAre("size/3", "ties/3"));
}

TEST(Thinning, LeavesTheSamplesOfEarlierGeneratorsAlone) {
  const auto last = [](const std::vector<Sample>& all) { return std::set{all.back().name}; };
  const Generator own = [](Sampler& s) { s.add("own", {}); };
  EXPECT_THAT(
      kept(all_of({own, thinned(four_kinds, {.rules = {{.pick = last}}, .otherwise = Thinning::never})})),
      ElementsAre("own", "alpha/2"));
}

TEST(Thinning, TheShareDependsOnTheDtypeButNotOnTheSeed) {
  const auto numbers = [](DType dtype, uint64_t seed) {
    std::vector<std::string> names =
        kept(thinned(many_mixes, by_geometry(3)), {.dtype = dtype, .seed = seed});
    for (std::string& name : names) name.resize(name.find('/', sizeof("mix")));
    return names;
  };
  EXPECT_THAT(numbers(DType::float32, 0), testing::SizeIs(60));
  EXPECT_THAT(numbers(DType::float16, 0), testing::SizeIs(testing::AllOf(testing::Gt(10), testing::Lt(30))));
  EXPECT_EQ(numbers(DType::float16, 0), numbers(DType::float16, 1));
  EXPECT_NE(numbers(DType::float16, 0), numbers(DType::bfloat16, 0));
}

TEST(Thinning, ARequestWithCrossingsCanBeExempt) {
  const Generator samples =
      thinned(four_kinds, {.otherwise = Thinning::never, .keeps_all_when_crossing = true});
  EXPECT_THAT(kept(samples), testing::IsEmpty());
  EXPECT_THAT(kept(samples, {.crossings = 1}), testing::SizeIs(4));
}

TEST(Thinning, LimitsTheSamplesThatVaryTheLayoutOfOut) {
  const Generator two_calls = [](Sampler& s) {
    for (const int64_t size : {3, 4}) s.layouts(label({size}), {{"self", s.tensor({size})}});
  };
  const auto flagged = [&](DType dtype) {
    Sampler s({.dtype = dtype}, "test::op", {});
    thinned(two_calls, {.out_layouts = {.limit = 1, .unlimited_in = {DType::float32}}})(s);
    return std::ranges::count_if(s.samples(), is_layout_base);
  };
  EXPECT_EQ(flagged(DType::float32), 2);
  EXPECT_EQ(flagged(DType::float16), 1);
}

}  // namespace
}  // namespace crossref::thinning_test
