#include <algorithm>
#include <cmath>
#include <future>
#include <span>
#include <thread>

#include "base/input_error.h"
#include "base/json_input.h"
#include "base/json_reader.h"
#include "base/text.h"
#include "opinfo/case/argument_reader.h"
#include "opinfo/case/case_file.h"
#include "opinfo/case/domain.h"
#include "opinfo/case/far_stride.h"
#include "opinfo/case/fill_format.h"
#include "opinfo/case/safetensors.h"
#include "opinfo/case/settings.h"
#include "opinfo/case/strides.h"
#include "opinfo/case/tags.h"

namespace crossref::inline opinfo {
namespace {

namespace fs = std::filesystem;

fs::path read_path(const Field& field, const fs::path& folder) {
  const std::string path = field.word();
  // The system would end the name at a zero, and open another file.
  if (path.empty() || path.find('\0') != std::string::npos) field.fail("expected the path of a file");
  return fs::absolute(folder / path).lexically_normal();
}

Number read_number(const Field& field) {
  const Json& json = field.json();
  if (json.is_boolean()) return int64_t{json.get<bool>()};
  if (json.is_number_integer() && (!json.is_number_unsigned() || json.get<int64_t>() >= 0))
    return json.get<int64_t>();
  if (!json.is_string()) return field.number();
  const std::optional<double> value = parse_nonfinite(field.word());
  if (!value)
    field.fail(text(R"(expected a number, "nan", "inf" or "-inf", got "{}")", field.word().substr(0, 80)));
  return *value;
}

/// An element that an integer tensor cannot hold is refused, since wrapping it would test another case.
Number read_element(const Field& field, DType dtype) {
  if (dtype == DType::uint64 && field.json().is_number_unsigned()) return field.json().get<int64_t>();
  const Number number = read_number(field);
  if (!is_whole(dtype) || field.json().is_boolean()) return number;
  // For bool, anything positive is true.
  return field.integer(facts(dtype).lowest, dtype == DType::boolean ? INT64_MAX : facts(dtype).highest);
}

std::vector<Number> read_elements(const Field& field, const TensorSpec& tensor) {
  std::vector<Number> numbers;
  for (const Field& item : field.one_or_many()) {
    if (item.json().is_array()) {
      const std::vector<Number> row = read_elements(item, tensor);
      numbers.insert(numbers.end(), row.begin(), row.end());
    } else {
      numbers.push_back(read_element(item, tensor.dtype));
    }
  }
  if (numbers.empty() && numel(tensor.sizes) > 0) field.fail("the list is empty, but the tensor is not");
  return numbers;
}

const FillFormat& fill_format(const Field& kind) {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> all;
    for (const FillFormat& format : fill_formats()) all.emplace_back(format.name);
    return all;
  }();
  return fill_formats()[kind.named<std::size_t>("fill", names)];
}

Fill read_fill(const Field& field, const TensorSpec& tensor) {
  if (field.json().is_string()) {
    const std::string word = lowercase(field.word());
    if (word == "zeros" || word == "ones") return fill::constant(int64_t{word == "ones"});
    const Fill& fill = fill_format(field).defaults;
    if (fill.numbers.empty() && fill.kind != Fill::Kind::unset)
      field.fail(R"(this fill needs {"kind": ..., "values": [...]})");
    return fill;
  }
  const FillFormat& format = fill_format(
      field.members({"kind", "mean", "std", "low", "high", "scale", "start", "step", "values"}).at("kind"));
  Fill fill = format.defaults;
  const bool takes_list = fill.kind == Fill::Kind::choice || fill.kind == Fill::Kind::values;
  std::vector<std::string> keys = takes_list ? std::vector<std::string>{"values"} : format.parameters;
  keys.emplace_back("kind");
  const Members members = field.members(keys);
  if (takes_list) fill.numbers = read_elements(members.at("values"), tensor);
  const int64_t reach = fill.kind == Fill::Kind::exponents ? 1100 : INT64_MAX;
  for (std::size_t i = 0; i < format.parameters.size(); ++i) {
    if (const auto given = members.find(format.parameters[i])) {
      const bool whole = std::holds_alternative<int64_t>(fill.numbers[i]);
      fill.numbers[i] = whole ? Number(given->integer(-reach - 1, reach)) : Number(given->number());
    }
  }
  if (keys[0] == "low" && fill.numbers[0] > fill.numbers[1]) field.fail("low is greater than high");
  return fill;
}

Patch read_patch(const Field& field, DType dtype) {
  const Members members = field.members({"start", "count", "step", "value"});
  Patch patch{.start = members.at("start").integer(), .value = read_element(members.at("value"), dtype)};
  if (const auto count = members.find("count")) patch.count = count->integer(0);
  if (const auto step = members.find("step")) patch.step = step->integer(1, int64_t{1} << 62);
  return patch;
}

Shape read_shape(const Field& field) {
  if (field.json().is_array() && field.json().size() > max_rank)
    field.fail(text("more than {} dimensions", max_rank));
  const std::vector<Field> items = field.items();
  Shape shape(items.size());
  std::ranges::transform(items, shape.begin(), [](const Field& item) { return item.integer(0); });
  return shape;
}

void check_extent(const Field& field, const Members& members, const TensorSpec& tensor) {
  Shape nonzero = tensor.sizes;
  std::ranges::replace(nonzero, 0, 1);
  if (numel(nonzero) == INT64_MAX) members.at("sizes").fail("the product of the sizes overflows 64 bits");
  const int64_t width = facts(tensor.dtype).bytes;
  const int64_t stored = tensor.storage_elements();
  // An empty tensor needs no storage, but its strides are still multiplied by its sizes.
  const int64_t reach = numel(tensor.sizes) > 0
                            ? stored
                            : TensorSpec{.sizes = nonzero, .strides = tensor.strides, .offset = tensor.offset}
                                  .storage_elements();
  if (reach >= INT64_MAX / width) {
    members.find("strides").value_or(field).fail("the strides and offset overflow 64 bits of storage");
  }
  const double bytes = std::max(far_slices(tensor) ? 0 : static_cast<double>(stored * width),
                                static_cast<double>(numel(tensor.sizes)) * std::max<double>(width, 8));
  if (bytes > static_cast<double>(memory_limit())) {
    field.fail(text(
        "sizes {} with strides {} take {:.0f} MiB in storage or as float64, past the memory limit of {} MiB "
        "(--memory-limit)",
        bracketed(tensor.sizes), bracketed(tensor.actual_strides()), bytes / (1 << 20),
        memory_limit() >> 20));
  }
}

void read_source(const Field& field, const Members& members, const fs::path& folder, TensorSpec& tensor) {
  std::vector<std::string> given;
  for (const char* key : {"fill", "values", "from", "file"}) {
    if (members.find(key)) given.emplace_back(key);
  }
  if (given.size() > 1) field.fail(text(R"(give "{}" or "{}", not both)", given[0], given[1]));
  if (const auto fill = members.find("fill")) tensor.fill = read_fill(*fill, tensor);
  if (const auto values = members.find("values")) {
    tensor.fill = fill::values(read_elements(*values, tensor));
    if (std::ssize(tensor.fill.numbers) > numel(tensor.sizes) * (is_complex(tensor.dtype) ? 2 : 1) &&
        numel(tensor.sizes) > 0) {
      values->fail(text("{} values for {} elements", tensor.fill.numbers.size(), numel(tensor.sizes)));
    }
  }
  if (const auto from = members.find("from")) {
    const Members call = from->members({"op", "args", "output"});
    const auto output = call.find("output");
    tensor.from = std::make_shared<EarlierCall>(EarlierCall{.op = canonical_op(call.at("op").word()),
                                                            .args = read_arguments(call.at("args"), folder),
                                                            .output = output ? output->integer(0) : 0});
  }
  if (const auto file = members.find("file")) {
    tensor.stored = StoredTensor{.file = read_path(*file, folder), .key = members.at("key").word()};
    try {
      check_stored(*tensor.stored, tensor.dtype, tensor.sizes);
    } catch (const InputError& error) {
      file->fail(error.what());
    }
  } else if (const auto key = members.find("key")) {
    key->fail(R"("key" goes with "file")");
  }
  if (const auto patches = members.find("patches")) {
    if (tensor.from || tensor.stored) patches->fail(R"(patches go with "fill" or "values")");
    for (const Field& patch : patches->items())
      tensor.fill.patches.push_back(read_patch(patch, tensor.dtype));
  }
}

TensorSpec read_tensor(const Field& field, const fs::path& folder) {
  const Members members = field.members({"dtype", "sizes", "strides", "offset", "fill", "values", "patches",
                                         "fill_name", "view_of", "from", "file", "key"});
  TensorSpec tensor{.dtype = members.at("dtype").dtype(), .sizes = read_shape(members.at("sizes"))};
  if (const auto strides = members.find("strides")) {
    tensor.strides = read_shape(*strides);
    if (tensor.strides->size() != tensor.sizes.size()) {
      strides->fail(text("{} strides for {} sizes", tensor.strides->size(), tensor.sizes.size()));
    }
  }
  if (const auto offset = members.find("offset")) tensor.offset = offset->integer(0);
  check_extent(field, members, tensor);
  members.take("fill_name", tensor.fill_name);
  members.take("view_of", tensor.view_of);
  read_source(field, members, folder, tensor);
  return tensor;
}

Value read_value(const Field& field, const fs::path& folder) {
  const Json& json = field.json();
  if (json.is_null()) return none;
  if (json.is_boolean()) return field.flag();
  if (json.is_string()) return field.word();
  if (json.is_number_integer()) return field.integer();
  if (json.is_number()) return field.number();
  if (json.is_object()) return read_tensor(field, folder);
  Value::List list;
  for (const Field& item : field.items()) list.push_back(read_value(item, folder));
  return list;
}

Repeat read_repeat(const Field& field, const Arguments& args) {
  const Members members = field.members({"args", "times"});
  Repeat repeat{.times = members.at("times").integer(1, int64_t{1} << 32)};
  for (const Field& name : members.at("args").one_or_many()) {
    const TensorSpec* tensor = args.optional_tensor(name.word());
    if (tensor == nullptr || tensor->sizes.empty()) name.fail("this is no tensor argument with dimensions");
    repeat.args.push_back(name.word());
  }
  return repeat;
}

Arguments read_earlier(const Field& field, const Arguments& args, const fs::path& folder) {
  Arguments earlier = read_arguments(field, folder);
  for (const auto& [name, place] : field.entries()) {
    const TensorSpec* now = args.optional_tensor(name);
    const TensorSpec* before = earlier.optional_tensor(name);
    if (now == nullptr || !now->view_of.empty())
      place.fail("this is no tensor argument with a storage of its own");
    if (before == nullptr || before->dtype != now->dtype || before->sizes != now->sizes)
      place.fail("expected a tensor of the argument's dtype and sizes");
  }
  return earlier;
}

ExpectedOutput read_expected_output(const Field& field) {
  const Members members = field.members({"dtype", "sizes", "strides", "finite"});
  ExpectedOutput promise;
  if (const auto dtype = members.find("dtype")) promise.dtype = dtype->dtype();
  if (const auto sizes = members.find("sizes")) promise.sizes = read_shape(*sizes);
  if (const auto strides = members.find("strides")) {
    promise.strides = read_shape(*strides);
    if (!promise.sizes || promise.sizes->size() != promise.strides->size())
      strides->fail(R"(it needs "sizes", and one stride for each)");
  }
  if (const auto finite = members.find("finite")) promise.finite = finite->flag();
  return promise;
}

Case read_case(const Field& field, const fs::path& folder) {
  field.require_format(case_format);
  const Members members =
      field.members({"format", "op", "sample", "dtype", "seed", "args", "outcome", "like", "spec", "settings",
                     "grads", "repeat", "promises", "accepts", "earlier", "required"});
  Case call{.op = canonical_op(members.at("op").word()),
            .args = read_arguments(members.at("args"), folder),
            .origin = field.place()};
  members.take("sample", call.sample);
  call.axis = axis_of_sample(call.sample);
  if (const auto accepts = members.find("accepts")) {
    for (const Field& word : accepts->one_or_many()) narrow(call.accepts, word.word(), word.place());
  }
  if (const auto dtype = members.find("dtype")) call.dtype = dtype->dtype();
  members.take("seed", call.seed);
  if (const auto outcome = members.find("outcome")) {
    call.outcome =
        static_cast<Outcome>(outcome->one_of("outcome", {outcome_names.begin(), outcome_names.end()}));
  }
  if (const auto like = members.find("like")) call.like = canonical_op(like->word());
  if (const auto spec = members.find("spec")) call.spec = read_path(*spec, folder);
  if (const auto settings = members.find("settings")) {
    for (const auto& [name, value] : settings->entries()) {
      set_setting(call.settings, name, value.json().is_string() ? value.word() : dump(value.json()),
                  value.place());
    }
  }
  if (const auto grads = members.find("grads"); grads && grads->json().is_string()) {
    call.grads = {grad_layouts()[grads->one_of("layout", grad_layouts())]};
  } else if (grads) {
    for (const Field& grad : grads->items())
      call.grads.push_back(grad.json().is_null() ? Value() : read_tensor(grad, folder));
  }
  if (const auto earlier = members.find("earlier")) call.earlier = read_earlier(*earlier, call.args, folder);
  members.take("required", call.required);
  if (const auto repeat = members.find("repeat")) call.repeat = read_repeat(*repeat, call.args);
  if (const auto promises = members.find("promises")) {
    for (const Field& promise : promises->items()) call.promises.push_back(read_expected_output(promise));
  }
  return call;
}

void add_cases(const Field& document, const fs::path& folder, std::vector<Case>& cases) {
  for (const Field& field : document.one_or_many()) cases.push_back(read_case(field, folder));
}

/// Parses a large file of JSON Lines in one part for each core. It returns nothing for any other file, and
/// for one with an error, since the error may only mean that a part was cut inside a value or a comment.
std::vector<Case> parse_in_parallel(std::string_view content, const std::string& name,
                                    const fs::path& folder) {
  constexpr std::size_t smallest_part = 1 << 18;
  const std::size_t count =
      std::min<std::size_t>(std::thread::hardware_concurrency(), content.size() / smallest_part);
  std::vector<std::size_t> cuts = {0};
  for (std::size_t i = 1; i < count; ++i) {
    const std::size_t cut = content.find("\n{", std::max(cuts.back() + 1, content.size() / count * i));
    if (cut != std::string_view::npos) cuts.push_back(cut);
  }
  if (cuts.size() == 1) return {};
  cuts.push_back(content.size());
  const auto parse_part = [&](std::size_t start, std::size_t end) {
    std::vector<Case> cases;
    JsonReader reader(content.substr(0, end), name);
    for (reader.seek(start); !reader.at_end();) {
      const std::string origin = text("{}:{}", name, reader.line());
      const Json json = reader.value();
      add_cases(Field(json, origin), folder, cases);
    }
    return cases;
  };
  std::vector<std::future<std::vector<Case>>> parts;
  for (std::size_t i = 1; i < cuts.size(); ++i) parts.push_back(std::async(parse_part, cuts[i - 1], cuts[i]));
  try {
    std::vector<Case> cases = parts[0].get();
    for (auto& part : std::span(parts).subspan(1)) std::ranges::move(part.get(), std::back_inserter(cases));
    return cases;
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace

Arguments read_arguments(const Field& field, const fs::path& folder) {
  Arguments args;
  const auto entries = field.entries();
  args.items.reserve(entries.size());
  for (const auto& [name, value] : entries) args.set(name, read_value(value, folder));
  return args;
}

std::optional<double> parse_nonfinite(std::string_view word) {
  const double sign = word.starts_with('-') ? -1 : 1;
  const std::string plain = lowercase(word.substr(word.starts_with('-') || word.starts_with('+') ? 1 : 0));
  if (plain == "nan") return NAN;
  if (plain == "inf" || plain == "infinity") return sign * HUGE_VAL;
  return std::nullopt;
}

const std::vector<std::string>& grad_layouts() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all = {"contiguous"};
    for (const Arrangement arrangement : all_arrangements()) all.emplace_back(name(arrangement));
    all.emplace_back(every_layout);
    return all;
  }();
  return names;
}

std::vector<Case> parse_cases(std::string_view content, const std::string& name) {
  const fs::path folder = fs::path(name).parent_path();
  std::vector<Case> cases = parse_in_parallel(content, name, folder);
  if (!cases.empty()) return cases;
  for_each_document(content, name, [&](const Field& document) { add_cases(document, folder, cases); });
  if (cases.empty()) throw InputError(text("{}: the file holds no case", name));
  return cases;
}

std::vector<Case> read_cases(const fs::path& path) { return parse_cases(FileBytes(path).view(), path); }

}  // namespace crossref::inline opinfo
