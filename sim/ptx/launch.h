// Runs one launch of a PTX kernel on the CPU, to its end, with every check on. One launch runs at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/memory/launch_limits.h"
#include "sim/ptx/module.h"

namespace crossref::sim::ptx {

/// Addresses from here up are the generic ones of shared and local memory. No allocation may lie there.
inline constexpr std::uint64_t first_reserved_address = std::uint64_t{0xf0} << 48;

struct Overlap;

struct Launch {
  const Kernel* kernel{};
  Dim3 grid{1, 1, 1}, block{1, 1, 1};
  Dim3 cluster{1, 1, 1};  ///< In blocks. It divides the grid.
  std::size_t dynamic_shared{};
  /// What cudaFuncSetAttribute has allowed the kernel, or 0.
  std::size_t dynamic_shared_allowed{};
  std::span<const std::byte> parameters;  ///< Laid out as Kernel::parameters says.
  /// The allocation that holds an address, even if it has been freed. If none does, one that the address is
  /// close to, for the message, or else null.
  std::function<Allocation*(std::uint64_t address)> find;
  std::function<void(const std::string&)> print;  ///< For printf in a kernel. It may be empty.
  SourceLine launched_at;                         ///< For an illegal launch. It may be unknown.
  /// The most work that the warps may do together, or 0 for no limit. An instruction of a warp is one unit,
  /// and a matrix product or a bulk copy is as many as would take the same time.
  std::uint64_t budget{};
  /// The most threads that may share the blocks. The outcome is that of one, and they call `find` in turn.
  unsigned threads = 1;
  /// A long launch calls it several times a second, on the calling thread. Its argument gives a line that
  /// says how far the launch has come. It may be empty.
  std::function<void(const std::function<std::string()>& describe)> progress;
  /// For a cooperative launch, the zeroed memory that grid.sync() finds through %envreg1 and %envreg2.
  std::uint64_t grid_workspace{};
  /// Null if no other kernel can overlap it. A dependent launch needs one with Overlap::find_unfinished.
  Overlap* overlap{};
  bool is_dependent{};
  std::uint64_t seed{};  ///< It chooses the errors of `.approx` instructions.
};

enum class Ending : std::uint8_t {
  finished,        ///< It may still have faults, such as races.
  illegal_launch,  ///< Nothing ran.
  illegal_address,
  misaligned_address,
  stopped,    ///< At another fault, such as a divergent barrier or an endless loop.
  assertion,  ///< A device-side assertion failed. That is an error and no fault.
  trap,
  unsupported,  ///< It reached something that the engine cannot run.
  too_large,    ///< It is past the budget, or past the memory that the checks may use.
};

/// The bytes of one allocation that a launch has accessed, with a line that did so.
struct Footprint {
  Allocation* allocation{};
  ByteSet read, written;
  ByteSet atomic;  ///< Accessed by atomics, which are in neither of the other two sets.
  /// Scratch memory that the launch wrote and read back, whose contents depend on undefined values. It stays
  /// unset.
  ByteSet undefined;
  SourceLine read_at, written_at, atomic_at;
};

struct Outcome {
  Ending ending = Ending::finished;
  /// For `assertion`, `trap`, `unsupported` and `too_large`: what happened, with the kernel's name and line.
  std::string message;
  std::vector<Fault> faults;  ///< The first few, no two with the same kind and lines.
  /// The cause of Footprint::undefined, which is a fault only if something goes on to read those bytes.
  std::vector<Fault> faults_in_scratch;
  std::vector<Footprint> footprints;
  std::uint64_t work{};  ///< In the units of Launch::budget.
  /// If it is past the budget, about the work of the whole launch, or 0 if that is unknown.
  std::optional<double> expected_work;
  unsigned threads = 1;  ///< How many shared the blocks.
};

/// It adds what the kernel writes to Allocation::set.
Outcome run(const Launch& launch);

}  // namespace crossref::sim::ptx
