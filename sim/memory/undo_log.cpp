#include "sim/memory/undo_log.h"

#include <algorithm>
#include <cstring>
#include <iterator>

namespace crossref::sim {

void UndoLog::save(std::byte* place, std::size_t size) {
  if (shared_ != nullptr) return shared_->save(place, size);
  Saved saved{.place = place, .size = size, .first = *place};
  if (std::memcmp(place, place + 1, size - 1) != 0) saved.bytes.assign(place, place + size);
  saved_.push_back(std::move(saved));
}

void UndoLog::append(SharedUndoLog&& later) {
  std::ranges::move(later.log_.saved_, std::back_inserter(saved_));
  later.log_.clear();
}

void SharedUndoLog::save(std::byte* place, std::size_t size) {
  const std::scoped_lock lock(mutex_);
  if (places_.contains(place)) return;
  log_.save(place, size);
  places_.insert(place);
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
