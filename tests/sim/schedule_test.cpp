// The virtual GPU's long launches: on several threads, and past the budget.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <numeric>

#include "sim/ptx/launch.h"

namespace crossref::sim::ptx {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

constexpr unsigned blocks = 400, words = blocks * 32;

/// Each block first does about 3,000 units of work. %b is its number, and %t the thread's in the grid. %in is
/// set, %out is unset, and %x and %y are the thread's words of them.
std::string module_with(const std::string& body) {
  return R"(.version 8.3
.target sm_90
.address_size 64
.extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
.global .b8 text[3] = {37, 100, 0};
.visible .entry test(.param .u64 in, .param .u64 out) {
.reg .b64 %in, %out, %x, %y, %d; .reg .b32 %b, %t, %r, %s; .reg .pred %p; .local .align 4 .b8 kept[4];
mov.u32 %b, %ctaid.x; mov.u32 %t, %tid.x; mad.lo.u32 %t, %b, 32, %t; ld.param.u64 %in, [in]; ld.param.u64 %out, [out];
mad.wide.u32 %x, %t, 4, %in; mad.wide.u32 %y, %t, 4, %out; mov.u32 %r, 0;
busy: add.u32 %r, %r, 1; setp.lt.u32 %p, %r, 1000; @%p bra busy;
)" + body +
         "\nret;\n}\n";
}

struct Observed {
  Outcome outcome;
  std::vector<std::uint32_t> in, out;
  std::string faults, uses, printed, progress;
};

std::string describe_set(const ByteSet& set) {
  std::string text;
  for (const auto& [from, to] : set.ranges(0, 4 * words))
    text += std::to_string(from) + "-" + std::to_string(to) + " ";
  return text + "; ";
}

Observed launch(const std::string& body, unsigned threads, std::uint64_t budget = 0, unsigned cluster = 1) {
  Observed seen{.in = std::vector<std::uint32_t>(words), .out = std::vector<std::uint32_t>(words, ~0U)};
  std::iota(seen.in.begin(), seen.in.end(), 0);
  std::byte text[3];
  constexpr std::uint64_t apart = 1 << 24;
  const auto bytes = [](auto& values) { return reinterpret_cast<std::byte*>(values.data()); };
  Allocation memory[] = {{.address = apart, .size = 4 * words, .data = bytes(seen.in), .name = "in"},
                         {.address = 2 * apart, .size = 4 * words, .data = bytes(seen.out), .name = "out"},
                         {.address = 3 * apart, .size = sizeof text, .data = text}};
  memory[0].set.add(0, 4 * words);
  Module module(
      module_with(body), "test.ptx",
      [&](const std::string&, std::size_t) -> Allocation& { return memory[2]; }, architectures.back());
  const std::uint64_t parameters[] = {memory[0].address, memory[1].address};
  seen.outcome =
      run({.kernel = module.find_kernel("test"),
           .grid = {blocks, 1, 1},
           .block = {32, 1, 1},
           .cluster = {cluster, 1, 1},
           .parameters = std::as_bytes(std::span(parameters)),
           .find = [&](std::uint64_t address) { return &memory[(address + apart / 2) / apart - 1]; },
           .print = [&](const std::string& line) { seen.printed += line + " "; },
           .budget = budget,
           .threads = threads,
           .progress = [&](const auto& line) { seen.progress += line() + "\n"; }});
  for (const Fault& fault : seen.outcome.faults) seen.faults += fault.message + "\n";
  for (const Footprint& use : seen.outcome.footprints) {
    seen.uses += use.allocation->name + ": " + describe_set(use.read) + describe_set(use.written) +
                 describe_set(use.atomic) + describe_set(use.allocation->set) + describe(use.read_at) +
                 describe(use.written_at) + describe(use.atomic_at) + "\n";
  }
  return seen;
}

/// Returns what four threads give, which must be what one gives.
Observed same_on_threads(const std::string& body, std::uint64_t budget = 0, unsigned cluster = 1) {
  const Observed one = launch(body, 1, budget, cluster);
  Observed many = launch(body, 4, budget, cluster);
  EXPECT_EQ(one.outcome.threads, 1);
  EXPECT_EQ(one.outcome.ending, many.outcome.ending);
  EXPECT_EQ(one.outcome.work, many.outcome.work);
  EXPECT_EQ(one.outcome.expected_work, many.outcome.expected_work);
  EXPECT_EQ(one.faults, many.faults);
  EXPECT_EQ(one.uses, many.uses);
  EXPECT_EQ(one.printed, many.printed);
  EXPECT_TRUE(one.in == many.in && one.out == many.out);
  return many;
}

/// Runs the statement in one block only, and gives it a line of its own.
std::string in_block(unsigned block, const std::string& statement) {
  return "setp.eq.u32 %p, %b, " + std::to_string(block) + ";\n@%p " + statement + ";\n";
}

const std::string doubling = "ld.global.u32 %r, [%x]; add.u32 %r, %r, %r; st.global.u32 [%x], %r;\n";

TEST(Threads, ShareBlocksThatKeepApart) {
  const Observed seen = same_on_threads(doubling + in_block(300, "st.global.u32 [%y], %r") +
                                        in_block(200, "st.global.u32 [%y], %t"));
  EXPECT_EQ(seen.outcome.threads, 4);
  EXPECT_EQ(seen.faults, "");
  EXPECT_EQ(seen.in.back(), 2 * (words - 1));
}

TEST(Threads, FindARaceBetweenAnyTwoLateBlocks) {
  for (const unsigned other : {10, 150, 298, 299}) {
    for (const auto& [first, second] : {std::pair{"st.global.u32 [%d], %t", "st.global.u32 [%d], %t"},
                                        {"ld.global.u32 %r, [%d]", "st.global.u32 [%d], %b"},
                                        {"st.global.u32 [%d], %b", "ld.global.u32 %r, [%d]"},
                                        {"red.global.add.u32 [%d], 1", "ld.global.u32 %r, [%d]"},
                                        {"st.global.u32 [%d], %b", "red.global.add.u32 [%d], 1"},
                                        {"red.cta.global.add.u32 [%d], 1", "red.global.add.u32 [%d], 1"}}) {
      const Observed seen = same_on_threads("mov.u32 %s, %tid.x; mad.wide.u32 %d, %s, 4, %in;\n" +
                                            in_block(other, first) + in_block(300, second));
      EXPECT_THAT(seen.faults, HasSubstr("block (" + std::to_string(other) + ",0,0)"))
          << first << ", " << second;
    }
  }
}

TEST(LongLaunch, FindsALateRaceInWhatLookedLikeAnInput) {
  const std::string reads = "ld.global.u32 %r, [%x]; st.global.u32 [%y], %r;\n";
  const Observed seen = same_on_threads(reads + in_block(300, "st.global.u32 [%x+-12800], 0"));
  EXPECT_THAT(seen.faults, ContainsRegex("race on global memory.*block .300.*block .200"));
  const Observed sound =
      same_on_threads(reads + "add.u32 %r, %r, 1;" + in_block(300, "st.global.u32 [%x], %r"));
  EXPECT_EQ(sound.faults, "");
  EXPECT_EQ(sound.in[300 * 32], 300 * 32 + 1);
}

TEST(Threads, UndoTheirWorkAtAFault) {
  const Observed seen = same_on_threads(doubling + in_block(350, "st.global.u32 [%y+1000000], %r"));
  EXPECT_EQ(seen.outcome.ending, Ending::illegal_address);
  EXPECT_EQ(seen.in[350 * 32], 2 * 350 * 32);
  EXPECT_EQ(seen.in[351 * 32], 351 * 32);
}

TEST(Threads, KeepTheOrderOfAtomics) {
  const Observed sum = same_on_threads(
      "cvt.rn.f32.u32 %r, %t; rcp.rn.f32 %r, %r; min.f32 %r, %r, 1.0;\n"
      "red.global.add.f32 [%in], %r;");
  EXPECT_EQ(sum.outcome.threads, 4);
  const Observed tickets = same_on_threads("atom.global.add.u32 %r, [%in], 1; st.global.u32 [%y], %r;");
  EXPECT_EQ(tickets.outcome.threads, 4);
  EXPECT_EQ(tickets.out.back(), words - 1);
}

TEST(Threads, KeepTheOrderOfBulkReductions) {
  const Observed seen = same_on_threads(R"({ .shared .align 16 .b32 tile[32];
    mov.u32 %s, %tid.x; mov.u32 %r, tile; mad.lo.u32 %s, %s, 4, %r;
    add.u32 %r, %t, 1; cvt.rn.f32.u32 %r, %r; rcp.rn.f32 %r, %r; st.shared.u32 [%s], %r;
    fence.proxy.async; bar.sync 0; elect.sync _|%p, -1;
    @%p cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%in], [tile], 128;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; })");
  EXPECT_EQ(seen.faults, "");
  EXPECT_EQ(seen.outcome.threads, 4);
}

