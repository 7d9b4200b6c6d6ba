#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/input_error.h"
#include "base/json_input.h"
#include "opinfo/case/argument_reader.h"
#include "opinfo/case/case_file.h"
#include "opinfo/case/domain.h"
#include "opinfo/case/settings.h"
#include "opinfo/spec/packed_reader.h"
#include "opinfo/spec/packed_tensors.h"
#include "opinfo/spec/sizes.h"

namespace crossref::inline opinfo {
namespace {

using Kind = Parameter::Kind;
using Alternative = BasicValue<Expr>;

constexpr std::size_t most_sizes = 32;
constexpr std::size_t most_items = 64;
constexpr std::size_t longest_script = 20000;

const std::vector<std::string> role_names = {"input", "output", "in_out", "partly_written", "scratch"};

/// Calls `use` with the members of the file's one spec.
void with_members(const std::string& path, const std::function<void(const Members&)>& use) {
  int count = 0;
  for_each_document(FileBytes(path, max_spec_bytes).view(), path, [&](const Field& field) {
    if (++count > 1) field.fail("a file holds one spec");
    field.require_format(spec_format);
    use(field.members({"format", "op", "dtypes", "sizes", "constraints", "args", "returns", "layout",
                       "reference", "reduces", "rounds_intermediate", "nondeterministic", "gradient",
                       "accepts", "rounding", "inplace_backward", "trainable", "work", "examples"}));
  });
  if (count == 0) throw InputError(text("{}: the file holds no spec", path));
}

std::vector<Field> few(const Field& field, std::size_t least = 0) {
  std::vector<Field> items = field.one_or_many();
  if (items.size() < least) field.fail("the list is empty");
  if (items.size() > most_items) field.fail(text("the list has more than {} items", most_items));
  return items;
}

std::pair<Field, Field> read_pair(const Field& field) {
  const std::vector<Field> ends = field.items();
  if (ends.size() != 2) field.fail("expected [least, greatest]");
  if (ends[0].json().is_number() && ends[1].json().is_number() && ends[0].number() > ends[1].number())
    field.fail("the least is above the greatest");
  return {ends[0], ends[1]};
}

bool flag(const Members& members, const std::string& key) {
  const std::optional<Field> field = members.find(key);
  return field && field->flag();
}

SpecSize read_size(const std::string& name, const Field& field) {
  SpecSize size{.name = name};
  const auto add_values = [&](const Field& list) {
    for (const Field& item : few(list, 1)) size.among.push_back(item.integer(0, largest_size));
    size.usual = size.among[0];
  };
  if (!field.json().is_object()) {
    add_values(field);
    return size;
  }
  const Members members = field.members({"min", "max", "multiple_of", "among", "usual"});
  if (const auto least = members.find("min")) size.least = least->integer(0, largest_size);
  if (const auto most = members.find("max")) size.most = most->integer(size.least, largest_size);
  if (const auto multiple = members.find("multiple_of")) size.multiple = multiple->integer(1, largest_size);
  if (const auto among = members.find("among")) {
    if (members.find("min") || members.find("max") || members.find("multiple_of"))
      among->fail("give a list of values or bounds, not both");
    add_values(*among);
  }
  if (allowed_near(size, size.least).empty()) field.fail("no multiple lies between the bounds");
  if (const auto usual = members.find("usual")) size.usual = usual->integer(0, largest_size);
  return size;
}

void read_rule(const Members& members, ResultRule& rule, std::optional<int64_t> rank) {
  if (const auto dtype = members.find("dtype")) rule.dtype = dtype->dtype();
  if (const auto quantised = members.find("quantised")) rule.quantised = quantised->flag();
  if (const auto quantized = members.find("quantized")) rule.quantised = quantized->flag();
  rule.exact = flag(members, "exact");
  rule.unordered = flag(members, "unordered");
  if (const auto packed = members.find("packed")) read_packed(*packed, rule, rank);
}

class Reader {
 public:
  Reader(const std::string& path, const Schema& schema) : schema_(schema), spec_{.path = path} {}

