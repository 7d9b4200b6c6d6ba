#include <algorithm>
#include <iterator>

#include "base/input_error.h"
#include "base/json_input.h"
#include "base/text.h"
#include "opinfo/case/case.h"
#include "reports/tables/table.h"
#include "reports/tables/tag_filter.h"

namespace crossref::inline reports {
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

EnvConditions read_conditions(const Field& field) {
  EnvConditions all;
  for (const auto& [key, conditions] : field.entries()) {
    for (const Field& condition : at_least_one(conditions)) {
      // A version as a number would lose its last zero, as 2.10 does.
      const bool is_plain = condition.json().is_boolean() || condition.json().is_number_integer();
      const std::string word = is_plain ? dump(condition.json()) : condition.word();
      meets(word, "", condition.place());
      all[lowercase(key)].push_back(word);
    }
  }
  return all;
}

/// Adds one Entry for each op that the object names, so that each op is judged on its own.
void read_entries(const Field& field, const std::string& backend, std::size_t position,
                  std::vector<Entry>& entries) {
  const Members members = field.members({"op", "check", "reason", "link", "dtype", "sample", "tags", "env",
                                         "confirmed", "message", "max_error", "garbage", "flaky", "skip"});
  Entry entry{.backend = backend,
              .check = static_cast<Check>(
                  members.at("check").one_of("check", {check_names.begin(), check_names.end()})),
              .reason = filled_word(members.at("reason")),
              .place = field.place(),
              .position = position};
  if (const auto link = members.find("link")) entry.link = link->word();
  if (const auto dtypes = members.find("dtype")) {
    for (const Field& dtype : at_least_one(*dtypes)) entry.dtypes.emplace_back(name(dtype.dtype()));
  }
  if (const auto samples = members.find("sample")) {
    for (const Field& sample : at_least_one(*samples)) entry.samples.push_back(filled_word(sample));
  }
  if (const auto tags = members.find("tags"))
    entry.tags = std::make_shared<TagFilter>(read_tag_filter(*tags));
  if (const auto env = members.find("env")) entry.env = read_conditions(*env);
  if (const auto confirmed = members.find("confirmed")) entry.confirmed = read_conditions(*confirmed);
  if (const auto message = members.find("message")) entry.message = Regex(message->word(), message->place());
  if (const auto cap = members.find("max_error")) {
    entry.max_error = cap->number();
    if (*entry.max_error <= 0) cap->fail("the cap must be above 0");
    if (!measures_error(entry.check)) cap->fail("only rmse, element and gradient measure an error");
  }
  if (const auto garbage = members.find("garbage")) {
    entry.garbage = filled_word(*garbage);
    if (entry.max_error) garbage->fail("it says why there is no cap, but the entry has \"max_error\"");
    if (!measures_error(entry.check)) garbage->fail("only rmse, element and gradient measure an error");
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

std::vector<Entry> parse_table(std::string_view content, const std::string& name) {
  std::vector<Entry> entries;
  std::size_t position = 0;
  for_each_document(content, name, [&](const Field& table) {
    table.require_format(table_format);
    const Members members = table.members({"format", "backend", "expect"});
    const std::string backend = lowercase(filled_word(members.at("backend")));
    for (const Field& entry : members.at("expect").items()) read_entries(entry, backend, position++, entries);
  });
  return entries;
}

TableText read_table(const std::filesystem::path& path) {
  const FileBytes file(path);
  parse_table(file.view(), path);
  TableText table{.name = path};
  for_each_document(file.view(), path, [&](const Field& document) {
    // If the file has several tables, each stays on its original line, because messages name its entries by
    // that line.
    const std::size_t line =
        document.origin() == table.name ? 1 : std::stoull(document.origin().substr(table.name.size() + 1));
    table.json.append(line - 1 - std::ranges::count(table.json, '\n'), '\n');
    table.json += dump(document.json());
  });
  return table;
}

std::vector<Entry> entries_of(const Request& request) {
  std::vector<Entry> entries = request.shipped_tables ? shipped_entries() : std::vector<Entry>();
  for (const TableText& table : request.tables)
    std::ranges::move(parse_table(table.json, table.name), std::back_inserter(entries));
  return entries;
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

}  // namespace crossref::inline reports
