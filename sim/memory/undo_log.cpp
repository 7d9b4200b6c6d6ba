#include "sim/memory/undo_log.h"

#include <algorithm>

namespace crossref::sim {

Contents UndoLog::written() const {
  Contents contents;
  for (const Saved& saved : saved_) {
    contents[reinterpret_cast<std::uintptr_t>(saved.place)].assign(saved.place,
                                                                   saved.place + saved.bytes.size());
  }
  return contents;
}

void UndoLog::undo() {
  for (; !saved_.empty(); saved_.pop_back()) {
    std::ranges::copy(saved_.back().bytes, saved_.back().place);
  }
}

}  // namespace crossref::sim
