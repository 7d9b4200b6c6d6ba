// The names of fills and of their parameters, which the reader and the writer of cases share.
#pragma once

#include <string>
#include <vector>

#include "opinfo/case/fill.h"

namespace crossref::inline opinfo {

struct FillFormat {
  std::string name;
  std::vector<std::string> parameters;  ///< Empty for a kind that takes a list, under "values".
  Fill defaults;
};

/// In the order of Fill::Kind.
inline const std::vector<FillFormat>& fill_formats() {
  static const std::vector<FillFormat> formats = {
      {"normal", {"mean", "std"}, fill::normal()},
      {"uniform", {"low", "high"}, fill::uniform(0, 1)},
      {"integers", {"low", "high", "scale"}, fill::integers(0, 9)},
      {"exponents", {"low", "high"}, fill::exponents(-8, 8)},
      {"ramp", {"start", "step"}, fill::ramp()},
      {"choice", {}, fill::choice({})},
      {"values", {}, fill::values({})},
      {"unset", {}, fill::unset()},
  };
  return formats;
}

}  // namespace crossref::inline opinfo
