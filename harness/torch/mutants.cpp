#include "harness/torch/mutants.h"

#include <ATen/core/ivalue.h>
#include <ATen/ops/ones_like.h>

#include <algorithm>
#include <cmath>

#include "harness/checks/accuracy.h"
#include "harness/torch/operands.h"
#include "harness/torch/torch_types.h"

namespace crossref::harness {
namespace {

using at::Tensor;
using Kind = Parameter::Kind;

/// An edit that applies `change` to a flattened copy of any tensor with at least `least` elements.
Edit on_flat(int64_t least, std::function<void(Tensor&)> change) {
  return [least, change = std::move(change)](const Tensor& tensor) {
    if (tensor.numel() < least) return Tensor();
    Tensor flat = tensor.reshape(-1).clone(c10::MemoryFormat::Contiguous);
    change(flat);
    return flat.view(tensor.sizes());
  };
}

Edit on_floating(Edit edit) {
  return [edit = std::move(edit)](const Tensor& tensor) {
    return tensor.is_floating_point() && tensor.element_size() > 1 ? edit(tensor) : Tensor();
  };
}

Tensor as_if_contiguous(const Tensor& tensor) {
  const Shape sizes = tensor.sizes().vec();
  if (tensor.is_contiguous()) return {};
  const auto stored =
      static_cast<int64_t>(tensor.storage().nbytes()) / tensor.element_size() - tensor.storage_offset();
  if (stored >= tensor.numel()) return tensor.as_strided(sizes, contiguous_strides(sizes));
  // A contiguous read would run past the storage of an expanded tensor, so pad it with zeros.
  Tensor flat = tensor.new_zeros({tensor.numel()});
  flat.narrow(0, 0, stored).copy_(tensor.as_strided({stored}, {1}));
  return flat.view(sizes);
}

Tensor without_offset(const Tensor& tensor) {
  return tensor.storage_offset() == 0 ? Tensor() : tensor.as_strided(tensor.sizes(), tensor.strides(), 0);
}

Tensor without_row_tails(const Tensor& tensor) {
  constexpr int64_t lanes = 4;
  const int64_t width = tensor.dim() == 0 ? 1 : tensor.size(-1);
  if (width < lanes || width % lanes == 0) return {};
  Tensor cut = tensor.clone();
  cut.narrow(-1, width - width % lanes, width % lanes).zero_();
  return cut;
}

/// Rounds float64 to float32, float32 to the precision of float16, and int64 to int32.
Tensor in_lower_precision(const Tensor& tensor) {
  if (tensor.scalar_type() == c10::kDouble) return tensor.to(c10::kFloat).to(c10::kDouble);
  if (tensor.scalar_type() == c10::kLong) return tensor.to(c10::kInt).to(c10::kLong);
  if (tensor.scalar_type() != c10::kFloat) return {};
  const Tensor bits = tensor.clone(c10::MemoryFormat::Contiguous).view(c10::kInt);
  return bits.add(0x1000).bitwise_and(~0x1fff).view(c10::kFloat).where(tensor.isfinite(), tensor);
}

Tensor without_nan(const Tensor& tensor) { return tensor.masked_fill(tensor.isnan(), 0); }
Tensor without_infinity(const Tensor& tensor) { return tensor.nan_to_num(NAN); }

void spoil_the_middle(Tensor& flat) {
  const Tensor middle = flat.narrow(0, flat.numel() / 2, 1);
  if (flat.scalar_type() == c10::kBool) {
    middle.logical_not_();
  } else if (!flat.is_floating_point() && !flat.is_complex()) {
    middle.bitwise_xor_(1);
  } else {
    const c10::ScalarType wide = flat.is_complex() ? c10::kComplexDouble : c10::kDouble;
    const Tensor sizes = flat.to(wide).abs().nan_to_num(0, 0, 0);
    middle.copy_(middle.to(wide).add(sizes.mean().add(sizes[flat.numel() / 2]).div(4)));
  }
}

Tensor in_another_layout(const Tensor& tensor) {
  if (tensor.dim() < 2 || tensor.size(-1) < 2 || tensor.numel() == tensor.size(-1)) return {};
  if (!tensor.is_contiguous()) return tensor.contiguous();
  return tensor.transpose(0, -1).contiguous().transpose(0, -1);
}

class Catalogue {
 public:
  Catalogue(const Subject& subject, DType dtype) : subject_(subject), dtype_(dtype) {}

  std::vector<Mutant> list(int results) {
    const std::vector<Parameter>& parameters = subject_.op->schema.parameters;
    for (int i = 0; i < std::ssize(parameters); ++i) {
      if (parameters[i].kind == Kind::tensor) add_for_tensor(i, parameters[i]);
      add_ignored(i, parameters[i]);
    }
    for (int i = 0; i < results; ++i) add_for_result(i, results == 1 ? "the result" : text("result {}", i));
    return mutants_;
  }

 private:
  /// False for an op that is random or leaves its values uninitialised, which has no single correct result.
  [[nodiscard]] bool has_values() const {
    return !subject_.info.random.misfit && !subject_.info.leaves_unset;
  }

