// What --like is given: an op's name, and values for arguments that the user's op lacks.
//
//   aten::cross_entropy_loss(reduction=none, ignore_index=-1)
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "opinfo/case/schema.h"
#include "opinfo/op_info.h"

namespace crossref::inline opinfo {

/// The op's name, without the parentheses.
std::string liked_op(const std::string& like);

/// The values in the parentheses. `model` is the schema of that op. Throws InputError.
std::vector<Implied> stated_values(const std::string& like, const Schema& model);

/// If ATen takes an int for the parameter where Python takes a word: the words for 0, 1 and so on.
std::vector<std::string> enum_words(const Parameter& parameter);

/// The int for one of enum_words(), or nothing for any other word.
std::optional<int64_t> enum_value(const Parameter& parameter, std::string_view word);

}  // namespace crossref::inline opinfo
