#include "opinfo/case.h"
#include "opinfo/input_error.h"
#include "opinfo/json_input.h"
#include "reference/text.h"
#include "reports/table.h"

namespace crossref {
namespace {

std::string filled_word(const Field& field) {
  std::string word = field.word();
  if (word.find_first_not_of(" \t\r\n") == std::string::npos) field.fail("this must not be empty");
  word.erase(word.find_last_not_of(' ') + 1);
  return word.erase(0, word.find_first_not_of(' '));
}

/// An empty list would read as "all", which is the opposite of what it says.
std::vector<Field> at_least_one(const Field& field) {
  std::vector<Field> items = field.one_or_many();
  if (items.empty()) field.fail("the list is empty; leave the key out to select all");
  return items;
}

/// One for each op that it names, so that each is judged on its own.
void read_entries(const Field& field, const std::string& backend, std::vector<Entry>& entries) {
  const Members members = field.members(
      {"op", "check", "reason", "link", "dtype", "sample", "env", "message", "max_error", "flaky", "skip"});
  Entry entry{.backend = backend,
              .check = static_cast<Check>(
                  members.at("check").one_of("check", {check_names.begin(), check_names.end()})),
              .reason = filled_word(members.at("reason")),
              .place = field.place()};
  if (const auto link = members.find("link")) entry.link = link->word();
  if (const auto dtypes = members.find("dtype")) {
    for (const Field& dtype : at_least_one(*dtypes)) entry.dtypes.emplace_back(name(dtype.dtype()));
  }
  if (const auto samples = members.find("sample")) {
    for (const Field& sample : at_least_one(*samples)) entry.samples.push_back(filled_word(sample));
  }
  if (const auto env = members.find("env")) {
    for (const auto& [key, conditions] : env->entries()) {
      for (const Field& condition : at_least_one(conditions)) {
        // A version as a number would lose its last zero, as 2.10 does.
        const bool is_plain = condition.json().is_boolean() || condition.json().is_number_integer();
        const std::string word = is_plain ? dump(condition.json()) : condition.word();
        meets(word, "", condition.place());
        entry.env[lowercase(key)].push_back(word);
      }
    }
  }
  if (const auto message = members.find("message")) entry.message = Regex(message->word(), message->place());
  if (const auto cap = members.find("max_error")) {
    entry.max_error = cap->number();
    if (*entry.max_error <= 0) cap->fail("the cap must be above 0");
    if (entry.check != Check::rmse && entry.check != Check::element && entry.check != Check::gradient)
      cap->fail("only rmse, element and gradient measure an error");
  }
  if (const auto flaky = members.find("flaky")) entry.flaky = flaky->flag();
  if (const auto skip = members.find("skip")) entry.skip = skip->flag();
  const std::vector<Field> ops = members.at("op").one_or_many();
  if (ops.empty()) members.at("op").fail("the list is empty");
  for (const Field& op : ops) {
    entry.op = canonical_op(filled_word(op));
    if (entry.op.find_first_of("*?") != std::string::npos)
      op.fail("an entry names each of its ops, so this cannot be a glob");
    entries.push_back(entry);
  }
}

}  // namespace

std::vector<Entry> parse_table(std::string content, const std::string& name) {
  std::vector<Entry> entries;
  for_each_document(std::move(content), name, [&](const Field& table) {
    table.require_format(table_format);
    const Members members = table.members({"format", "backend", "expect"});
    const std::string backend = lowercase(filled_word(members.at("backend")));
    for (const Field& entry : members.at("expect").items()) read_entries(entry, backend, entries);
  });
  return entries;
}

std::vector<Entry> read_table(const std::filesystem::path& path) {
  return parse_table(read_file(path), path);
}

std::vector<Entry> shipped_entries() {
  const std::vector<std::pair<const char*, const char*>> tables = {
#include "shipped_tables.inc"
  };
  std::vector<Entry> entries;
  for (const auto& [name, content] : tables) {
    for (Entry& entry : parse_table(content, name)) {
      entry.shipped = true;
      entries.push_back(std::move(entry));
    }
  }
  return entries;
}

}  // namespace crossref
