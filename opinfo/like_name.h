// What --like is given: an op's name, and values for arguments that the user's op lacks.
//
//   aten::cross_entropy_loss(reduction=none, ignore_index=-1)
//
// A NAME=VALUE whose name is no argument selects a variant of the op, as in aten::_scaled_mm(scales=per_row).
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

/// Applies what the parentheses say to the op's record, whose schema is `model`. Throws InputError.
void apply_stated(const std::string& like, const Schema& model, OpInfo& record);

/// Adds the samples of one variant of an op, such as "scales=per_row", which becomes a part of their names.
void add_variant(Sampler& s, const std::string& variant, const Generator& samples);

/// If ATen takes an int for the parameter where Python takes a word: the words for 0, 1 and so on.
std::vector<std::string> enum_words(const Parameter& parameter);

/// The int for one of enum_words(), or nothing for any other word.
std::optional<int64_t> enum_value(const Parameter& parameter, std::string_view word);

}  // namespace crossref::inline opinfo
