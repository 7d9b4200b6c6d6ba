#include "harness/torch/virtual/memory_statistics.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <functional>
#include <map>
#include <mutex>

#include "harness/torch/virtual/runtime.h"

namespace crossref::harness::virtual_aten {
namespace {

using c10::CachingAllocator::Stat;
using c10::CachingDeviceAllocator::DeviceStats;

struct Usage {
  Stat tensors, requested_bytes;
  Stat bytes;  ///< With each size rounded up as the cache would.
};

/// Calls `use` on a device's figures, under a lock.
void with_usage(int device, const std::function<void(Usage&)>& use) {
  static auto* const mutex = new std::mutex;
  static auto* const usage = new std::map<int, Usage>;
  const std::scoped_lock lock(*mutex);
  use((*usage)[device]);
}

void count_tensor(int device, std::size_t size, bool is_freed) {
  constexpr std::size_t granule = 512;
  with_usage(device, [&](Usage& usage) {
    const auto change = is_freed ? &Stat::decrease : &Stat::increase;
    (usage.tensors.*change)(1);
    (usage.requested_bytes.*change)(size);
    (usage.bytes.*change)((size + granule - 1) / granule * granule);
  });
}

DeviceStats device_statistics(c10::DeviceAllocator* /*self*/, c10::DeviceIndex device) {
  DeviceStats stats;
  with_usage(device, [&](const Usage& usage) {
    constexpr auto all = static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE);
    stats.allocation[all] = stats.active[all] = stats.segment[all] = usage.tensors;
    stats.allocated_bytes[all] = stats.active_bytes[all] = stats.reserved_bytes[all] = usage.bytes;
    stats.requested_bytes[all] = usage.requested_bytes;
  });
  return stats;
}

template <void (Stat::*reset)()>
void reset_statistics(c10::DeviceAllocator* /*self*/, c10::DeviceIndex device) {
  with_usage(device, [](Usage& usage) {
    for (Stat* stat : {&usage.tensors, &usage.requested_bytes, &usage.bytes}) (stat->*reset)();
  });
}

/// Overrides a virtual function in the object's own class. The allocator cannot be wrapped instead, because
/// its class is declared only together with CUDA's headers.
template <typename Member, typename Function>
void override_virtual(c10::DeviceAllocator* object, Member member, Function* replacement) {
  // In the Itanium ABI, a pointer to a virtual function starts with its offset in the table, plus 1 on x86.
  std::uintptr_t offset = 0;
  std::memcpy(&offset, static_cast<const void*>(&member), sizeof offset);
  char* slot = *reinterpret_cast<char**>(object) + (offset & ~std::uintptr_t{1});
  char* page = slot - reinterpret_cast<std::uintptr_t>(slot) % getpagesize();
  if (mprotect(page, getpagesize(), PROT_READ | PROT_WRITE) != 0) {
    control().refuse("PyTorch's memory statistics, since its allocator cannot be changed");
    return;
  }
  *reinterpret_cast<Function**>(slot) = replacement;
}

}  // namespace

void keep_memory_statistics() {
  auto* allocator = dynamic_cast<c10::DeviceAllocator*>(c10::GetAllocator(c10::kCUDA));
  if (allocator == nullptr) return;
  control().watch_tensors(count_tensor);
  override_virtual(allocator, &c10::DeviceAllocator::getDeviceStats, device_statistics);
  override_virtual(allocator, &c10::DeviceAllocator::resetPeakStats, reset_statistics<&Stat::reset_peak>);
  override_virtual(allocator, &c10::DeviceAllocator::resetAccumulatedStats,
                   reset_statistics<&Stat::reset_accumulated>);
}

}  // namespace crossref::harness::virtual_aten
