#include "reports/tables/table_editor.h"

#include <algorithm>
#include <set>

#include "base/json_input.h"
#include "base/json_reader.h"
#include "base/text.h"
#include "opinfo/case/case.h"

namespace crossref::inline reports {
namespace {

constexpr std::size_t nowhere = std::string::npos;

struct Item {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::size_t comma = nowhere;  ///< The one that follows it.
};

struct List {
  std::vector<Item> items;
  std::size_t close = 0;
};

struct TableSpans {
  std::string backend;
  List entries;
  std::vector<List> ops;  ///< For each entry, its list of ops, if it has one.
};

std::string trimmed_string(const Json& string) {
  auto word = string.get<std::string>();
  return word.erase(word.find_last_not_of(' ') + 1).erase(0, word.find_first_not_of(' '));
}

List read_list(JsonReader& reader, const std::function<void()>& pass_item) {
  List list;
  reader.items([&] {
    Item& item = list.items.emplace_back(Item{.begin = reader.next()});
    pass_item();
    item.end = reader.offset();
    if (reader.is_at(',')) item.comma = reader.offset();
  });
  list.close = reader.offset() - 1;
  return list;
}

std::vector<TableSpans> find_tables(std::string_view content, const std::string& name) {
  std::vector<TableSpans> tables;
  for (JsonReader reader(content, name); !reader.at_end();) {
    TableSpans& table = tables.emplace_back();
    const auto pass_entry = [&] {
      List& ops = table.ops.emplace_back();
      reader.members([&](const std::string& key) {
        if (spells(key, "op") && reader.is_at('[')) {
          ops = read_list(reader, [&] { reader.value(); });
        } else {
          reader.value();
        }
      });
    };
    reader.members([&](const std::string& key) {
      if (spells(key, "expect")) {
        table.entries = read_list(reader, pass_entry);
      } else if (const Json value = reader.value(); spells(key, "backend")) {
        table.backend = lowercase(trimmed_string(value));
      }
    });
  }
  return tables;
}

/// Marks bytes to drop and text to insert, so that every offset stays valid until the end.
class Edit {
 public:
  Edit(const std::string& content, const std::string& name)
      : content_(content), name_(name), dropped_(content.size()) {}

  /// `is_followed` says that new items will come after those that stay.
  void remove(const List& list, const std::set<std::size_t>& positions, bool is_followed) {
    const Item* last_kept = nullptr;
    for (std::size_t i = 0; i < list.items.size(); ++i) {
      positions.contains(i) ? drop(list.items[i]) : void(last_kept = &list.items[i]);
    }
    if (last_kept == nullptr) return;
    if (is_followed && last_kept->comma == nowhere) insert(last_kept->end, ",");
    if (!is_followed && last_kept->comma != nowhere && list.items.back().comma == nowhere)
      dropped_[last_kept->comma] = true;
  }

  void insert(std::size_t at, const std::string& words) { inserted_[at] += words; }

  /// Where new items go: after the last line with anything on it.
  [[nodiscard]] std::size_t end_of(const List& list) const {
    return content_.find_last_not_of(" \t\r\n", list.close - 1) + 1;
  }

  /// The edited text. A line that the edit leaves blank is removed.
  [[nodiscard]] std::string result() const {
    std::string all;
    std::string line;
    bool has_lost = false;
    for (std::size_t at = 0; at <= content_.size(); ++at) {
      if (const auto found = inserted_.find(at); found != inserted_.end()) {
        if (has_lost && is_blank(line) && found->second.find('\n') <= 1) {
          line = found->second.substr(found->second.find('\n') + 1);
        } else {
          line += found->second;
        }
      }
      if (at < content_.size()) dropped_[at] ? void(has_lost = true) : void(line += content_[at]);
      if (at < content_.size() && content_[at] != '\n') continue;
      if (!has_lost || !is_blank(line)) all += line;
      line.clear();
      has_lost = false;
    }
    return all;
  }

 private:
  static bool is_blank(const std::string& line) { return line.find_first_not_of(" \t\r\n") == nowhere; }

  /// Removes an item, but keeps the comments inside it.
  void drop(const Item& item) {
    const std::string_view own = std::string_view(content_).substr(item.begin, item.end - item.begin);
    for (std::size_t at = 0; at < own.size();) {
      JsonReader reader(own.substr(at), name_);
      const std::size_t gap = reader.next();
      const bool is_comment = !is_blank(std::string(own.substr(at, gap)));
      const std::size_t length = gap > 0 ? gap : reader.token().size();
      for (const std::size_t end = at + length; at < end; ++at)
        dropped_[item.begin + at] = !is_comment && own[at] != '\n' && own[at] != '\r';
    }
    if (item.comma == nowhere) return;
    dropped_[item.comma] = true;
    if (content_.compare(item.comma + 1, 2, " \"") == 0) dropped_[item.comma + 1] = true;
  }

  const std::string& content_;
  const std::string& name_;
  std::vector<bool> dropped_;
  std::map<std::size_t, std::string> inserted_;
};

/// Removes stale ops from the entries that list several, and returns the positions of the entries that have
/// no op left.
std::set<std::size_t> prune(const TableSpans& table, std::size_t first,
                            const std::vector<const Entry*>& stale, std::string_view content, Edit& edit) {
  std::set<std::size_t> whole;
  for (std::size_t i = 0; i < table.ops.size(); ++i) {
    std::set<std::string> names;
    for (const Entry* entry : stale) {
      if (entry->position == first + i) names.insert(entry->op);
    }
    const std::vector<Item>& ops = table.ops[i].items;
    std::set<std::size_t> positions;
    for (std::size_t op = 0; op < ops.size(); ++op) {
      const Json name = Json::parse(content.substr(ops[op].begin, ops[op].end - ops[op].begin));
      if (names.contains(canonical_op(trimmed_string(name)))) positions.insert(op);
    }
    if (names.empty()) continue;
    positions.size() == ops.size() ? void(whole.insert(i)) : edit.remove(table.ops[i], positions, false);
  }
  return whole;
}

}  // namespace

std::string edit_table(const std::string& content, const std::string& name,
                       const std::vector<const Entry*>& stale, const std::vector<Proposal>& added) {
  const std::string newline = content.find("\r\n") == nowhere ? "\n" : "\r\n";
  std::map<std::string, std::vector<std::string>> fresh;
  for (const Proposal& proposal : added)
    fresh[proposal.backend].push_back(
        text("{}  {{{}}}", newline, join(proposal.lines, "," + newline + "   ")));
  Edit edit(content, name);
  std::size_t first = 0;
  for (const TableSpans& table : find_tables(content, name)) {
    const auto own = fresh.extract(table.backend);
    edit.remove(table.entries, prune(table, first, stale, content, edit), !own.empty());
    first += table.ops.size();
    if (own.empty()) continue;
    const std::size_t end = edit.end_of(table.entries);
    edit.insert(end,
                join(own.mapped(), ",") + (content.find('\n', end) < table.entries.close ? "" : newline));
  }
  std::string result = edit.result();
  for (const auto& [backend, entries] : fresh) {
    if (!result.empty() && !result.ends_with('\n')) result += newline;
    result += text(R"({{"format": {0}, "backend": {1}, "expect": [{2}{3}]}}{3})", table_format, dump(backend),
                   join(entries, ","), newline);
  }
  return result;
}

}  // namespace crossref::inline reports