  Spec read(const Members& members) {
    spec_.dtypes = {DType::float32, DType::float16, DType::bfloat16};
    if (const auto dtypes = members.find("dtypes")) read_dtypes(*dtypes);
    if (const auto sizes = members.find("sizes")) {
      for (const auto& [name, size] : sizes->entries()) {
        if (name != "comment") add_size(read_size(name, size), size);
      }
    }
    read_arguments(members.at("args"));
    if (const auto constraints = members.find("constraints")) {
      for (const Field& each : few(*constraints)) spec_.constraints.push_back(expr(each));
    }
    if (const auto layout = members.find("layout")) spec_.layout = read_layout(*layout);
    if (const auto returns = members.find("returns")) read_returns(*returns);
    read_reference(members.at("reference"));
    if (const auto reduces = members.find("reduces")) spec_.reduces = expr(*reduces);
    if (const auto why = members.find("rounds_intermediate")) spec_.rounds_intermediate = why->word();
    if (const auto why = members.find("nondeterministic")) spec_.nondeterministic = why->word();
    spec_.gradient = !members.find("gradient") || flag(members, "gradient");
    if (const auto accepts = members.find("accepts")) {
      for (const Field& word : few(*accepts)) narrow(spec_.accepts, word.word(), word.place());
    }
    if (const auto rounding = members.find("rounding"))
      set_setting(spec_.settings, "rounding", rounding->word(), rounding->place());
    if (flag(members, "inplace_backward"))
      set_setting(spec_.settings, "inplace_backward", "true", spec_.path);
    if (const auto trainable = members.find("trainable")) read_trainable(*trainable);
    if (const auto work = members.find("work")) spec_.work = expr(*work);
    if (const auto examples = members.find("examples")) {
      for (const Field& example : examples->one_or_many()) {
        const Arguments given =
            crossref::read_arguments(example, std::filesystem::path(spec_.path).parent_path());
        spec_.examples.push_back(bind_arguments(schema_, given, example.place()));
      }
    }
    check_names();
    complete_packed(spec_);
    usual_sizes(spec_);
    return std::move(spec_);
  }

 private:
  void read_trainable(const Field& field) {
    for (const Field& item : field.one_or_many()) {
      if (spec_.tensor(item.word()) == nullptr) item.fail(text("there is no tensor '{}'", item.word()));
      spec_.trainable.push_back(item.word());
    }
  }

  void read_dtypes(const Field& field) {
    spec_.dtypes.clear();
    for (const Field& item : few(field, 1)) {
      if (std::ranges::count(spec_.dtypes, item.dtype()) == 0) spec_.dtypes.push_back(item.dtype());
    }
  }

  [[nodiscard]] bool has_size(const std::string& name) const {
    return std::ranges::count(spec_.sizes, name, &SpecSize::name) > 0;
  }

  void add_size(SpecSize size, const Field& field) {
    if (spec_.sizes.size() == most_sizes) field.fail(text("a spec has at most {} sizes", most_sizes));
    places_.emplace(size.name, field.place());
    spec_.sizes.push_back(std::move(size));
  }

  /// A name that stands in a tensor's sizes needs no declaration.
  Expr expr(const Field& field, bool declares = false) {
    if (field.json().is_number_integer()) return Expr::constant(field.integer());
    if (field.json().is_number()) return Expr::constant(field.number());
    if (const std::optional<double> special = parse_nonfinite(field.word())) return Expr::constant(*special);
    Symbols symbols;
    Expr parsed = parse_infix(field.word(), symbols, field.place());
    for (const auto& [name, symbol] : symbols) {
      uses_.emplace(name, field.place());
      if (declares && !has_size(name)) add_size({.name = name}, field);
    }
    return parsed;
  }

