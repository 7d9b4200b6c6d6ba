#include "cli/simulate.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <set>

#include "base/input_error.h"
#include "base/text.h"
#include "harness/backends/virtual_gpu.h"
#include "sim/device/supervisor.h"

namespace crossref::cli {
namespace {

constexpr const char* simulate_help =
    R"(Run a program on the virtual GPU, and report its GPU faults
Usage: crossref simulate [--arch NAME] -- COMMAND...

Options:
  -h,--help      Print this help message and exit
  --arch NAME    The GPU to simulate: sm_80 (A100, the default), sm_89 (L40S) or sm_90 (H100)

The exit status is 1 if there was a GPU fault, 2 if something could not be simulated, and else the command's own.
)";

/// Leaves the command in `args`. Returns false if help was asked for.
bool take_options(std::vector<std::string>& args, std::string& architecture) {
  while (!args.empty() && args.front().starts_with('-')) {
    const std::string option = args.front();
    args.erase(args.begin());
    if (option == "--") break;
    if (option == "-h" || option == "--help") return false;
    if (option.starts_with("--arch=")) {
      architecture = option.substr(option.find('=') + 1);
    } else if (option == "--arch") {
      if (args.empty()) throw InputError("--arch needs a name, such as sm_80 (see --help)");
      architecture = args.front();
      args.erase(args.begin());
    } else {
      throw InputError(text("simulate has no option {} (see --help)", option));
    }
  }
  if (args.empty())
    throw InputError("simulate needs a command, as in `crossref simulate -- python train.py`");
  return true;
}

[[noreturn]] void fail_to(const std::string& what) {
  throw InputError(text("cannot {}: {}", what, std::strerror(errno)));
}

/// The named pipe through which the command's processes report.
class Findings {
 public:
  Findings()
      : folder_(std::filesystem::absolute(std::filesystem::temp_directory_path()) / "crossref-XXXXXX") {
    if (mkdtemp(folder_.data()) == nullptr) fail_to("make the folder " + folder_);
    // Since this process is a writer too, the pipe never ends.
    if (mkfifo(path().c_str(), 0600) == 0) pipe_ = open(path().c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (pipe_ < 0) fail_to("make the pipe " + path());
  }

  ~Findings() {
    unlink(path().c_str());
    rmdir(folder_.c_str());
    close(pipe_);
  }

  Findings(const Findings&) = delete;
  Findings& operator=(const Findings&) = delete;

  [[nodiscard]] std::string path() const { return folder_ + "/events"; }
  [[nodiscard]] int descriptor() const { return pipe_; }

  void print_new() {
    std::array<char, 4096> piece{};
    for (ssize_t count = 0; (count = read(pipe_, piece.data(), piece.size())) > 0;)
      unread_.append(piece.data(), count);
    for (std::size_t end = 0; (end = unread_.find('\0')) != std::string::npos; unread_.erase(0, end + 1)) {
      const std::string record = unread_.substr(0, end);
      const std::size_t split = record.find(sim::key_end);
      const bool is_shown =
          record.starts_with(sim::terminal_progress_mark)
              ? isatty(STDERR_FILENO) != 0
              : record.starts_with(sim::progress_mark) || seen_.insert(record.substr(0, split)).second;
      if (!is_shown) continue;
      if (record.starts_with(sim::fault_mark)) ++faults;
      if (record.starts_with(sim::refusal_mark)) ++refusals;
      std::fprintf(stderr, "%s\n", record.c_str() + split + 1);
    }
  }

  int faults{}, refusals{};

 private:
  std::string folder_, unread_;
  int pipe_ = -1;
  std::set<std::string> seen_;
};

[[noreturn]] void become(std::vector<std::string>& command, const harness::Variables& variables,
                         const sigset_t& mask) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  std::fprintf(stderr, "crossref: cannot run %s: %s\n", words[0], std::strerror(errno));
  _exit(2);
}

/// Returns the command's status, as waitpid gives it.
int supervise(std::vector<std::string>& command, const harness::Variables& variables, Findings& findings) {
  sigset_t handled, before;
  sigemptyset(&handled);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE})
    sigaddset(&handled, number);
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &handled, &before);
  const int signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
  const pid_t child = signals < 0 ? -1 : fork();
  if (child < 0) fail_to("start " + command.front());
  if (child == 0) become(command, variables, before);

  int status = 0;
  while (waitpid(child, &status, WNOHANG) != child) {
    std::array<pollfd, 2> sources{{{findings.descriptor(), POLLIN}, {signals, POLLIN}}};
    poll(sources.data(), sources.size(), -1);
    findings.print_new();
    for (signalfd_siginfo got{}; read(signals, &got, sizeof got) == sizeof got;) {
      // The terminal sends its signals to the command as well, except for a hang-up.
      const bool is_for_command = got.ssi_signo != SIGCHLD && got.ssi_signo != SIGPIPE;
      if (is_for_command && (got.ssi_code != SI_KERNEL || got.ssi_signo == SIGHUP))
        kill(child, static_cast<int>(got.ssi_signo));
    }
  }
  findings.print_new();
  close(signals);
  return status;
}

int end_by(int number) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(number, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(number);
  return 128 + number;
}

}  // namespace

int simulate(std::vector<std::string> args, const std::filesystem::path& prefix) {
  std::string architecture;
  if (!take_options(args, architecture)) return std::fputs(simulate_help, stdout) < 0 ? 2 : 0;
  int status = 0;
  {
    harness::Variables variables =
        harness::virtual_gpu_environment(prefix, harness::chosen_architecture(architecture));
    Findings findings;
    variables.emplace_back(sim::events_variable, findings.path());
    status = supervise(args, variables, findings);
    // The command may have printed much since, and may have said that all is well.
    if (findings.faults > 0) {
      std::fprintf(stderr, "crossref: %d GPU %s%s\n", findings.faults,
                   findings.faults == 1 ? "fault" : "faults",
                   findings.refusals > 0 ? ", and a part of the command could not be simulated" : "");
      return 1;
    }
    if (findings.refusals > 0) {
      std::fputs("crossref: a part of the command could not be simulated\n", stderr);
      return 2;
    }
  }
  return WIFSIGNALED(status) ? end_by(WTERMSIG(status)) : WEXITSTATUS(status);
}

}  // namespace crossref::cli
