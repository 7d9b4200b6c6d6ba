// A forked process, and the messages that it trades with its parent.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace crossref::inline base {

/// Takes a message: a letter for the kind, and any bytes.
using Send = std::function<void(char kind, std::string_view body)>;

/// One end of a socket that carries messages.
class Channel {
 public:
  struct Message {
    char kind = 0;
    std::string body;
  };

  explicit Channel(int descriptor) : descriptor_(descriptor) {}
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }

  /// If the other end is gone, the message is lost, and the next read says so.
  void send(char kind, std::string_view body = "") const;

  /// Holds a message back, so that many wake the other end once.
  void queue(char kind, std::string_view body);
  void flush();

  /// Whether a read would not wait, now or within this time.
  [[nodiscard]] bool has_news(int milliseconds = 0) const;

  [[nodiscard]] Send sender() const {
    return [this](char kind, std::string_view body) { send(kind, body); };
  }

  /// Reads what has arrived, or waits for something. False if the other end is closed.
  bool read_more();

  /// The next message that has been read in full.
  std::optional<Message> take();

  /// Waits for the next message. Nothing if the other end is closed.
  std::optional<Message> receive();

 private:
  void send_frames(std::string_view frames) const;

  int descriptor_;
  std::string queued_;
  std::string buffer_;
  std::size_t taken_ = 0;
};

/// It is killed when this object or its parent process ends.
class Child {
 public:
  /// Forks, and runs `main` in the child. An exception from it is sent as a message: 'I' for an InputError,
  /// and 'E' for any other.
  explicit Child(const std::function<void(Channel&)>& main);
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  [[nodiscard]] Channel& channel() { return *channel_; }

  void kill() const;

  /// Waits for its end: "was killed by SIGSEGV (Segmentation fault)", or "exited with status 3".
  std::string wait();

 private:
  pid_t pid_ = -1;
  std::optional<Channel> channel_;
};

/// Throws what a child sent as 'I' or 'E'. It ignores other kinds.
void rethrow(const Channel::Message& message);

}  // namespace crossref::inline base
