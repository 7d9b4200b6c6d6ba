// Reads a model's archive: its graph, its weights, and its inputs.
#include <algorithm>
#include <cmath>

#include "base/file_bytes.h"
#include "base/input_error.h"
#include "base/json.h"
#include "base/text.h"
#include "harness/torch/codec.h"
#include "models/pt2/pt2.h"
#include "models/pt2/pt2_format.h"
#include "models/torch/archive.h"
#include "models/torch/pickle.h"
#include "opinfo/case/safetensors.h"

namespace crossref::models {

using namespace harness;

namespace {

using pt2::InputSpec;
using pt2::Tree;

/// Each wrapper within a wrapper adds seven levels.
constexpr int deepest = 128;

/// The nesting is checked while the record is inflated, so that a small hostile archive is refused at once.
Tree read_json(Archive& archive, const std::string& name) {
  const auto fail = [&](std::string_view cause) {
    return InputError(text("{}: {}: {}", archive.path(), name, cause));
  };
  int depth = 0;
  bool in_string = false;
  bool escaped = false;
  const std::string json = archive.read_text(name, max_file_bytes, [&](std::string_view piece) {
    for (const char letter : piece) {
      if (in_string) {
        in_string = escaped || letter != '"';
        escaped = !escaped && letter == '\\';
      } else if (letter == '"') {
        in_string = true;
      } else if (letter == ']' || letter == '}') {
        --depth;
      } else if ((letter == '[' || letter == '{') && ++depth > deepest) {
        throw fail(text("nested more than {} levels deep, which is the limit", deepest));
      }
    }
  });
  try {
    return Tree::parse(json);
  } catch (const Tree::exception& error) {
    throw fail(json_cause(error));
  }
}

/// "model", unless the archive calls its one model something else.
std::string model_name(const Archive& archive) {
  std::vector<std::string> found;
  bool compiled = false;
  for (const std::string& name : archive.names()) {
    compiled = compiled || name.starts_with("data/aotinductor/");
    if (name.starts_with("models/") && name.ends_with(".json"))
      found.push_back(name.substr(7, name.size() - 12));
  }
  if (found.size() == 1 || std::ranges::count(found, "model") > 0)
    return found.size() == 1 ? found[0] : "model";
  throw InputError(
      text("{}: {}", archive.path(),
           !found.empty() ? "the archive holds several models: " + join(found, ", ")
           : compiled
               ? "this is an AOTInductor package, which holds no graph. Name the exported model, and give "
                 "this with --package"
               : "the archive has no models/model.json, which torch.export.save writes from PyTorch 2.9 on"));
}

void check_versions(const Tree& program, const std::string& origin) {
  const auto number = [&](const char* pointer) {
    const Tree::json_pointer place(pointer);
    return program.contains(place) && program[place].is_number_integer() ? program[place].get<int64_t>() : 0;
  };
  if (const int64_t major = number("/schema_version/major"); major != pt2::schema_major)
    throw InputError(
        text("{}: schema_version: this is version {} of the export schema, and crossref reads version {}",
             origin, major, pt2::schema_major));
  if (const int64_t format = number("/crossref/format"); format > pt2::own_format)
    throw InputError(
        text("{}: crossref.format: this is format {}, from a later release of crossref", origin, format));
}

/// Throws std::runtime_error unless each element lies within the bytes.
void check_extent(const TensorData& data) {
  const auto negative = [](int64_t number) { return number < 0; };
  if (std::ranges::any_of(data.sizes, negative) || std::ranges::any_of(data.strides, negative) ||
      data.offset < 0)
    throw std::runtime_error("a size, a stride or the offset is negative");
  const int64_t width = facts(data.dtype).bytes;
  if (numel(data.sizes) > memory_limit() / width)
    throw std::runtime_error(text("its sizes {} are past the memory limit", bracketed(data.sizes)));
  TensorSpec tensor{.sizes = data.sizes, .strides = data.strides, .offset = data.offset};
  std::ranges::replace(tensor.sizes, 0, 1);
  if (numel(tensor.sizes) == INT64_MAX || tensor.storage_elements() >= INT64_MAX / width)
    throw std::runtime_error(
        text("its sizes {} and strides {} overflow 64 bits", bracketed(data.sizes), bracketed(data.strides)));
  if (numel(data.sizes) > 0 && tensor.storage_elements() > static_cast<int64_t>(data.bytes->size) / width)
    throw std::runtime_error(text("its sizes {} and strides {} need more than the {} bytes that it has",
                                  bracketed(data.sizes), bracketed(data.strides), data.bytes->size));
}

class Weights {
 public:
  Weights(Archive& archive, const std::string& model) : archive_(archive) {
    for (const char* kind : {"weights", "constants"}) {
      const std::string name = text("data/{0}/{1}_{0}_config.json", kind, model);
      if (archive.has(name)) configs_[kind] = read_json(archive, name);
    }
  }

  TensorData read(const std::string& key) {
    try {
      for (const auto& [kind, config] : configs_) {
        if (config.at("config").contains(key)) return read(kind, config["config"][key]);
      }
      throw std::runtime_error("the archive does not hold it");
    } catch (const InputError&) {
      throw;
    } catch (const std::exception& error) {
      throw InputError(text("{}: the weight '{}': {}", archive_.path(), key, error.what()));
    }
  }

