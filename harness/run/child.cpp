#include "harness/run/child.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "base/input_error.h"
#include "base/text.h"
#include "harness/run/memory_use.h"
#include "harness/torch/environment.h"

namespace crossref::harness {
namespace {

/// Sets the limits and the memory policy of a process that runs kernels.
void prepare_worker(Activity& activity) {
  activity.bytes_at_start = resident_bytes(getpid());
  volunteer_to_be_killed();
  // After a fork, LLVM's OpenMP has forgotten how many threads it should use.
  pin_settings();
  omit_stack_traces();
  // The calling program's handlers would turn one signal into another, or print a traceback for each crash.
  for (const int crash : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) std::signal(crash, SIG_DFL);
  // A core file of LibTorch takes seconds to write, and a run may crash hundreds of times.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  // By default malloc returns each large tensor to the system, and page faults then take a third of the run.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

void run_as_child(const ChildOptions& options, const std::function<void(ParentLink&)>& main, Channel& channel,
                  Activity& activity) {
  if (options.output != nullptr) options.output->redirect();
  if (options.discards_output) {
    const int nowhere = open("/dev/null", O_WRONLY);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, stream);
  }
  watched_activity() = options.timeout ? &activity : nullptr;
  ParentLink parent(channel, activity, options);
  try {
    if (options.timeout) prepare_worker(activity);
    main(parent);
    channel.queue(Envelope::finished);
  } catch (const InputError& error) {
    channel.queue(Envelope::input_error, std::string(error.what()));
  } catch (const std::exception& error) {
    channel.queue(Envelope::other_error, std::string(error.what()));
  }
  std::fflush(nullptr);
  parent.flush();
}

}  // namespace

std::size_t ParentLink::flush() {
  // The parent may kill this process as soon as it has the message, and buffered output would then be lost.
  std::fflush(stdout);
  if (options_.output != nullptr) options_.output->wait_until_read();
  ++activity_.messages_sent;
  activity_.enter(Phase::idle);
  return channel_.flush();
}

std::optional<std::string_view> ParentLink::receive_bytes() {
  do {
    if (const std::optional<std::string_view> message = channel_.take()) return message;
  } while (channel_.read_more());
  return std::nullopt;
}

ChildLink::ChildLink(ChildOptions options, const std::function<void(ParentLink&)>& main)
    : options_(std::move(options)),
      process_([&](Channel& channel) { run_as_child(options_, main, channel, *activity_); }) {}

ChildLink::~ChildLink() {
  if (options_.output == nullptr) return;
  process_.kill();
  if (process_.id() > 0) process_.wait();
  // Whatever followed its last message belongs to no case. A corrupted heap may complain while it is freed.
  options_.output->read_more(*activity_);
  options_.output->take_held();
}

void ChildLink::throw_death() const {
  const std::string message = death_ ? death_->message : options_.name + " ended without an answer";
  if (activity_->loading[0] != 0) throw InputError(message);
  throw std::runtime_error(message);
}

std::optional<std::string_view> ChildLink::receive_bytes(int milliseconds) {
  constexpr int between_checks_ms = 50;
  const bool waits_in_steps = milliseconds == forever && options_.timeout;
  while (!has_ended_) {
    if (const std::optional<std::string_view> message = channel().take()) return open_envelope(*message);
    if (await_input(waits_in_steps ? between_checks_ms : milliseconds)) {
      if (!channel().read_more()) record_crash();
      continue;
    }
    if (options_.timeout) enforce_limits();
    if (milliseconds != forever) break;
  }
  return std::nullopt;
}

std::optional<std::string_view> ChildLink::open_envelope(std::string_view message) {
  const auto envelope = unpack<Envelope>(message.substr(0, sizeof(Envelope)));
  message.remove_prefix(sizeof(Envelope));
  if (envelope == Envelope::reply) return message;
  has_ended_ = true;
  if (envelope == Envelope::finished) return std::nullopt;
  if (envelope == Envelope::input_error) throw InputError(unpack<std::string>(message));
  throw std::runtime_error(unpack<std::string>(message));
}

/// Returns whether the channel is readable. It also reads what the child has printed.
bool ChildLink::await_input(int milliseconds) {
  CapturedOutput* output = options_.output;
  std::array<pollfd, 2> sources = {{{.fd = descriptor(), .events = POLLIN},
                                    {.fd = output != nullptr ? output->descriptor() : -1, .events = POLLIN}}};
  poll(sources.data(), sources.size(), milliseconds);
  const bool is_readable = sources[0].revents != 0;
  if (output == nullptr) return is_readable;
  if (sources[1].revents != 0) {
    output->read_more(*activity_);
  } else if (!is_readable) {
    output->release_if_due(*activity_);
  }
  return is_readable;
}

void ChildLink::record_crash() {
  has_ended_ = true;
  const std::string end = process_.wait();
  if (activity_->loading[0] != 0) {
    death_ = {.message = text("{}: the process that loaded it {}", activity_->loading.data(), end)};
  } else {
    death_ = options_.timeout ? activity_->crash(end) : Death{.message = text("{} {}", options_.name, end)};
  }
  if (options_.output == nullptr) return;
  options_.output->read_more(*activity_);
  // A death that fails no check has no failure message that could show the output.
  if (!death_->check) options_.output->release();
  if (const std::string printed = options_.output->take_held(); !printed.empty())
    death_->message += "\n" + printed;
}

void ChildLink::enforce_limits() {
  std::optional<Death> death = activity_->overdue(process_.id(), *options_.timeout);
  // The worker may have sent its result and started the next case since the channel was last read.
  if (!death || channel().is_readable()) return;
  has_ended_ = true;
  death_ = std::move(death);
  process_.kill();
  process_.wait();
  if (options_.output == nullptr) return;
  options_.output->read_more(*activity_);
  options_.output->release();
}

}  // namespace crossref::harness
