// The instructions of sm_80 from which a pipelined product of 16-bit matrices is built.
//
// A warp holds a matrix in *fragments*, spread over its lanes' registers. Every fragment is made of 8 x 8
// squares, and in each square lane `l` has row `l / 4`, columns `l % 4 * 2` and the next. So a *quad* of four
// neighbouring lanes shares a row.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/device/vendor.cuh"

namespace fused {

constexpr int warp_lanes = 32;
constexpr int quad_lanes = 4;

FUSED_DEVICE int lane_in_warp() { return threadIdx.x % warp_lanes; }
FUSED_DEVICE int row_in_square() { return lane_in_warp() / quad_lanes; }
FUSED_DEVICE int column_in_square() { return threadIdx.x % quad_lanes * 2; }

/// 16 x 16 elements of 16 bits. Each register has this lane's two elements of one square.
struct Operand {
  std::uint32_t squares[4];
};

/// 16 x 8 floats: two squares, one above the other.
struct Accumulator {
  float squares[2][2];
};

FUSED_DEVICE std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Starts to copy 16 aligned bytes from global to shared memory. Unless `real`, it reads nothing and writes
/// zeros.
FUSED_DEVICE void start_copy(void* to, const void* from, bool real) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(real ? 16 : 0)
               : "memory");
}

/// Makes a group of the copies that this thread has started since its last group.
FUSED_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all but the newest `Pending` of this thread's groups. Other threads need a barrier after that.
template <int Pending>
FUSED_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// Reads four squares from shared memory. Lane `l` gives row `l % 8` of square `l / 8`, aligned to 16 bytes.
FUSED_DEVICE Operand load_squares(const void* row) {
  Operand x;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x.squares[0]), "=r"(x.squares[1]), "=r"(x.squares[2]), "=r"(x.squares[3])
               : "r"(shared_address(row))
               : "memory");
  return x;
}

/// The same, but it transposes each square.
FUSED_DEVICE Operand load_squares_transposed(const void* row) {
  Operand x;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x.squares[0]), "=r"(x.squares[1]), "=r"(x.squares[2]), "=r"(x.squares[3])
               : "r"(shared_address(row))
               : "memory");
  return x;
}

/// Rounds a lane's two elements of a square into one register.
template <class T>
FUSED_DEVICE std::uint32_t narrow_pair(const float (&pair)[2]) {
  std::uint32_t both;
  if constexpr (std::is_same_v<T, __half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(pair[1]), "f"(pair[0]));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(pair[1]), "f"(pair[0]));
  }
  return both;
}

/// Adds `a b^T`, which is 16 x 16, to two accumulators that lie side by side. The squares of `a` go down and
/// then across, and those of `b` across and then down. The whole warp must call it.
template <class T>
FUSED_DEVICE void add_product(const Operand& a, const Operand& b, Accumulator* sums) {
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    auto& c = sums[side].squares;
#define FUSED_MMA(type)                                                                      \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                        \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"        \
               : "+f"(c[0][0]), "+f"(c[0][1]), "+f"(c[1][0]), "+f"(c[1][1])                  \
               : "r"(a.squares[0]), "r"(a.squares[1]), "r"(a.squares[2]), "r"(a.squares[3]), \
                 "r"(b.squares[2 * side]), "r"(b.squares[2 * side + 1]))
    if constexpr (std::is_same_v<T, __half>) {
      FUSED_MMA("f16");
    } else {
      FUSED_MMA("bf16");
    }
#undef FUSED_MMA
  }
}

}  // namespace fused
