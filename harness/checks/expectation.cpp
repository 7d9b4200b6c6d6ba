#include "harness/checks/expectation.h"

#include <algorithm>

#include "harness/cases/find_subject.h"

namespace crossref::harness {

namespace {

/// The name of a written argument that overlaps another argument, which makes the result depend on the order
/// of the writes, or "" if there is none. Only a pointwise op may write exactly the tensor that it reads.
std::string overlapping_target(const Subject& subject, const Arguments& args) {
  std::string found;
  args.for_each_tensor([&](const std::string& name, const TensorSpec& target) {
    if (!subject.op->schema.find(name.substr(0, name.find('[')))->written) return;
    args.for_each_tensor([&](const std::string& other_name, const TensorSpec& other) {
      const bool share = (target.view_of.empty() ? name : target.view_of) ==
                         (other.view_of.empty() ? other_name : other.view_of);
      const bool meet = target.offset < other.storage_elements() && other.offset < target.storage_elements();
      const bool same = target.offset == other.offset && target.sizes == other.sizes &&
                        target.actual_strides() == other.actual_strides();
      if (other_name != name && share && meet && (!same || subject.info.accuracy.reduces)) found = name;
    });
  });
  return found;
}

void require_covered_dtypes(const OpInfo& info, const Args& args) {
  args.for_each_tensor([&](const std::string& argument, const Array& input) {
    // No formula reads the values of `out`, and an op on real numbers may have a complex result.
    if (argument == "out") return;
    if ((is_complex(input.dtype) && std::ranges::none_of(info.dtypes, is_complex)) ||
        (is_encoded(input.dtype) && std::ranges::none_of(info.dtypes, is_float8)) ||
        input.dtype == DType::uint64)
      throw Uncovered(text("the reference takes no {}", name(input.dtype)));
  });
  for (const auto& [argument, value] : args.items) {
    const auto* word = value.as<std::string>();
    if (word != nullptr && is_encoded(parse_dtype(*word).value_or(DType::float32)))
      throw Uncovered(text("the reference gives no {}", *word));
  }
}

}  // namespace

void Expectation::keep_returns(std::size_t count) {
  std::size_t seen = 0;
  std::erase_if(outputs, [&](const Output& output) { return output.writes.empty() && ++seen > count; });
}

Expectation expectation_of(const Subject& subject, const Inputs& inputs) {
  using Kind = Expectation::Kind;
  const Args& args = inputs.values;
  if (!subject.info.reference) return {.subject = &subject, .why = subject.no_reference};
  try {
    if (const std::string target = overlapping_target(subject, inputs.specs); !target.empty())
      throw Undefined(text("'{}' overlaps another argument", target));
    if (subject.reference == ReferenceKind::eigen) require_covered_dtypes(subject.info, args);
    return {.subject = &subject, .kind = Kind::values, .outputs = subject.info.reference(args)};
  } catch (const Invalid& error) {
    return {.subject = &subject, .kind = Kind::invalid, .why = error.what()};
  } catch (const Undefined& error) {
    return {.subject = &subject,
            .kind = Kind::undefined,
            .why = text("the op does not define the result: {}", error.what())};
  } catch (const Uncovered& error) {
    if (subject.reference == ReferenceKind::eigen && subject.op->is_aten && !subject.likeness)
      return expectation_of(fallback_subject(subject.op->schema.name), inputs);
    return {.subject = &subject, .why = error.what()};
  }
}

}  // namespace crossref::harness
