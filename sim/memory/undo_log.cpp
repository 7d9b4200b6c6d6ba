#include "sim/memory/undo_log.h"

#include <algorithm>
#include <cstring>

namespace crossref::sim {

void UndoLog::save(std::byte* place, std::size_t size) {
  Saved& saved = saved_.emplace_back(Saved{.place = place, .size = size, .first = *place});
  if (std::memcmp(place, place + 1, size - 1) != 0) saved.bytes.assign(place, place + size);
}

Contents UndoLog::written() const {
  Contents contents;
  for (const Saved& saved : saved_) contents[saved.place].assign(saved.place, saved.place + saved.size);
  return contents;
}

void UndoLog::undo() {
  for (; !saved_.empty(); saved_.pop_back()) {
    const Saved& saved = saved_.back();
    if (saved.bytes.empty()) std::fill_n(saved.place, saved.size, saved.first);
    std::ranges::copy(saved.bytes, saved.place);
  }
}

}  // namespace crossref::sim
