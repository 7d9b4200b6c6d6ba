// The functions that control.h declares.
#include <algorithm>
#include <span>

#include "sim/device/calls.h"
#include "sim/device/control.h"
#include "sim/device/host_lines.h"
#include "sim/device/report.h"
#include "sim/device/streams.h"

namespace crossref::sim::device {
namespace {

/// A view's bytes, as runs of one length that repeat along axes of rising, positive strides.
struct ViewBytes {
  std::uint64_t first{};
  std::size_t run{}, span{};
  std::vector<std::pair<std::size_t, std::size_t>> axes;  ///< Each a stride and a size.
  bool reads{}, writes{}, is_partial{};

  explicit ViewBytes(const StridedView& view)
      : first(view.address),
        run(view.element_bytes),
        span(run),
        reads(view.reads),
        writes(view.writes),
        is_partial(view.is_partial) {
    for (std::size_t axis = 0; axis < view.rank; ++axis) {
      const std::int64_t size = view.sizes[axis], stride = view.strides[axis];
      if (size == 0) {
        run = span = 0;
        return;
      }
      if (stride < 0) first += stride * (size - 1);
      span += std::abs(stride) * (size - 1);
      if (size > 1 && stride != 0) axes.emplace_back(std::abs(stride), size);
    }
    std::ranges::sort(axes);
    for (; !axes.empty() && axes.front().first <= run; axes.erase(axes.begin()))
      run += axes.front().first * (axes.front().second - 1);
  }

  void add_to(ByteSet& bytes, std::size_t offset, std::size_t rank) const {
    if (rank == 0) return bytes.add(offset, run);
    const auto [stride, size] = axes[rank - 1];
    for (std::size_t index = 0; index < size; ++index) add_to(bytes, offset + index * stride, rank - 1);
  }
};

/// A view says what the work may read and not what it does, so a read of unset bytes is not reported.
bool note_view(const Turn& turn, const ViewBytes& view) {
  if (view.span == 0 || (!is_reserved(view.first) && live_block(view.first) == nullptr)) return true;
  Block* block = checked_block(turn.by, view.first, view.span);
  if (block == nullptr) return false;
  if (!view.reads && !view.writes) return true;
  ByteSet bytes;
  view.add_to(bytes, view.first - block->address, view.axes.size());
  if (view.reads) note_values_read(*block, bytes);
  if (view.writes) block->set.add(bytes);
  note_use(turn, *block, view.writes ? UseKind::write : UseKind::read, std::move(bytes), {}, view.is_partial);
  return true;
}

int enqueue(void* stream, const char* name, const StridedView* views, std::size_t view_count,
            void (*work)(void*), void (*release)(void*), void* context) {
  const std::shared_ptr<void> owner(context, [release](void* held) {
    if (release != nullptr) release(held);
  });
  return traced([&] {
    const std::vector<ViewBytes> all(views, views + view_count);
    submit(stream_of(stream),
           {NodeType::kernel, name, [all, work, owner](const Turn& turn) {
              if (!std::ranges::all_of(all, [&](auto& view) { return note_view(turn, view); }))
                return fail_context(Error::illegal_address);
              if (work != nullptr) work(owner.get());
            }});
  });
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const DeviceControl crossref_device_control;
constinit const DeviceControl crossref_device_control{
    .host_address = [](std::uint64_t address) -> std::byte* {
      const Lock lock;
      const Block* block = live_block(address);
      return block != nullptr ? block->data + (address - block->address) : nullptr;
    },
    .sticky_error =
        [] {
          const Lock lock;
          return static_cast<int>(the<Process>().sticky);
        },
    .enqueue = enqueue,
    .fail_assertion =
        [](const char* message) {
          const SourceLine line = this_thread().line.line != 0 ? this_thread().line : caller_line();
          const Lock lock;
          print_as_driver(describe(line) + ": " + message);
          fail_context(Error::assertion);
        },
    .refuse = [](const char* what) { refuse(what); },
    .set_sink = set_event_sink,
    .name_allocation =
        [](std::uint64_t address, const char* name) {
          const Lock lock;
          if (Block* block = live_block(address)) block->name = name;
        },
    .set_fresh_byte =
        [](std::uint8_t value) {
          const Lock lock;
          the<Process>().fresh_byte = std::byte{value};
        },
    .set_budget =
        [](std::uint64_t instructions) {
          const Lock lock;
          the<Process>().budget = instructions;
          the<Process>().work = 0;
        },
    .share_cores =
        [](unsigned workers) {
          const Lock lock;
          the<Process>().workers = std::max(workers, 1U);
        },
    .watch_tensors =
        [](TensorWatcher watcher) {
          const Lock lock;
          the<Process>().tensor_watcher = watcher;
        },
    .recover =
        [] {
          const Lock lock;
          the<Process>().sticky = this_thread().last_error = Error::none;
          the<Process>().sticky_is_known = false;
        },
};

}  // namespace crossref::sim::device
