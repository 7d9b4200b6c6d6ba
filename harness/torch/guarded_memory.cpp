#include "harness/torch/guarded_memory.h"

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "base/process.h"
#include "base/text.h"

namespace crossref::harness {
namespace {

constexpr std::size_t alignment = 64;

bool is_intact(const std::byte* guard, std::byte poison) {
  return guard[0] == poison && std::memcmp(guard, guard + 1, guard_bytes - 1) == 0;
}

class GuardedAllocator final : public c10::Allocator {
 public:
  /// Never destroyed, since tensors in static variables outlive any order of destruction.
  static GuardedAllocator& instance() {
    static auto* const allocator = new GuardedAllocator;
    return *allocator;
  }

  c10::DataPtr allocate(std::size_t size) override {
    if (!is_on_) return usual_->allocate(size);
    if (size == 0) return {nullptr, nullptr, &release, c10::kCPU};
    const std::size_t limit = limit_ != 0 ? std::min(limit_.load(), machine_bytes_) : machine_bytes_;
    void* block = nullptr;
    TORCH_CHECK_WITH(OutOfMemoryError,
                     size <= limit && posix_memalign(&block, alignment, size + 2 * guard_bytes) == 0,
                     "cannot allocate ", size, " bytes: the limit is ", limit);
    prefer_huge_pages(block, size);
    const std::byte guard = guard_;
    std::byte* data = static_cast<std::byte*>(block) + guard_bytes;
    std::memset(block, static_cast<int>(guard), guard_bytes);
    std::memset(data, static_cast<int>(poison_.load()), size);
    std::memset(data + size, static_cast<int>(guard), guard_bytes);
    const std::lock_guard lock(mutex_);
    live_[data] = {size, guard};
    // oneDNN requires the DataPtr's context to equal its data pointer.
    return {data, data, &release, c10::kCPU};
  }

  std::byte* map_untouched(std::size_t size) {
    const std::size_t half = mapped_half(size);
    void* block =
        mmap(nullptr, 2 * half, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block == MAP_FAILED) return nullptr;
    // Touching one slice would zero an entire huge page, and a core dump would contain all the zeros.
    madvise(block, 2 * half, MADV_NOHUGEPAGE);
    madvise(block, 2 * half, MADV_DONTDUMP);
    std::byte* data = static_cast<std::byte*>(block) + half;
    const std::byte guard = guard_;
    std::memset(data - guard_bytes, static_cast<int>(guard), guard_bytes);
    std::memset(data + size, static_cast<int>(guard), guard_bytes);
    const std::lock_guard lock(mutex_);
    live_[data] = {size, guard, /*is_mapped=*/true};
    return data;
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return &release; }
  void copy_data(void* to, const void* from, std::size_t count) const override {
    default_copy_data(to, from, count);
  }

  void turn(bool on) { is_on_ = on; }
  void set_poison(std::byte poison) { guard_ = poison_ = poison; }
  [[nodiscard]] std::byte poison() const { return poison_; }
  void set_guard(std::byte guard) { guard_ = guard; }
  void set_limit(std::size_t bytes) { limit_ = bytes; }

  std::vector<Allocation> live() {
    const std::lock_guard lock(mutex_);
    std::vector<Allocation> all;
    all.reserve(live_.size());
    for (const auto& [data, block] : live_) all.push_back({data, block.size});
    return all;
  }

  std::vector<Damage> take_damage() {
    const std::lock_guard lock(mutex_);
    for (const auto& [data, block] : live_) inspect(data, block);
    return std::exchange(damage_, {});
  }

 private:
  struct Block {
    std::size_t size;
    std::byte poison;
    bool is_mapped = false;
  };

  static std::size_t mapped_half(std::size_t size) {
    constexpr std::size_t page = 1 << 16;
    return (size + guard_bytes) / page * page + page;
  }

  /// Records any damage, and repairs the guard zones so that it is recorded once. Returns whether they were
  /// intact.
  bool inspect(std::byte* data, const Block& block) {
    std::string where = describe_damage(data, block.size, block.poison);
    if (where.empty()) return true;
    damage_.push_back({{data, block.size}, std::move(where)});
    std::memset(data - guard_bytes, static_cast<int>(block.poison), guard_bytes);
    std::memset(data + block.size, static_cast<int>(block.poison), guard_bytes);
    return false;
  }

  static void release(void* pointer) {
    if (pointer == nullptr) return;
    GuardedAllocator& self = instance();
    auto* data = static_cast<std::byte*>(pointer);
    const std::lock_guard lock(self.mutex_);
    const auto block = self.live_.extract(data);
    if (!block) return self.usual_->raw_deallocate(pointer);
    // Leak a damaged block, since the write may also have corrupted malloc's metadata.
    if (!self.inspect(data, block.mapped())) return;
    if (block.mapped().is_mapped) {
      const std::size_t half = mapped_half(block.mapped().size);
      munmap(data - half, 2 * half);
    } else {
      std::free(data - guard_bytes);
    }
  }

  c10::Allocator* usual_ = c10::GetCPUAllocator();
  std::atomic<bool> is_on_ = true;
  std::mutex mutex_;
  std::unordered_map<std::byte*, Block> live_;
  std::vector<Damage> damage_;
  std::atomic<std::byte> poison_ = first_poison;
  std::atomic<std::byte> guard_ = first_poison;
  std::atomic<std::size_t> limit_ = 0;
  std::size_t machine_bytes_ = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
};

}  // namespace

void install_guarded_allocator() {
  GuardedAllocator::instance().turn(true);
  c10::SetCPUAllocator(&GuardedAllocator::instance(), /*priority=*/200);
}
void retire_guarded_allocator() { GuardedAllocator::instance().turn(false); }
void set_poison(std::byte poison) { GuardedAllocator::instance().set_poison(poison); }
std::byte current_poison() { return GuardedAllocator::instance().poison(); }
void use_tiny_guard_value() { GuardedAllocator::instance().set_guard(std::byte{0x01}); }
void limit_allocations(std::size_t bytes) { GuardedAllocator::instance().set_limit(bytes); }
std::byte* map_untouched(std::size_t size) { return GuardedAllocator::instance().map_untouched(size); }
void release_memory(void* data) { GuardedAllocator::instance().raw_deleter()(data); }
std::vector<Allocation> live_allocations() { return GuardedAllocator::instance().live(); }
std::vector<Damage> take_damage() { return GuardedAllocator::instance().take_damage(); }

std::string describe_damage(const std::byte* begin, std::size_t size, std::byte poison) {
  const auto describe = [](std::size_t reach, std::string_view side) {
    return text("{}{} byte{} {}", reach == guard_bytes ? "at least " : "up to ", reach, reach == 1 ? "" : "s",
                side);
  };
  std::size_t reach = guard_bytes;
  if (!is_intact(begin + size, poison)) {
    while (begin[size + reach - 1] == poison) --reach;
    return describe(reach, "past the end");
  }
  if (is_intact(begin - guard_bytes, poison)) return "";
  while (*(begin - reach) == poison) --reach;
  return describe(reach, "before the start");
}

}  // namespace crossref::harness