TEST(Threads, KeepAClusterTogether) {
  const Observed seen =
      same_on_threads(R"(st.global.u32 [%y], %t; barrier.cluster.arrive; barrier.cluster.wait;
    xor.b32 %r, %t, 32; mad.wide.u32 %d, %r, 4, %out; ld.global.u32 %r, [%d]; st.global.u32 [%x], %r;)",
                      0, 2);
  EXPECT_EQ(seen.faults, "");
  EXPECT_EQ(seen.outcome.threads, 4);
  EXPECT_EQ(seen.in.back(), words - 33);
}

// A block spoils the flag between the other two, which only a machine that runs all three can see.
TEST(Threads, FindARaceThatAThirdBlockCauses) {
  const std::string place = "mov.u32 %s, %tid.x; setp.ne.u32 %p, %s, 0; @%p ret;\n";
  for (const unsigned spoiler : {297, 298, 299}) {
    const Observed seen = same_on_threads(
        place + in_block(296, "st.global.u32 [%in+4], 7") + in_block(296, "st.release.gpu.u32 [%in], 1") +
        in_block(spoiler, "st.relaxed.gpu.u32 [%in], 2") + in_block(300, "ld.acquire.gpu.u32 %r, [%in]") +
        in_block(300, "ld.global.u32 %r, [%in+4]"));
    EXPECT_THAT(seen.faults, HasSubstr("race on global memory"));
  }
}

