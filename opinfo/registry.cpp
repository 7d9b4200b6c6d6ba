// The registry of op records, whose functions opinfo/op_info.h and opinfo/forms.h declare.
#include <map>
#include <utility>

#include "opinfo/forms.h"
#include "opinfo/op_info.h"

namespace crossref::inline opinfo {
namespace {

std::map<std::string, OpInfo, std::less<>>& registry() {
  static std::map<std::string, OpInfo, std::less<>> records;
  return records;
}

void add_record(OpInfo record) {
  const std::string name = record.name;
  registry().insert_or_assign(name, std::move(record));
}

void add_form(OpInfo op, const FormRule& rule, OpInfo (*derive)(const OpInfo&)) {
  op.samples = thinned(std::move(op.samples), rule.samples);
  OpInfo form = derive(op);
  if (rule.adjust) rule.adjust(op, form);
  add_record(std::move(form));
}

}  // namespace

bool register_ops(const FormRules& forms, std::vector<OpInfo> records) {
  for (OpInfo& record : records) {
    if (!record.in_place.empty())
      add_form(record, forms.in_place, [](const OpInfo& op) { return in_place_form(op); });
    if (!record.out.name.empty()) add_form(record, forms.out, [](const OpInfo& op) { return out_form(op); });
    add_record(std::move(record));
  }
  return true;
}

bool register_ops(std::vector<OpInfo> records) { return register_ops(FormRules(), std::move(records)); }

const OpInfo* find_op(std::string_view name) {
  const auto found = registry().find(name);
  return found == registry().end() ? nullptr : &found->second;
}

std::vector<const OpInfo*> all_ops() {
  std::vector<const OpInfo*> records;
  for (const auto& [name, record] : registry()) records.push_back(&record);
  return records;
}

}  // namespace crossref::inline opinfo
