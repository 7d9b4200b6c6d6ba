// One end of a socket between two processes, which carries whole messages.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/packing.h"

namespace crossref::inline base {

class Channel {
 public:
  /// Takes ownership of the descriptor.
  explicit Channel(int descriptor) : descriptor_(descriptor) {}
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }

  /// Packs the values into one message, and holds it back until flush().
  void queue(const auto&... values) {
    const std::size_t start = begin_message();
    Packer{outgoing_}(values...);
    end_message(start);
  }

  /// Sends the queued messages, and returns their size. If the other end is closed, they are lost.
  std::size_t flush();

  /// Whether read_more() would return without waiting.
  [[nodiscard]] bool is_readable() const;

  /// Reads what has arrived, or waits for something. Returns false if the other end is closed.
  bool read_more();

  /// The next message that has been read in full. It is valid until the next read_more().
  std::optional<std::string_view> take();

 private:
  std::size_t begin_message();
  void end_message(std::size_t start);

  int descriptor_;
  std::string outgoing_;
  std::string incoming_;
  std::size_t taken_ = 0;
};

}  // namespace crossref::inline base