TEST(Threads, LeaveBlocksThatWaitForEachOtherToOne) {
  const Observed seen = same_on_threads(doubling + in_block(390, "st.release.gpu.u32 [%y], 0") + R"(
    setp.ne.u32 %p, %b, 100; @%p ret;
    wait: ld.acquire.gpu.u32 %r, [%y+37120]; setp.ne.u32 %p, %r, 0; @%p bra wait;)");
  EXPECT_EQ(seen.outcome.ending, Ending::finished);
  EXPECT_EQ(seen.outcome.threads, 1);
}

TEST(Threads, PrintOnceAndInOrder) {
  const Observed seen =
      same_on_threads(R"(rem.u32 %r, %t, 3200; setp.ne.u32 %p, %r, 0; @%p ret; st.local.u32 [kept], %b;
    { .param .b64 format; .param .b64 values; .param .b32 count;
      cvta.global.u64 %d, text; st.param.b64 [format], %d; cvta.local.u64 %d, kept; st.param.b64 [values], %d;
      call.uni (count), vprintf, (format, values); })");
  EXPECT_EQ(seen.printed, "0 100 200 300 ");
}

TEST(Threads, JudgeUnsetValuesAsOneDoes) {
  const std::string reads = in_block(320, "ld.global.u32 %r, [%y]") + in_block(220, "ld.global.u32 %r, [%y]");
  const Observed dropped = same_on_threads(reads + doubling);
  EXPECT_EQ(dropped.faults, "");
  EXPECT_EQ(dropped.outcome.threads, 4);
  const Observed used = same_on_threads(reads + "st.global.u32 [%x], %r;");
  EXPECT_THAT(used.faults, ContainsRegex("unset global memory.*block .220"));
  EXPECT_EQ(used.outcome.threads, 4);
}

