// Gives a GPU's results to the shifts and conversions that C++ leaves undefined. Every file of an extension
// includes this, so it declares none of CUDA's names.
#pragma once

#include <crossref_sim/float_overflow.h>

#include <type_traits>

namespace crossref::sim {

// The translator turns `a << b` into `a << shift << b`, and `a <<= b` into `a <<= shift = b`, which keeps the
// precedence. From the width of the type on, NVIDIA's shifts push every bit out, and AMD's start again at 0.
template <bool clamps>
struct Shift {
  template <class T>
  struct Operand {
    T value;

    template <class Count>
    [[gnu::always_inline]] constexpr auto operator<<(Count count) const {
      if constexpr (std::is_convertible_v<Count, unsigned>) {
        return is_past_width(count) ? T{0} : value << unsigned(count) % width;
      } else {
        return value << count;
      }
    }

    template <class Count>
    [[gnu::always_inline]] constexpr auto operator>>(Count count) const {
      if constexpr (std::is_convertible_v<Count, unsigned>) {
        return is_past_width(count) ? value >> (width - 1) >> 1 : value >> unsigned(count) % width;
      } else {
        return value >> count;
      }
    }

    static constexpr unsigned width = 8 * sizeof(T);
    [[gnu::always_inline]] static constexpr bool is_past_width(unsigned count) {
      return clamps && count >= width;
    }
  };

  template <class T>
  struct Amount {
    T count;

    [[gnu::always_inline]] constexpr operator T() const { return count; }
  };

  template <class T>
  [[gnu::always_inline]] constexpr auto operator=(T count) const {
    if constexpr (std::is_integral_v<T>) {
      return Amount<T>{count};
    } else {
      return count;
    }
  }
};

#define CROSSREF_SIM_SHIFT(op)                                                                       \
  template <class T, bool clamps>                                                                    \
    requires std::is_integral_v<T>                                                                   \
  [[gnu::always_inline]] constexpr auto operator op(T value, Shift<clamps>) {                        \
    return typename Shift<clamps>::template Operand<decltype(+value)>{+value};                       \
  }                                                                                                  \
  template <class T, bool clamps>                                                                    \
    requires(!std::is_integral_v<std::remove_reference_t<T>>)                                        \
  [[gnu::always_inline]] constexpr T&& operator op(T && value, Shift<clamps>) {                      \
    return static_cast<T&&>(value);                                                                  \
  }                                                                                                  \
  template <class T, class Count>                                                                    \
    requires std::is_integral_v<T>                                                                   \
  [[gnu::always_inline]] constexpr T& operator op##=(T & value, DeviceShift::Amount<Count> amount) { \
    value = value op shift op amount.count;                                                          \
    return value;                                                                                    \
  }
using DeviceShift = Shift<CROSSREF_SIM_WARP == 32>;
static constexpr DeviceShift shift{};
CROSSREF_SIM_SHIFT(<<)
CROSSREF_SIM_SHIFT(>>)
#undef CROSSREF_SIM_SHIFT

}  // namespace crossref::sim

// A conversion to an integer may be implicit, so the translator cannot find it, and g++ has no flag to make
// it saturate. But -fsanitize=float-cast-overflow calls a hook just before one that is out of range. The hook
// notes what the instruction will give and what a GPU gives, and the instruction is redefined to swap them.
#ifdef __x86_64__
extern "C" {

[[gnu::used, gnu::visibility("hidden")]] inline crossref::sim::abi::Repairs crossref_sim_repairs{};

[[gnu::used, gnu::visibility("hidden")]] inline void __wrap___ubsan_handle_float_cast_overflow(
    const void* conversion, unsigned long value) {
  crossref::sim::abi::plan_repair(conversion, value, CROSSREF_SIM_WARP, &crossref_sim_repairs);
}
}

// The flags may be live, and so may the red zone below the stack.
#define CROSSREF_SIM_REPAIRED(instruction, size, offset)   \
  asm(".macro " instruction size " from, to\n" instruction \
      " \\from, \\to\n"                                    \
      "lea -128(%rsp), %rsp; pushfq\n"                     \
      "cmp crossref_sim_repairs + " offset                 \
      "(%rip), \\to; jne .Lrepaired\\@\n"                  \
      "mov crossref_sim_repairs + " offset                 \
      " + 8(%rip), \\to\n"                                 \
      "movq $0, crossref_sim_repairs + " offset            \
      "(%rip)\n"                                           \
      "movq $0, crossref_sim_repairs + " offset            \
      " + 8(%rip)\n"                                       \
      ".Lrepaired\\@: popfq; lea 128(%rsp), %rsp\n.endm");
CROSSREF_SIM_REPAIRED("cvttss2si", "l", "0")
CROSSREF_SIM_REPAIRED("cvttsd2si", "l", "0")
CROSSREF_SIM_REPAIRED("cvttss2si", "q", "16")
CROSSREF_SIM_REPAIRED("cvttsd2si", "q", "16")
#undef CROSSREF_SIM_REPAIRED
#else
// ARM's conversions saturate.
extern "C" [[gnu::used, gnu::visibility("hidden")]] inline void __wrap___ubsan_handle_float_cast_overflow(
    const void*, unsigned long) {}
#endif