  void check_names() {
    std::vector<std::string> known(lengths_.begin(), lengths_.end());
    std::erase_if(spec_.sizes, [&](const SpecSize& size) { return lengths_.contains(size.name); });
    for (const SpecSize& size : spec_.sizes) known.push_back(size.name);
    for (const auto& [name, place] : uses_) {
      if (std::ranges::count(known, name) == 0)
        throw InputError(text("{}: {}", place, unknown_name("size", name, known)));
    }
    // Its bounds would be passed over in silence, if it were a misspelling.
    for (const SpecSize& size : spec_.sizes) {
      if (!uses_.contains(size.name) && spec_.script.find(size.name) == std::string::npos)
        throw InputError(text("{}: no argument has this size", places_.at(size.name)));
    }
  }

  void read_arguments(const Field& field) {
    std::vector<std::string> names;
    names.reserve(schema_.parameters.size());
    for (const Parameter& parameter : schema_.parameters) names.push_back(parameter.name);
    const std::vector<std::pair<std::string, Field>> given = field.entries();
    for (const auto& [name, value] : given) {
      if (name == "comment" && schema_.find(name) == nullptr) continue;
      const Parameter* parameter = schema_.find(name);
      if (parameter == nullptr)
        field.fail(text("for {}, {}", schema_.name, unknown_name("argument", name, names)));
      SpecArgument arg{.name = name};
      if (parameter->kind == Kind::tensor && !value.json().is_null()) {
        arg.tensor = read_tensor(*parameter, value);
      } else {
        arg.choices = read_choices(*parameter, value);
      }
      spec_.args.push_back(std::move(arg));
    }
    for (const Parameter& parameter : schema_.parameters) {
      if (parameter.default_value || std::ranges::count(spec_.args, parameter.name, &SpecArgument::name) > 0)
        continue;
      field.fail(text("{} needs the argument '{}' ({})", schema_.name, parameter.name, parameter.type));
    }
    check_named_arguments();
  }

  /// Those that structures name.
  void check_named_arguments() const {
    const auto require = [&](const auto& places, Structure::Kind kind, std::string_view word) {
      for (const auto& [name, place] : places) {
        const SpecTensor* tensor = spec_.tensor(name);
        if (tensor == nullptr || !tensor->structure || tensor->structure->kind != kind)
          throw InputError(text(R"({}: '{}' is no argument with the structure "{}")", place, name, word));
      }
    };
    require(tables_, Structure::Kind::lengths, "lengths");
    require(twins_, Structure::Kind::cumulative_lengths, "cumulative_lengths");
    for (const auto& [name, place] : paddings_) {
      const auto arg = std::ranges::find(spec_.args, name, &SpecArgument::name);
      const auto is_number = [](const Alternative& choice) { return choice.as<int64_t>() != nullptr; };
      if (arg == spec_.args.end() || arg->tensor || !std::ranges::all_of(arg->choices, is_number))
        throw InputError(text("{}: '{}' is no integer argument of the spec", place, name));
    }
  }

  Alternative read_choice(const Parameter& parameter, const Field& field) {
    const Json& json = field.json();
    if (json.is_array()) {
      if (!parameter.list)
        field.fail(text(R"(expected {}; several values go in {{"among": [...]}})", parameter.type));
      Parameter item = parameter;
      item.list = false;
      item.optional = parameter.optional_items;
      Alternative::List list;
      for (const Field& each : few(field)) list.push_back(read_choice(item, each));
      return list;
    }
    const bool is_numeric =
        parameter.kind == Kind::integer || parameter.kind == Kind::real || parameter.kind == Kind::scalar;
    const bool is_expression = is_numeric && json.is_string();
    const Value value = json.is_null()             ? Value()
                        : json.is_boolean()        ? Value(field.flag())
                        : is_expression            ? Value(1)
                        : json.is_string()         ? Value(field.word())
                        : json.is_number_integer() ? Value(field.integer())
                                                   : Value(field.number());
    bind_value(parameter, value, field.place());
    if (is_expression) return expr(field);
    return map_tensors<Expr>("", value, [](const std::string&, const TensorSpec&) { return Expr(); });
  }

