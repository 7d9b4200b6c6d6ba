#include "harness/tools/python_text.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>

#include "base/json_input.h"
#include "harness/cases/resize.h"
#include "reports/render/terminal_text.h"

namespace crossref::harness {
namespace {

/// The fewest digits that give this value of the dtype.
std::string element(const Array& values, std::size_t i) {
  if (is_whole(values.dtype))
    return values.dtype == DType::uint64 ? std::to_string(static_cast<uint64_t>(values.whole[i]))
                                         : std::to_string(values.whole[i]);
  const double value = values.real[i];
  for (int digits = 1; digits <= 9 && facts(values.dtype).precision <= 24 && std::isfinite(value); ++digits) {
    const double brief = std::stod(text("{:.{}g}", value, digits));
    // PyTorch rounds a Python number to a half type by way of float32.
    if (std::abs(brief) <= facts(values.dtype).max &&
        round_to(is_complex(values.dtype) ? DType::float32 : values.dtype, round_to(DType::float32, brief)) ==
            value)
      return python_number(brief);
  }
  return python_number(value);
}

std::string wrapped(const std::vector<std::string>& items) {
  constexpr std::size_t width = 100;
  std::string lines = join(items, ", ");
  if (lines.size() <= width / 2) return "[" + lines + "]";
  lines = "[";
  std::size_t column = width;
  for (const std::string& item : items) {
    if (column + item.size() > width) {
      lines += "\n   ";
      column = 0;
    }
    lines += " " + item + ",";
    column += item.size() + 2;
  }
  return lines + "\n]";
}

}  // namespace

std::string python_name(const std::string& name) {
  static const std::set<std::string> taken = {
      "and",    "as",    "assert",     "async",   "await",   "break",   "class",    "continue",
      "def",    "del",   "elif",       "else",    "except",  "finally", "for",      "from",
      "global", "if",    "import",     "in",      "is",      "lambda",  "not",      "or",
      "pass",   "raise", "nonlocal",   "return",  "try",     "while",   "with",     "yield",
      "torch",  "inf",   "nan",        "op",      "call",    "strided", "incoming", "result",
      "got",    "want",  "list",       "tuple",   "before",  "again",   "meta",     "print",
      "zip",    "abs",   "isinstance", "tensors", "margins", "str",     "len"};
  std::string plain = name;
  std::erase(plain, ']');
  std::ranges::replace_if(
      plain, [](char letter) { return std::isalnum(static_cast<unsigned char>(letter)) == 0; }, '_');
  return taken.contains(plain) ? plain + "_" : plain;
}

std::string python_number(double number) {
  const std::string digits = std::isnan(number) ? "nan" : text("{}", number);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

std::string python_tensor(const std::string& name, const Array& values) {
  if (is_encoded(values.dtype)) {
    return python_tensor(name, cast(values, DType::uint8)) +
           text("{0} = {0}.view(torch.{1})\n", name, crossref::name(values.dtype));
  }
  std::vector<std::string> items;
  for (std::size_t i = 0; i < values.whole.size() + values.real.size(); i += is_complex(values.dtype) ? 2 : 1)
    items.push_back(is_complex(values.dtype)
                        ? text("complex({}, {})", element(values, i), element(values, i + 1))
                        : element(values, i));
  const std::string dtype = text("dtype=torch.{}", crossref::name(values.dtype));
  const std::string sizes = bracketed(values.sizes);
  if (items.empty()) return text("{} = torch.empty({}, {})\n", name, sizes, dtype);
  TensorSpec brief;
  set_values(brief, values);
  if (brief.fill.numbers.size() == 1 || std::ranges::count(items, items[0]) == std::ssize(items)) {
    std::size_t usual = 0;
    while (std::ranges::count(brief.fill.patches, static_cast<int64_t>(usual), &Patch::start) > 0) ++usual;
    std::string lines = text("{} = torch.full({}, {}, {})\n", name, sizes, items[usual], dtype);
    for (const Patch& patch : brief.fill.patches)
      lines += text("{}.view(-1)[{}] = {}\n", name, patch.start, items[patch.start]);
    return lines;
  }
  std::string flat = text("torch.tensor({}, {})", wrapped(items), dtype);
  for (std::size_t period = 2; period <= 8 && 4 * period <= items.size(); ++period) {
    if (!std::equal(items.begin() + static_cast<int64_t>(period), items.end(), items.begin())) continue;
    flat = text("torch.tensor({}, {})[torch.arange({}) % {}]",
                wrapped({items.begin(), items.begin() + static_cast<int64_t>(period)}), dtype, items.size(),
                period);
    break;
  }
  bool is_ramp = items.size() > 8 && !is_complex(values.dtype);
  for (int64_t i = 0; is_ramp && i < values.numel(); ++i)
    is_ramp = values.at(i) == static_cast<double>(i + 1);
  if (is_ramp) flat = text("torch.arange(1, {}).to({})", items.size() + 1, dtype);
  return text("{} = {}{}\n", name, flat, values.rank() == 1 ? "" : text(".reshape({})", sizes));
}

std::string python_comment(const std::string& words) {
  return "# " + indented(printable(words), "# ") + "\n";
}

std::string python_value(const Parameter& parameter, const Value& value) {
  using Kind = Parameter::Kind;
  if (const auto* flag = value.as<bool>()) return *flag ? "True" : "False";
  if (const auto* whole = value.as<int64_t>()) return std::to_string(*whole);
  if (const auto* real = value.as<double>()) return python_number(*real);
  if (const auto* word = value.as<std::string>()) {
    if (parameter.kind == Kind::word) return dump(*word);
    return parameter.kind == Kind::device ? text("torch.device({})", dump(*word))
                                          : "torch." + python_name(*word);
  }
  if (value.as<Value::List>() == nullptr) return "None";
  std::vector<std::string> items;
  for (const Value& item : *value.as<Value::List>()) items.push_back(python_value(parameter, item));
  return "[" + join(items, ", ") + "]";
}

}  // namespace crossref::harness
