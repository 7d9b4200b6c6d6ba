// Takes the PTX out of what programs load: PTX itself, or a fat binary. Machine code is passed over.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace crossref::sim::device {

struct ImagePtx {
  std::vector<std::string> texts;  ///< One for each source, if the image was linked from several.
  std::string why_none;            ///< If there is no text, such as "has no PTX".
  int later_target{};              ///< If all its PTX is for later cards, the number of the earliest.
};

/// The bytes of an image that a program passed without its size. PTX ends at a zero byte.
std::string_view whole_image(const void* image);

/// Of several PTX versions, it takes that for the latest architecture that the device has.
ImagePtx extract_ptx(std::string_view image);

/// For the record that nvcc's start-up code registers.
ImagePtx extract_registered_ptx(const void* wrapper);

}  // namespace crossref::sim::device