  std::vector<Alternative> read_choices(const Parameter& parameter, const Field& field) {
    if (!field.json().is_object()) return {read_choice(parameter, field)};
    const Members members = field.members({"among", "range"});
    if (members.find("among").has_value() == members.find("range").has_value())
      field.fail(R"(give "among" or "range")");
    std::vector<Alternative> choices;
    if (const auto among = members.find("among")) {
      for (const Field& item : few(*among, 1)) choices.push_back(read_choice(parameter, item));
      return choices;
    }
    const auto [low, high] = read_pair(members.at("range"));
    choices = {read_choice(parameter, low), read_choice(parameter, high)};
    if (parameter.kind == Kind::integer && low.json().is_number() && high.json().is_number()) {
      // As a size, it gets more values, and constraints and shapes can name it.
      std::erase_if(spec_.sizes, [&](const SpecSize& size) { return size.name == parameter.name; });
      add_size({.name = parameter.name,
                .least = low.integer(-largest_size, largest_size),
                .most = high.integer(-largest_size, largest_size)},
               field);
      uses_.emplace(parameter.name, field.place());
      return {Expr::of(std::make_shared<const Symbol>(Symbol{.name = parameter.name}))};
    }
    const Expr sum = Expr::call("add", {expr(low), expr(high)});
    choices.emplace_back(Expr::call(parameter.kind == Kind::integer ? "floordiv" : "truediv",
                                    {sum, Expr::constant(int64_t{2})}));
    return choices;
  }

  void read_shape(const Field& field, SpecTensor& tensor) {
    for (const Field& size : field.items()) {
      if (tensor.sizes.size() == max_rank / 2) field.fail(text("more than {} dimensions", max_rank / 2));
      if (size.json().is_number()) {
        tensor.sizes.push_back(Expr::constant(size.integer(0, largest_size)));
      } else if (size.word() != leading_dims) {
        tensor.sizes.push_back(expr(size, /*declares=*/true));
      } else if (tensor.sizes.empty() && !std::exchange(tensor.has_leading_dims, true)) {
        uses_.emplace(leading_dims, size.place());
        if (!has_size(leading_dims)) add_size({.name = leading_dims, .least = 0}, size);
      } else {
        size.fail("only the first size can be this");
      }
    }
  }

  Structure read_structure(const Field& field, const SpecTensor& tensor) {
    using Form = Structure::Kind;
    const std::vector<std::vector<std::string>> keys = {{"below", "kind", "unique", "padding", "sorted"},
                                                        {"below", "kind", "padding"},
                                                        {"below", "kind", "padding", "lengths", "block_size"},
                                                        {"max", "kind", "min", "longest"},
                                                        {"total", "kind", "min", "longest", "same_as"},
                                                        {"total", "kind", "min", "longest"},
                                                        {"total", "kind", "min", "longest"}};
    std::vector<std::string> all;
    for (const std::vector<std::string>& some : keys) all.insert(all.end(), some.begin(), some.end());
    const std::size_t kind = field.members(all).at("kind").one_of(
        "structure", {"indices", "slot_mapping", "block_table", "lengths", "cumulative_lengths",
                      "split_lengths", "group_ends"});
    const Members members = field.members(keys[kind]);
    Structure structure{.kind = static_cast<Form>(kind), .bound = expr(members.at(keys[kind][0]), true)};
    const auto unique = members.find("unique");
    structure.unique_in_rows =
        unique && unique->json().is_string() && unique->one_of("uniqueness", {"rows"}) == 0;
    structure.unique = structure.kind == Form::slot_mapping || structure.kind == Form::block_table ||
                       (!structure.unique_in_rows && flag(members, "unique"));
    structure.sorted = flag(members, "sorted");
    if (const auto twin = members.find("same_as"))
      twins_.emplace(structure.same_as = twin->word(), twin->place());
    const DTypeFacts& type = facts(*tensor.dtype);
    if (const auto padding = members.find("padding"); padding && padding->json().is_string()) {
      paddings_.emplace(structure.padding_argument = padding->word(), padding->place());
    } else if (padding) {
      structure.padding = padding->integer(type.lowest, type.highest);
    }
    if (const auto shortest = members.find("min")) structure.shortest = shortest->integer(0, largest_size);
    if (const auto longest = members.find("longest")) lengths_.insert(structure.longest = longest->word());
    if (const auto lengths = members.find("lengths")) {
      tables_.emplace(structure.lengths = lengths->word(), lengths->place());
      structure.block_size = expr(members.at("block_size"), true);
    }
    const std::size_t rank = structure.kind == Form::block_table ? 2 : 1;
    const bool has_rank = structure.kind == Form::block_table || structure.kind >= Form::cumulative_lengths;
    if (has_rank && (tensor.sizes.size() != rank || tensor.has_leading_dims))
      field.fail(text("such a tensor has {} dimension{}", rank, rank == 1 ? "" : "s"));
    return structure;
  }

