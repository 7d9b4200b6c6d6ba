#include "reports/results/journal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/file_bytes.h"
#include "base/hash.h"
#include "base/input_error.h"
#include "base/packing.h"
#include "base/text.h"
#include "reports/results/environment.h"

namespace crossref::inline reports {
namespace {

constexpr std::string_view magic = "crossref journal\n";

struct Header {
  uint32_t size = 0;
  uint32_t checksum = 0;
};

uint32_t checksum_of(std::string_view record) { return static_cast<uint32_t>(hash_bytes(record)); }

/// Takes the next record from `rest`. Empty if there is no sound one.
std::string_view take_record(std::string_view& rest) {
  Header header;
  if (rest.size() < sizeof header) return {};
  std::memcpy(&header, rest.data(), sizeof header);
  const std::string_view record = rest.substr(sizeof header, header.size);
  if (record.empty() || record.size() != header.size || checksum_of(record) != header.checksum) return {};
  rest.remove_prefix(sizeof header + record.size());
  return record;
}

}  // namespace

Journal::~Journal() {
  if (is_open()) close(descriptor_);
}

void Journal::open(const std::filesystem::path& path, const Env& identity, const Replay& resume) {
  path_ = path;
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  descriptor_ = ::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (!is_open()) return give_up(std::strerror(errno));
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(std::exchange(descriptor_, -1));
    return give_up("another run is using it");
  }
  const std::size_t kept = replay(identity, resume);
  if (ftruncate(descriptor_, static_cast<off_t>(kept)) != 0) return give_up(std::strerror(errno));
  if (kept > 0) return;
  waiting_ = magic;
  add(pack(identity));
  flush();
}

std::size_t Journal::replay(const Env& identity, const Replay& resume) const {
  if (!std::filesystem::is_regular_file(path_))
    throw InputError(text("{}: a journal must be a plain file", path_.string()));
  const FileBytes file(path_, SIZE_MAX);
  std::string_view rest = file.view();
  if (!magic.starts_with(rest.substr(0, magic.size())))
    throw InputError(text("{}: this file is no journal, and is left as it is. Name another with --journal",
                          path_.string()));
  rest.remove_prefix(std::min(rest.size(), magic.size()));
  const std::string_view head = take_record(rest);
  if (!resume || head.empty()) return 0;
  std::vector<std::string> found;
  try {
    found = differences(unpack<Env>(head), identity);
  } catch (const DamagedMessage&) {
    found = {"another release of crossref wrote it"};
  }
  if (!found.empty()) {
    throw InputError(text("{}: the journal is that of another run: {}. Leave out --resume to start afresh",
                          path_.string(), join(found, "; ")));
  }
  for (std::string_view record; !(record = take_record(rest)).empty();) resume(record);
  return file.view().size() - rest.size();
}

void Journal::add(std::string_view record) {
  if (!is_open() || !trouble_.empty()) return;
  const Header header{.size = static_cast<uint32_t>(record.size()), .checksum = checksum_of(record)};
  waiting_.append(reinterpret_cast<const char*>(&header), sizeof header).append(record);
}

void Journal::flush() {
  for (std::string_view rest = waiting_; !rest.empty() && trouble_.empty();) {
    const ssize_t written = write(descriptor_, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) give_up(std::strerror(errno));
    if (written > 0) rest.remove_prefix(written);
  }
  waiting_.clear();
}

void Journal::give_up(const std::string& cause) {
  trouble_ = text("{}: cannot write the journal: {}", path_.string(), cause);
}

}  // namespace crossref::inline reports
