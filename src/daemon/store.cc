#include "daemon/store.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <tuple>

#include "base/units.h"

namespace dowse::daemon {
namespace {

namespace fs = std::filesystem;

// Nothing else in the folder is counted or deleted.
constexpr const char* kOwnFiles =
    "?*.2???[01][0-9][0-3][0-9]T[0-2][0-9][0-5][0-9][0-6][0-9]Z.[0-9]*.dowse";

struct Holdings {
  uint64_t bytes = 0;
  std::multimap<std::pair<time_t, long>, std::pair<fs::path, uint64_t>> by_age;
};

}  // namespace

Result<std::unique_ptr<Store>> Store::Open(const std::string& directory, uint64_t most_bytes,
                                           uint64_t part_bytes, Log log) {
  std::error_code ignored;
  fs::create_directories(directory, ignored);
  UniqueFd lock(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.valid() || eaccess(directory.c_str(), W_OK) != 0)
    return SystemError("cannot write captures to {}", directory);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return Error("another daemon writes to {}; choose another --dir", directory);
  return std::make_unique<Store>(fs::canonical(directory, ignored), std::move(lock), most_bytes,
                                 part_bytes, std::move(log));
}

Result<UniqueFd> Store::OpenNext(uint32_t recording, const std::string& name, uid_t owner) {
  const std::lock_guard lock(mutex_);
  Current& current = current_[recording];
  // A file that is being closed may be deleted at once, if nothing else makes room.
  const fs::path previous = std::exchange(current.path, {});
  if (Status status = MakeRoom(part_bytes_); !status.ok()) {
    current.path = previous;
    return status;
  }
  UniqueFd file;
  do {
    current.path = directory_ / fmt::format("{}.{:%Y%m%dT%H%M%SZ}.{}.dowse", name,
                                            fmt::gmtime(time(nullptr)), ++current.part);
    file = UniqueFd(open(current.path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  } while (!file.valid() && errno == EEXIST);
  if (!file.valid()) return SystemError("cannot write the capture {}", current.path.string());
  if (owner != 0 && fchown(file.get(), owner, -1) != 0)
    return SystemError("cannot give {} to its user, which takes CAP_CHOWN", current.path.string());
  flock(file.get(), LOCK_EX | LOCK_NB);  // Tells `symbolize` that it is being written.
  return file;
}

void Store::Close(uint32_t recording) {
  const std::lock_guard lock(mutex_);
  current_.erase(recording);
  MakeRoom(0).IgnoreError();
}

void Store::KeepUnderCap() {
  const std::lock_guard lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  if (now < next_look_) return;
  next_look_ = now + std::chrono::seconds(1);
  MakeRoom(0).IgnoreError();
}

std::string Store::PathOf(uint32_t recording) {
  const std::lock_guard lock(mutex_);
  const auto found = current_.find(recording);
  return found != current_.end() ? found->second.path.string() : "";
}

// The user who holds most loses files first, oldest first, so nobody can crowd out the others.
Status Store::MakeRoom(uint64_t wanted_bytes) {
  uint64_t total = wanted_bytes;
  uint64_t unavoidable = wanted_bytes;
  std::map<uid_t, Holdings> users;
  std::error_code error;
  for (fs::directory_iterator entry(directory_, error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    struct stat status {};
    if (fnmatch(kOwnFiles, path.filename().c_str(), 0) != 0 || lstat(path.c_str(), &status) != 0 ||
        !S_ISREG(status.st_mode))
      continue;
    const bool is_open =
        std::ranges::any_of(current_, [&](const auto& other) { return other.second.path == path; });
    const uint64_t bytes = std::max<uint64_t>(status.st_size, is_open ? part_bytes_ : 0);
    total += bytes;
    unavoidable += is_open ? bytes : 0;
    if (is_open) continue;
    users[status.st_uid].bytes += bytes + 1;
    users[status.st_uid].by_age.insert(
        {{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, {path, bytes}});
  }
  if (unavoidable > most_bytes_)
    return Error("the open captures need more than the daemon's --max-disk of {}",
                 FormatBytes(static_cast<double>(most_bytes_)));
  while (total > most_bytes_) {
    Holdings& most = std::ranges::max_element(users, {}, [](const auto& user) {
                       return user.second.bytes;
                     })->second;
    const auto [path, bytes] = most.by_age.extract(most.by_age.begin()).mapped();
    if (unlink(path.c_str()) == 0) log_(fmt::format("deleted {} for --max-disk", path.string()));
    most.bytes -= bytes + 1;
    total -= bytes;
  }
  return {};
}

}  // namespace dowse::daemon