  void read_content(const Field& field, const Members& members, SpecTensor& tensor) {
    std::vector<std::string> given;
    for (const char* key : {"range", "values", "among", "structure"}) {
      if (members.find(key)) given.emplace_back(key);
    }
    if (given.size() > 1) field.fail(text(R"(give "{}" or "{}", not both)", given[0], given[1]));
    if (tensor.packed && members.find("structure")) field.fail(R"(give "packed" or "structure", not both)");
    if (!given.empty() && (tensor.role == Role::output || tensor.role == Role::scratch))
      members.at(given[0]).fail("the op does not read this tensor, so it has no values");
    if (const auto range = members.find("range")) {
      const auto [low, high] = read_pair(*range);
      tensor.range = {expr(low), expr(high)};
    }
    const auto read_numbers = [&](const std::vector<Field>& items, std::vector<Number>& numbers) {
      for (const Field& item : items) {
        const std::optional<Number> number = number_at(expr(item), {});
        if (!number) item.fail("expected a number");
        numbers.push_back(*number);
      }
    };
    if (const auto values = members.find("values")) read_numbers(values->one_or_many(), tensor.values);
    if (const auto among = members.find("among")) read_numbers(few(*among, 1), tensor.among);
    if (const auto scale = members.find("scale")) {
      tensor.scale = scale->number();
      if (!(tensor.scale > 0) || std::isinf(tensor.scale)) scale->fail("expected a number above 0");
    }
    if (const auto structure = members.find("structure")) {
      tensor.dtype = tensor.dtype.value_or(DType::int64);
      if (facts(*tensor.dtype).category != Category::integer) structure->fail("it needs an integer dtype");
      tensor.structure = read_structure(*structure, tensor);
    }
  }

  SpecTensor read_tensor(const Parameter& parameter, const Field& field) {
    if (parameter.list) field.fail("a spec cannot describe a list of tensors");
    SpecTensor tensor;
    tensor.role = parameter.is_out ? Role::output : parameter.written ? Role::in_out : Role::input;
    if (field.json().is_array()) {
      read_shape(field, tensor);
      return tensor;
    }
    const Members members = field.members({"sizes", "dtype", "role", "range", "values", "structure", "finite",
                                           "optional", "layouts", "exact", "quantised", "quantized", "among",
                                           "scale", "moderate", "masked", "rows", "unordered", "packed"});
    read_shape(members.at("sizes"), tensor);
    read_rule(members, tensor, std::ssize(tensor.sizes) + (tensor.has_leading_dims ? 1 : 0));
    if (const auto role = members.find("role")) {
      tensor.role = static_cast<Role>(role->one_of("role", role_names));
      if (tensor.role != Role::input && !parameter.written)
        role->fail(
            text("the schema of {} does not say that it writes '{}', so torch.compile and autograd will "
                 "not know. Declare it as Tensor(a!), or list it in mutates_args",
                 schema_.name, parameter.name));
    }
    if (const auto rows = members.find("rows")) {
      tensor.rows = static_cast<Rows>(rows->one_of(
          "kind of rows",
          {"any", "equal_halves", "equal_pairs", "probabilities", "log_probabilities", "unit_norm"}));
      if (tensor.sizes.empty()) rows->fail("the tensor has no last dimension");
    }
    tensor.moderate = tensor.rows != Rows::any || flag(members, "moderate");
    tensor.finite = tensor.rows != Rows::any || flag(members, "finite");
    tensor.masked = flag(members, "masked");
    tensor.optional = flag(members, "optional");
    if (tensor.optional && !parameter.optional) members.at("optional").fail("the schema takes no None here");
    if (const auto layouts = members.find("layouts"))
      tensor.layouts = static_cast<Layouts>(layouts->one_of("layouts", layouts_names()));
    read_content(field, members, tensor);
    return tensor;
  }

