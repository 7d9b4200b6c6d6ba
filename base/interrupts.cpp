#include "base/interrupts.h"

namespace crossref::inline base {
namespace {

volatile std::sig_atomic_t latest = 0;

}  // namespace

Interrupts::Interrupts() {
  struct sigaction note{};
  note.sa_handler = [](int number) { latest = number; };
  note.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    sigaction(number, nullptr, &before_[number]);
    // nohup, and a shell's background job, ask not to be stopped.
    if (before_[number].sa_handler != SIG_IGN) sigaction(number, &note, nullptr);
  }
}

Interrupts::~Interrupts() {
  for (const auto& [number, action] : before_) sigaction(number, &action, nullptr);
  latest = 0;
}

int Interrupts::caught() { return latest; }

}  // namespace crossref::inline base