  void add_for_tensor(int index, const Parameter& parameter) {
    const auto add = [&](std::string_view fault, const Edit& edit, bool keeps_memory,
                         bool may_be_right = false) {
      const auto one = [edit, keeps_memory,
                        written = parameter.written](const c10::IValue& value) -> c10::IValue {
        const Tensor edited =
            value.isTensor() && value.toTensor().defined() ? edit(value.toTensor()) : Tensor();
        if (!edited.defined()) return value;
        return written && !keeps_memory ? value.toTensor().copy_(edited) : edited;
      };
      const auto each = [one, parameter](const c10::IValue& value) -> c10::IValue {
        if (!value.isList()) return one(value);
        const c10::impl::GenericList list = list_for(parameter);
        for (const c10::IValue& item : value.toListRef()) list.push_back(one(item));
        return list;
      };
      mutants_.push_back({.name = text("{} {}", fault, parameter.name),
                          .parameter = index,
                          .before = each,
                          .may_be_right = may_be_right});
    };
    if (has_values()) {
      add("ignored stride of", as_if_contiguous, true);
      add("ignored offset of", without_offset, true);
    }
    if (has_values() && !parameter.is_out) {
      add("dropped tail of", without_row_tails, false);
      add("low precision of", in_lower_precision, false, subject_.info.accuracy.accepts_alternatives());
      add("lost NaN of", on_floating(without_nan), false, true);
      add("lost infinity of", on_floating(without_infinity), false, true);
    }
    if (!parameter.written && !parameter.list &&
        std::ranges::count(subject_.info.writes, parameter.name) == 0)
      mutants_.push_back({.name = "overwritten " + parameter.name,
                          .parameter = index,
                          .after = on_flat(1, spoil_the_middle)});
  }

  void add_ignored(int index, const Parameter& parameter) {
    const c10::Argument argument = operator_handle(subject_.op->schema.name).schema().arguments()[index];
    std::function<c10::IValue(const c10::IValue&)> ignore;
    const auto always = [](const c10::IValue& fixed) {
      return [fixed](const c10::IValue&) { return fixed; };
    };
    if (parameter.written || parameter.kind == Kind::device) return;
    if (argument.default_value()) {
      ignore = always(*argument.default_value());
    } else if (parameter.optional) {
      ignore = always({});
    } else if (parameter.list) {
      return;
    } else if (parameter.kind == Kind::boolean) {
      ignore = always(false);
    } else if (parameter.kind == Kind::real || parameter.kind == Kind::scalar) {
      ignore = always(parameter.name.find("eps") == std::string::npos ? c10::IValue(1.0) : c10::IValue(1e-5));
    } else if (parameter.kind == Kind::integer) {
      ignore = always(parameter.name.find("dim") == std::string::npos ? 1 : -1);
    } else if (parameter.kind == Kind::tensor && index > 0 && has_values()) {
      ignore = [](const c10::IValue& value) {
        return value.isTensor() && value.toTensor().is_floating_point() ? at::ones_like(value.toTensor())
                                                                        : value;
      };
    }
    if (ignore) {
      mutants_.push_back({.name = "ignored argument " + parameter.name,
                          .parameter = index,
                          .before = ignore,
                          .may_be_right = subject_.info.accuracy.accepts_alternatives() || !has_values()});
    }
  }

  void add_for_result(int index, const std::string& result) {
    const auto add = [&](std::string_view fault, Edit edit, bool may_be_right = false) {
      mutants_.push_back({.name = text("{} {}", fault, result),
                          .result = index,
                          .after = std::move(edit),
                          .may_be_right = may_be_right});
    };
    if (has_values()) {
      add("one wrong element in", on_flat(1, spoil_the_middle));
      add("unwritten tail of",
          on_flat(17, [](Tensor& flat) { flat.slice(0, flat.numel() / 16 * 16).zero_(); }));
      add("first block only of", on_flat(257, [](Tensor& flat) { flat.slice(0, 256).zero_(); }));
      add("swapped neighbours in",
          on_flat(2, [](Tensor& flat) { flat.slice(0, -2).copy_(flat.slice(0, -2).flip(0)); }), true);
      add("low precision of", in_lower_precision);
      const double factor = 1 + std::max(16 * unit_roundoff(is_whole(dtype_) ? DType::float32 : dtype_),
                                         dtype_ == DType::float64 ? 0x1p-30 : 0x1p-12);
      add("wrong scale of", on_floating([factor](const Tensor& tensor) { return tensor.mul(factor); }));
      add("stray NaN in", on_floating(on_flat(1, [](Tensor& flat) { flat.slice(0, -1).fill_(NAN); })));
      add("lost NaN in", on_floating(without_nan), true);
    }
    const std::vector<std::string>& returns = subject_.op->schema.returns;
    if (index >= std::ssize(returns) || !returns[index].empty()) return;
    add("wrong layout of", in_another_layout, true);
    mutants_.back().replaces = true;
    add("wrong dtype of", [](const Tensor& tensor) {
      return tensor.to(tensor.scalar_type() == c10::kDouble ? c10::kFloat : c10::kDouble);
    });
    mutants_.back().replaces = true;
  }

  const Subject& subject_;
  DType dtype_;
  std::vector<Mutant> mutants_;
};

}  // namespace

std::vector<Mutant> mutants_of(const Subject& subject, DType dtype, int results) {
  return Catalogue(subject, dtype).list(results);
}

}  // namespace crossref::harness