  [[nodiscard]] LayoutRule read_layout(const Field& field) const {
    if (field.json().is_string())
      return field.one_of("layout", {"contiguous", "any"}) == 0
                 ? layout::contiguous
                 : layout::open("the spec leaves the layout open");
    const Members members = field.members({"like", "memory_format_of"});
    const bool is_like = !members.find("memory_format_of");
    std::vector<std::string> names;
    for (const Field& name : few(members.at(is_like ? "like" : "memory_format_of"), 1)) {
      if (spec_.tensor(name.word()) == nullptr) name.fail("this is no tensor argument");
      names.push_back(name.word());
    }
    if (!is_like) return layout::memory_format_of(names);
    return [names](const LayoutQuestion& question) {
      const bool fits = std::ranges::all_of(names, [&](const std::string& name) {
        return !question.args.has(name) || question.args.tensor(name).sizes.size() <= question.sizes.size();
      });
      return fits ? layout::like_operands(names)(question)
                  : Layout{.open = "the output has fewer dimensions than what it should be like"};
    };
  }

  void read_returns(const Field& field) {
    for (const Field& item : few(field)) {
      const Members members =
          item.members({"dtype", "layout", "exact", "quantised", "quantized", "unordered", "packed"});
      SpecReturn& result = spec_.returns.emplace_back();
      read_rule(members, result, std::nullopt);
      if (const auto layout = members.find("layout")) result.layout = read_layout(*layout);
    }
    if (!schema_.returns_list && spec_.returns.size() > schema_.returns.size())
      field.fail(
          text("{} returns {} values, not {}", schema_.name, schema_.returns.size(), spec_.returns.size()));
  }

  void read_reference(const Field& field) {
    std::vector<std::string> lines;
    for (const Field& line : field.one_or_many()) lines.push_back(line.word());
    spec_.script = join(lines, "\n");
    if (spec_.script.find_first_not_of(" \t\r\n") == std::string::npos) field.fail("it is empty");
    if (spec_.script.size() > longest_script)
      field.fail(text("it has more than {} characters", longest_script));
    const bool is_a_name = std::ranges::all_of(spec_.script, [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '_' || letter == ':' || letter == '.';
    });
    if (is_a_name && spec_.tensor(spec_.script) == nullptr)
      spec_.reference_op = canonical_op(std::exchange(spec_.script, ""));
  }

  const Schema& schema_;
  Spec spec_;
  // Each name with the place where it first stands.
  std::map<std::string, std::string> places_;
  std::map<std::string, std::string> uses_;
  std::map<std::string, std::string> tables_;
  std::map<std::string, std::string> twins_;
  std::map<std::string, std::string> paddings_;
  std::set<std::string> lengths_;  ///< The names of greatest lengths, which no sample chooses.
};

}  // namespace

const SpecTensor* Spec::tensor(std::string_view name) const {
  const auto found = std::ranges::find(args, name, &SpecArgument::name);
  return found != args.end() && found->tensor ? &*found->tensor : nullptr;
}

std::vector<std::string> spec_ops(const std::string& path) {
  std::vector<std::string> ops;
  with_members(path, [&](const Members& members) {
    if (const auto named = members.find("op")) {
      for (const Field& op : few(*named, 1)) ops.push_back(canonical_op(op.word()));
    }
  });
  return ops;
}

Spec read_spec(const std::string& path, const Schema& schema) {
  Spec spec;
  with_members(path, [&](const Members& members) { spec = Reader(path, schema).read(members); });
  return spec;
}

}  // namespace crossref::inline opinfo
