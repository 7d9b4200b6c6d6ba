// The zoo: CPU kernels as users write them, some sound and most with one fault of a publicly reported kind.
//
// A family is one schema and one function. Each SOUND or FAULTY line makes an op zoo::FAMILY_VARIANT and its
// test, and the function branches on the variant, so a fault is all that parts a kernel from a sound one:
//
//   namespace relu {
//   Family family{.name = "relu", .like = "aten::relu", .schema = "(Tensor x) -> Tensor"};
//   SOUND(plain);
//   FAULTY(loses_nan, nonfinite, float32);  // The check that must fail, and the dtype to run.
//   template <class T> Tensor run(Variant v, const Tensor& x) { ... v == loses_nan ? ... }
//   }
//   TORCH_LIBRARY_FRAGMENT(zoo, library) { relu::family.define(library, relu::run<float>, relu::run<double>);
//   }
//
// `ctest -L zoo` runs them. If a fault is missed or a sound kernel accused, mend crossref, not the kernel.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <torch/library.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "tests/zoo/entries.h"

#define SOUND(variant) [[maybe_unused]] const Variant variant = family.add(#variant, "", "")
#define FAULTY(variant, check, dtype) const Variant variant = family.add(#variant, #check, #dtype)

namespace zoo {

using at::IntArrayRef;
using at::Scalar;
using at::ScalarType;
using at::Tensor;
using MaybeTensor = std::optional<Tensor>;
using Sizes = std::vector<int64_t>;
using Pair = std::tuple<Tensor, Tensor>;
using Triple = std::tuple<Tensor, Tensor, Tensor>;
using Variant = std::size_t;

struct Family {
  const char* name;
  const char* like;
  const char* schema;
  const char* refuses = "";  ///< For --refuses.
  std::vector<Variant> variants;

  Variant add(const char* variant, const char* check, const char* dtype);

  /// The first argument's dtype picks the kernel: `wide` for float64, `whole` for integers and bool, else
  /// `single`. A dtype that has none is "not implemented".
  template <class Result, class... Rest, class First>
  void define(torch::Library& library, Result (*single)(Variant, First, Rest...),
              decltype(single) wide = nullptr, decltype(single) whole = nullptr,
              decltype(single) meta = nullptr) const {
    for (const Variant v : variants) {
      const std::string& op = entries()[v].op;
      library.def((op + schema).c_str());
      const auto call = [=](First first, Rest... rest) -> Result {
        auto* kernel = single;
        if constexpr (std::is_convertible_v<First, Tensor>) {
          if (first.scalar_type() == at::kDouble) kernel = wide;
          if (!first.is_floating_point()) kernel = whole;
          if (first.is_meta()) kernel = meta;
          TORCH_CHECK(kernel != nullptr, "not implemented for ", first.scalar_type());
        }
        return kernel(v, first, rest...);
      };
      library.impl(op.c_str(), torch::dispatch(at::kCPU, decltype(call)(call)));
      if (meta != nullptr) library.impl(op.c_str(), torch::dispatch(at::kMeta, decltype(call)(call)));
    }
  }
};

/// A contiguous tensor in the type that a kernel computes in.
template <class T>
struct Buffer {
  Tensor tensor;
  T* data = nullptr;
  int64_t size = 0;

  Buffer() = default;
  /// Shares the memory of a tensor that needs no conversion.
  explicit Buffer(const Tensor& from)
      : tensor(from.to(c10::CppTypeToScalarType<T>::value).contiguous()),
        data(tensor.data_ptr<T>()),
        size(tensor.numel()) {}
  /// Uninitialized.
  explicit Buffer(IntArrayRef sizes) : Buffer(at::empty(sizes, c10::CppTypeToScalarType<T>::value)) {}

  T& operator[](int64_t i) const { return data[i]; }
  [[nodiscard]] Tensor as(ScalarType dtype) const { return tensor.to(dtype); }
  /// In the dtype and the layout of `model`.
  [[nodiscard]] Tensor like(const Tensor& model) const { return at::empty_like(model).copy_(tensor); }
};

/// Has no data if the tensor is absent.
template <class T>
Buffer<T> load(const MaybeTensor& tensor) {
  return tensor && tensor->defined() ? Buffer<T>(*tensor) : Buffer<T>();
}

template <class T>
constexpr T infinity = std::numeric_limits<T>::infinity();

/// The most blocks along y or z of a CUDA grid.
constexpr int64_t grid_limit = 65535;

/// What `value` becomes in a variable of `dtype`, if that is a half type.
inline double round_to(ScalarType dtype, double value) {
  if (dtype == at::kHalf) return at::Half(static_cast<float>(value));
  return dtype == at::kBFloat16 ? static_cast<double>(at::BFloat16(static_cast<float>(value))) : value;
}

/// The tensor as a kernel sees it that takes its data pointer and never looks at its strides.
Tensor ignoring_strides(const Tensor& tensor);

/// The tensor as a kernel sees it that starts from its storage's pointer.
Tensor ignoring_offset(const Tensor& tensor);

/// Stands in for the order in which threads arrive: it differs from one call to the next.
int64_t next_schedule();

}  // namespace zoo