 private:
  TensorData read(const std::string& kind, const Tree& entry) {
    if (entry.at("use_pickle"))
      throw std::runtime_error("it is a pickled object, and crossref reads only plain tensors");
    Symbols symbols;
    const TensorType type = pt2::read_type(entry.at("tensor_meta"), symbols);
    const std::string name = text("data/{}/{}", kind, entry.at("path_name").get<std::string>());
    // Tied weights share one record.
    std::shared_ptr<const TensorBytes>& bytes = records_[name];
    if (!bytes) bytes = archive_.refer_to(name, memory_limit());
    TensorData data{.dtype = type.dtype,
                    .sizes = known(type.sizes).value(),
                    .strides = known(*type.strides).value(),
                    .offset = pt2::read_integer(entry["tensor_meta"].at("storage_offset").at("as_int")),
                    .bytes = bytes};
    check_extent(data);
    return data;
  }

  Archive& archive_;
  std::map<std::string, Tree> configs_;
  std::map<std::string, std::shared_ptr<const TensorBytes>> records_;
};

/// One for each tensor input, or none if the archive has no samples that can be read.
std::vector<TensorData> sample_inputs(Archive& archive, const std::string& model, std::size_t count) {
  const std::string name = text("data/sample_inputs/{}.pt", model);
  if (!archive.has(name)) return {};
  std::vector<TensorData> tensors = unpickle_tensors(archive.read(name, memory_limit()));
  try {
    std::ranges::for_each(tensors, check_extent);
  } catch (const std::runtime_error& error) {
    throw InputError(text("{}: {}: a tensor: {}", archive.path(), name, error.what()));
  }
  if (tensors.size() != count) tensors.clear();
  return tensors;
}

/// 0 and 1 are valid as tokens, classes and masks alike.
TensorData made_up(const Graph::Value& value, const std::string& path) {
  TensorData data{.dtype = value.type->dtype};
  for (const Expr& size : value.type->sizes) {
    const std::optional<Number> number = evaluate(size, [](const Expr& leaf) {
      return leaf.symbol->hint.value_or(std::max<int64_t>(leaf.symbol->least, 2));
    });
    data.sizes.push_back(
        number && std::abs(as_double(*number)) < 0x1p63 ? static_cast<int64_t>(as_double(*number)) : -1);
  }
  if (std::ranges::any_of(data.sizes, [](int64_t size) { return size < 0; }) ||
      numel(data.sizes) > memory_limit() / 16)
    throw InputError(
        text("{}: the input '{}' cannot be made with sizes {}", path, value.name, bracketed(data.sizes)));
  data.strides = contiguous_strides(data.sizes);
  Bytes bytes(numel(data.sizes) * facts(data.dtype).bytes);
  encode(generate(is_whole(data.dtype) ? fill::integers(0, 1) : fill::normal(), data.dtype, data.sizes, 0,
                  value.name),
         data.strides, bytes.data());
  data.bytes = in_memory(std::move(bytes));
  return data;
}

void add_users_inputs(const std::string& file, Graph& graph) {
  std::vector<std::string> names;
  for (const Graph::Input& input : graph.inputs) {
    if (!input.is_weight) names.push_back(graph.values[input.value].name);
  }
  const std::vector<std::string> keys = stored_keys(file);
  if (keys.empty()) throw InputError(text("{}: it holds no tensor", file));
  for (const std::string& key : keys) {
    // With one of each, there is nothing to tell apart.
    const std::string wanted = names.size() == 1 && keys.size() == 1 ? names[0] : key;
    const auto input = std::ranges::find_if(graph.inputs, [&](const Graph::Input& each) {
      return !each.is_weight && lowercase(graph.values[each.value].name) == lowercase(wanted);
    });
    if (input == graph.inputs.end())
      throw InputError(text("{}: {}", file, unknown_name("input", key, names)));
    const TensorSpec tensor = describe_stored({file, key});
    const DType dtype = graph.values[input->value].type->dtype;
    if (facts(tensor.dtype).category != facts(dtype).category)
      throw InputError(
          text("{}: '{}' is {}, but the model takes {}", file, key, name(tensor.dtype), name(dtype)));
    input->data = {.dtype = tensor.dtype,
                   .sizes = tensor.sizes,
                   .strides = contiguous_strides(tensor.sizes),
                   .bytes = in_memory(read_stored({file, key}, tensor.dtype, tensor.sizes))};
  }
}

}  // namespace

Model read_model(const std::string& path, const std::string& inputs) {
  Archive archive(path);
  const std::string name = model_name(archive);
  const std::string record = text("models/{}.json", name);
  const auto [graph, specs, notes] = [&] {
    const Tree tree = read_json(archive, record);
    check_versions(tree, text("{}: {}", path, record));
    return pt2::read_program(tree, text("{}: {}", path, record));
  }();
  Model model{.graph = graph, .notes = notes};
  Weights weights(archive, name);
  for (const InputSpec& spec : specs) {
    if (spec.kind == InputSpec::Kind::user) model.graph.inputs.push_back({.value = spec.value});
    if (spec.kind == InputSpec::Kind::weight)
      model.graph.inputs.push_back({.value = spec.value, .is_weight = true, .data = weights.read(spec.key)});
  }
  if (!inputs.empty()) add_users_inputs(inputs, model.graph);
  if (std::ranges::all_of(model.graph.inputs,
                          [](const Graph::Input& input) { return input.data.has_value(); }))
    return model;

  const std::vector<TensorData> samples =
      sample_inputs(archive, name, std::ranges::count(specs, InputSpec::Kind::user, &InputSpec::kind));
  std::size_t next = 0;
  for (Graph::Input& input : model.graph.inputs) {
    if (input.is_weight) continue;
    if (!input.data)
      input.data = samples.empty() ? made_up(model.graph.values[input.value], path) : samples[next];
    ++next;
  }
  if (samples.empty())
    model.notes.emplace_back(
        "The archive has no sample inputs that can be read without Python, so they are made up. Give real "
        "ones with --inputs.");
  return model;
}

}  // namespace crossref::models
