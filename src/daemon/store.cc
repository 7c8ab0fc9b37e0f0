#include "daemon/store.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <set>

#include "base/units.h"

namespace dowse::daemon {
namespace {

namespace fs = std::filesystem;
using std::chrono::steady_clock;

// Nothing else in the folder is counted or deleted.
constexpr const char* kOwnFiles =
    "?*.2???[01][0-9][0-3][0-9]T[0-2][0-9][0-5][0-9][0-6][0-9]Z.[0-9]*.dowse";

// Blocks, since a file's owner can give it any length for free. An empty file is not free either.
uint64_t BytesOnDisk(const struct stat& status) {
  constexpr uint64_t kLeast = 4096;
  return std::max<uint64_t>(status.st_blocks * S_BLKSIZE, kLeast);
}

std::string Standing(const Shares& shares, uid_t user, uint64_t cap) {
  return fmt::format("user {} holds {}, and a share of the daemon's --max-disk of {} is {}", user,
                     FormatBytes(static_cast<double>(shares.held_by(user))),
                     FormatBytes(static_cast<double>(cap)),
                     FormatBytes(static_cast<double>(shares.share())));
}

Result<UniqueFd> LockFolder(const std::string& directory) {
  UniqueFd lock(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.valid() || eaccess(directory.c_str(), W_OK) != 0)
    return SystemError("cannot write captures to {}", directory);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return Error("another daemon writes to {}; choose another --dir", directory);
  return lock;
}

}  // namespace

Result<std::unique_ptr<Store>> Store::Open(const std::string& directory, uint64_t most_bytes,
                                           uint64_t part_bytes, Log log) {
  std::error_code ignored;
  fs::create_directories(directory, ignored);
  auto lock = LockFolder(directory);
  DOWSE_TRY(lock.status());
  return std::make_unique<Store>(fs::canonical(directory, ignored), *std::move(lock), most_bytes,
                                 part_bytes, std::move(log));
}

Result<UniqueFd> Store::OpenNext(uint32_t recording, const std::string& name, uid_t owner) {
  const std::lock_guard lock(mutex_);
  // Somebody may have cleaned up by deleting the whole folder.
  if (std::error_code ignored; fs::create_directory(directory_, ignored)) {
    auto relocked = LockFolder(directory_);
    DOWSE_TRY(relocked.status());
    lock_ = *std::move(relocked);
  }
  Current& current = current_[recording];
  // A file that is being closed may be deleted at once, if nothing else makes room.
  const fs::path previous = std::exchange(current.path, {});
  const Shares shares = MakeRoom(owner);
  current.path = previous;
  if (!shares.MayOpen(owner))
    return Error("the folder of captures is full: {}; stop a recording",
                 Standing(shares, owner, most_bytes_));
  UniqueFd file;
  fs::path path;
  uint32_t part = current.part;
  do {
    path = directory_ /
           fmt::format("{}.{:%Y%m%dT%H%M%SZ}.{}.dowse", name, fmt::gmtime(time(nullptr)), ++part);
    file = UniqueFd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  } while (!file.valid() && errno == EEXIST);
  if (!file.valid()) return SystemError("cannot write the capture {}", path.string());
  if (owner != 0 && fchown(file.get(), owner, -1) != 0) {
    Status failure =
        SystemError("cannot give {} to its user, which takes CAP_CHOWN", path.string());
    unlink(path.c_str());
    return failure;
  }
  flock(file.get(), LOCK_EX | LOCK_NB);  // Tells `symbolize` that it is being written.
  current = {path, part};
  return file;
}

void Store::Close(uint32_t recording) {
  const std::lock_guard lock(mutex_);
  current_.erase(recording);
  MakeRoom(std::nullopt);
}

void Store::KeepUnderCap() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  const auto now = steady_clock::now();
  if (!lock || now < next_look_) return;
  next_look_ = now + std::chrono::milliseconds(100);
  // Only a listing shows that an owner has enlarged a closed file.
  if (now >= next_listing_ || closed_bytes_ + OpenBytes() > budget_) MakeRoom(std::nullopt);
}

std::string Store::PathOf(uint32_t recording) {
  const std::lock_guard lock(mutex_);
  const auto found = current_.find(recording);
  return found != current_.end() ? found->second.path.string() : "";
}

std::vector<StoredFile> Store::ListFiles() const {
  std::set<fs::path> open_paths;
  for (const auto& [recording, current] : current_) open_paths.insert(current.path);
  std::vector<StoredFile> files;
  std::error_code error;
  for (fs::directory_iterator entry(directory_, error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    struct stat status {};
    if (fnmatch(kOwnFiles, path.filename().c_str(), 0) != 0 || lstat(path.c_str(), &status) != 0 ||
        !S_ISREG(status.st_mode))
      continue;
    files.push_back({path,
                     status.st_uid,
                     BytesOnDisk(status),
                     {status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                     open_paths.contains(path)});
  }
  return files;
}

uint64_t Store::OpenBytes() const {
  uint64_t bytes = 0;
  for (const auto& [recording, current] : current_) {
    if (struct stat status{}; lstat(current.path.c_str(), &status) == 0)
      bytes += BytesOnDisk(status);
  }
  return bytes;
}

Shares Store::MakeRoom(std::optional<uid_t> newcomer) {
  constexpr int kRestPerListing = 100;  // A folder may have many thousands of files.
  const auto start = steady_clock::now();
  std::vector<StoredFile> files = ListFiles();
  closed_bytes_ = 0;
  for (const StoredFile& file : files) closed_bytes_ += file.is_open ? 0 : file.bytes;
  Shares shares(std::move(files), budget_, most_bytes_, newcomer);
  next_listing_ = start + kRestPerListing * (steady_clock::now() - start);
  while (const std::optional<StoredFile> file = shares.TakeVictim()) {
    if (unlink(file->path.c_str()) != 0) continue;
    log_(fmt::format("deleted {}{} ({}), since the folder is full: {}",
                     file->is_open ? "the open capture " : "", file->path.string(),
                     FormatBytes(static_cast<double>(file->bytes)),
                     Standing(shares, file->owner, most_bytes_)));
    shares.NoteDeleted(*file);
    closed_bytes_ -= file->is_open ? 0 : file->bytes;
  }
  return shares;
}

}  // namespace dowse::daemon