TEST(Threads, GiveTheSameLeftoversInRegisters) {
  EXPECT_EQ(same_on_threads("st.global.u32 [%y], %s; mov.u32 %s, %t;").outcome.threads, 4);
}

TEST(Threads, GiveTheSameClock) {
  same_on_threads(in_block(200, "mov.u32 %r, %clock") + in_block(300, "mov.u32 %r, %clock") +
                  "st.global.u32 [%y], %r;");
}

TEST(Threads, RunOutOfBudgetWhereOneDoes) {
  const std::string slow_end =
      "setp.lt.u32 %p, %b, 300; @%p ret; more: add.u32 %r, %r, 1; setp.lt.u32 %p, %r, 9000; @%p bra more;\n";
  EXPECT_EQ(same_on_threads(slow_end + doubling, 2'000'000).outcome.ending, Ending::too_large);
}

TEST(LongLaunch, ShowsItsProgress) {
  EXPECT_THAT(launch("", 1).progress,
              ContainsRegex("kernel test: [0-9]+ of 400 blocks done, about [0-9]+ s left"));
}

TEST(Budget, NamesExactlyTheBlocksThatRan) {
  const std::string marks = "st.global.u32 [%y], 0;";
  const Observed seen = launch(marks, 1, 600'000);
  ASSERT_EQ(seen.outcome.ending, Ending::too_large);
  std::string ran = "0 to 7";
  int count = 8;
  for (unsigned block = 8; block < blocks; ++block) {
    if (seen.out[32 * block] != 0) continue;
    ran += (block == blocks - 1 ? " and " : ", ") + std::to_string(block);
    ++count;
  }
  EXPECT_GT(count, 12);
  EXPECT_THAT(seen.outcome.message, HasSubstr("has 400 blocks, of which " + std::to_string(count) +
                                              " ran to the end: " + ran + "."));
  EXPECT_NEAR(seen.outcome.expected_work.value(), launch(marks, 1).outcome.work, 1);
}

TEST(Budget, ReportsTheFaultsOfItsSample) {
  EXPECT_THAT(launch("ld.global.u32 %r, [%x+4];", 1, 600'000).faults,
              ContainsRegex("out-of-bounds read.*block .399"));
  const Observed unset =
      launch(in_block(399, "ld.global.u32 %r, [%y]") + "st.global.u32 [%x], %r;", 1, 600'000);
  EXPECT_THAT(unset.faults, ContainsRegex("unset global memory.*block .399"));
  EXPECT_EQ(launch("ld.global.u32 %r, [%y];" + doubling, 1, 600'000).faults, "");
}

TEST(Budget, DoesNotAccuseABlockThatWaitsForOneThatWasLeftOut) {
  const std::string in_turn = R"(wait: ld.acquire.gpu.u32 %r, [%in]; setp.lt.u32 %p, %r, %b; @%p bra wait;
                                 add.u32 %r, %b, 1; st.release.gpu.u32 [%in], %r;)";
  EXPECT_EQ(launch(in_turn, 1).outcome.ending, Ending::finished);
  const Observed seen = launch(in_turn, 1, 600'000);
  EXPECT_EQ(seen.faults, "");
  EXPECT_THAT(seen.outcome.message, HasSubstr("8 ran to the end and 1 ran in part: 0 to 7 and 399."));
}

TEST(Budget, StopsABlockThatIsTooLongByItself) {
  const Observed seen = launch("more: add.u32 %r, %r, 1; setp.ne.u32 %p, %r, 0; @%p bra more;", 4, 100'000);
  EXPECT_THAT(seen.outcome.message, HasSubstr("0 ran to the end and 1 ran in part: 0."));
  EXPECT_LT(seen.outcome.work, 200'000);
}

}  // namespace
}  // namespace crossref::sim::ptx
