#include "harness/cases/inputs.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/input_error.h"
#include "harness/torch/catalog.h"
#include "harness/torch/codec.h"
#include "opinfo/case/safetensors.h"
#include "opinfo/op_info.h"

namespace crossref::harness {
namespace {

Outputs call_reference(const std::string& op, const Arguments& args, uint64_t seed) {
  const Operator* known = find_operator(op);
  const OpInfo* info = find_op(op);
  if (known == nullptr || info == nullptr) throw InputError(text("{} has no reference in the registry", op));
  return info->reference(make_inputs(bind_arguments(known->schema, args, op), seed).values);
}

Array earlier_result(const std::string& name, const TensorSpec& tensor, uint64_t seed) {
  const EarlierCall& call = *tensor.from;
  const auto fail = [&](const std::string& cause) {
    return InputError(text("args.{}.from: {}", name, cause));
  };
  Outputs results;
  try {
    results = call_reference(call.op, call.args, seed);
  } catch (const std::runtime_error& error) {
    throw fail(text("the call of {} gives no result: {}", call.op, error.what()));
  }
  if (call.output >= std::ssize(results)) throw fail(text("{} has only {} outputs", call.op, results.size()));
  const Array& result = results[call.output].value;
  if (result.sizes != tensor.sizes)
    throw fail(text("the result has sizes {}, not {}", bracketed(result.sizes), bracketed(tensor.sizes)));
  if (is_complex(tensor.dtype)) throw fail("the result is not complex");
  return cast(result, tensor.dtype);
}

Array own_values(const std::string& name, const TensorSpec& tensor, uint64_t seed) {
  if (tensor.from) return earlier_result(name, tensor, seed);
  if (tensor.stored) {
    return decode(tensor.dtype, tensor.sizes, contiguous_strides(tensor.sizes),
                  read_stored(*tensor.stored, tensor.dtype, tensor.sizes).data());
  }
  return generate(tensor.fill, tensor.dtype, tensor.sizes, seed,
                  tensor.fill_name.empty() ? name : tensor.fill_name);
}

/// False only if no two elements can share memory.
bool may_overlap(const Shape& sizes, const Shape& strides) {
  Shape order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t dim) { return strides[dim]; });
  int64_t reach = 0;
  for (const int64_t dim : order) {
    if (sizes[dim] > 1 && strides[dim] <= reach) return numel(sizes) > 0;
    reach += (sizes[dim] - 1) * strides[dim];
  }
  return false;
}

struct View {
  const TensorSpec* spec;
  Array* values;
};

/// Makes overlapping views agree: the first value written to each storage location wins. `views[0]` owns the
/// storage.
void share_storage(const std::vector<View>& views) {
  const DType dtype = views[0].spec->dtype;
  int64_t elements = 0;
  for (const View& view : views) elements = std::max(elements, view.spec->storage_elements());
  Array storage = Array::zeros(dtype, {elements});
  std::vector<bool> taken(elements);
  const int64_t parts = is_complex(dtype) ? 2 : 1;
  for (const auto& [spec, values] : views) {
    int64_t next = 0;
    for_each_offset(spec->sizes, values->strides, [&, offset = spec->offset, from = values](int64_t at) {
      const int64_t place = offset + at;
      if (!taken[place] && is_whole(dtype)) storage.whole[place] = from->whole[next];
      if (!taken[place] && !is_whole(dtype))
        std::copy_n(&from->real[next * parts], parts, &storage.real[place * parts]);
      taken[place] = true;
      ++next;
    });
  }
  for (const auto& [spec, values] : views) {
    *values = strided_copy(storage, spec->sizes, values->strides, spec->offset);
    values->strides = spec->actual_strides();
    values->offset = spec->offset;
  }
}

}  // namespace

Inputs make_inputs(Arguments bound, uint64_t seed) {
  Inputs inputs{.specs = std::move(bound)};
  inputs.values.items.reserve(inputs.specs.items.size());
  bool shares = false;
  for (const auto& [name, value] : inputs.specs.items) {
    inputs.values.items.push_back(
        {name, map_tensors<Array>(name, value, [&](const std::string& tensor_name, const TensorSpec& tensor) {
           Array array = own_values(tensor_name, tensor, seed);
           array.strides = tensor.actual_strides();
           array.offset = tensor.offset;
           shares = shares || !tensor.view_of.empty() ||
                    (tensor.strides && may_overlap(array.sizes, array.strides));
           return array;
         })});
  }
  if (!shares) return inputs;
  std::map<std::string, Array*> arrays;
  inputs.values.for_each_tensor([&](const std::string& name, Array& array) { arrays[name] = &array; });
  std::map<std::string, std::vector<View>> storages;
  inputs.specs.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
    std::vector<View>& views = storages[tensor.view_of.empty() ? name : tensor.view_of];
    views.insert(tensor.view_of.empty() ? views.begin() : views.end(), {&tensor, arrays[name]});
  });
  for (const auto& [owner, views] : storages) {
    if (views.size() > 1 || may_overlap(views[0].values->sizes, views[0].values->strides))
      share_storage(views);
  }
  return inputs;
}

void check_earlier_calls(const Arguments& args, const std::string& origin) {
  args.for_each_tensor([&](const std::string& name, const TensorSpec& tensor) {
    if (!tensor.from) return;
    const std::string place = text("{}: args.{}.from", origin, name);
    const Operator* op = find_operator(tensor.from->op);
    if (op == nullptr || find_op(tensor.from->op) == nullptr) {
      std::vector<std::string> known;
      for (const OpInfo* info : all_ops()) known.push_back(info->name);
      throw InputError(text("{}: {}", place, unknown_name("registry op", tensor.from->op, known)));
    }
    check_earlier_calls(bind_arguments(op->schema, tensor.from->args, place), place);
  });
}

std::vector<TensorSpec> predict(const std::string& op, const Arguments& args, uint64_t seed) {
  std::vector<TensorSpec> results;
  try {
    for (const Output& output : call_reference(op, args, seed))
      results.push_back({.dtype = output.value.dtype, .sizes = output.value.sizes});
  } catch (const Invalid&) {
    return {};
  } catch (const Undefined&) {
    return {};
  } catch (const Uncovered&) {
    return {};
  }
  return results;
}

const Array& tensor_named(const Args& args, const std::string& name) {
  const Array* found = nullptr;
  args.for_each_tensor(
      [&](const std::string& own, const Array& array) { found = own == name ? &array : found; });
  if (found == nullptr) no_such_argument(name, "tensor");
  return *found;
}

}  // namespace crossref::harness
