#include "symbols/inflated_cache.h"

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>

#include <algorithm>
#include <filesystem>
#include <tuple>
#include <vector>

#include "elf/sections.h"

namespace dowse::symbols {
namespace {

constexpr uint64_t kLargestCopy = 64 << 20;
constexpr uint64_t kMostCachedBytes = 256 << 20;

// About how large a copy would be. Zero if there is nothing to inflate.
uint64_t InflatedBytes(const elf::Binary& file) {
  const elf::ElfHandle elf = file.OpenHandle();
  uint64_t bytes = 0;
  bool is_compressed = false;
  for (const elf::Section& section : elf::SectionsOf(elf.get())) {
    if (section.header.sh_type == SHT_NOBITS) continue;
    Elf64_Chdr header{.ch_size = section.header.sh_size};
    if ((section.header.sh_flags & SHF_COMPRESSED) != 0) {
      // libelf would read the whole section for this.
      const auto offset = static_cast<off_t>(section.header.sh_offset);
      if (pread(file.fd(), &header, sizeof header, offset) != sizeof header) return 0;
      is_compressed = true;
    }
    bytes += std::min(header.ch_size, kLargestCopy) +
             std::min<uint64_t>(section.header.sh_addralign | header.ch_addralign, kLargestCopy);
  }
  return is_compressed ? bytes : 0;
}

// Under sudo, HOME can be somebody else's. We neither leave files there nor believe any.
UniqueFd OpenOwnFolder(int parent, const std::string& name, mode_t mode = 0700) {
  if (mkdirat(parent, name.c_str(), mode) == 0) fchmodat(parent, name.c_str(), mode, 0);
  UniqueFd folder(openat(parent, name.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct stat status {};
  const bool is_own = fstat(folder.get(), &status) == 0 && status.st_uid == geteuid();
  return is_own && (status.st_mode & S_IWOTH) == 0 ? std::move(folder) : UniqueFd();
}

UniqueFd OpenCacheFolder() {
  std::filesystem::path caches = EnvironmentVariable("XDG_CACHE_HOME");
  if (caches.empty()) caches = EnvironmentVariable("HOME") + "/.cache";
  struct stat status {};
  if (!caches.is_absolute() || caches == "/.cache" ||
      (stat(caches.c_str(), &status) != 0 &&
       (stat(caches.parent_path().c_str(), &status) != 0 || status.st_uid != geteuid())))
    return {};
  const UniqueFd all = OpenOwnFolder(AT_FDCWD, caches);
  // This one may also hold a link to the agent, which others must reach.
  const UniqueFd ours = all.valid() ? OpenOwnFolder(all.get(), "dowse", 0755) : UniqueFd();
  return ours.valid() ? OpenOwnFolder(ours.get(), "debug") : UniqueFd();
}

// Deletes the copies that were used longest ago.
void MakeRoom(int folder, uint64_t bytes) {
  std::vector<std::tuple<time_t, uint64_t, std::filesystem::path>> copies;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/self/fd/{}", folder), error),
       end;
       entry != end; entry.increment(error)) {
    if (struct stat status{}; lstat(entry->path().c_str(), &status) == 0)
      copies.emplace_back(status.st_mtime, status.st_size, entry->path());
  }
  std::ranges::sort(copies, std::greater());
  for (const auto& [used, size, path] : copies) {
    if ((bytes += size) > kMostCachedBytes) unlink(path.c_str());
  }
}

bool InflateInPlace(int fd) {
  const elf::ElfHandle elf(elf_begin(fd, ELF_C_RDWR, nullptr), elf_end);
  for (const elf::Section& section : elf::SectionsOf(elf.get())) {
    if ((section.header.sh_flags & SHF_COMPRESSED) != 0 && elf_compress(section.handle, 0, 0) < 0)
      return false;
    // Sections move, so none may be left to be read later.
    elf_getdata(section.handle, nullptr);
  }
  return elf_flagelf(elf.get(), ELF_C_SET, ELF_F_DIRTY) != 0 &&
         elf_update(elf.get(), ELF_C_WRITE) > 0;
}

// It gets its name only once it is whole and on disk.
UniqueFd MakeCopy(const elf::Binary& file, off_t file_bytes, int folder, const std::string& name) {
  UniqueFd copy(openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  off_t offset = 0;
  if (!copy.valid() || sendfile(copy.get(), file.fd(), &offset, file_bytes) != file_bytes ||
      !InflateInPlace(copy.get()) || fdatasync(copy.get()) != 0)
    return {};
  linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", copy.get()).c_str(), folder, name.c_str(),
         AT_SYMLINK_FOLLOW);
  return copy;
}

UniqueFd OpenCopy(const elf::Binary& file) {
  const uint64_t bytes = file.build_id().empty() ? 0 : InflatedBytes(file);
  struct stat status {};
  rlimit limit{};
  if (bytes == 0 || fstat(file.fd(), &status) != 0 || getrlimit(RLIMIT_FSIZE, &limit) != 0 ||
      std::max<uint64_t>(bytes, status.st_size) > kLargestCopy || limit.rlim_cur < 2 * kLargestCopy)
    return {};
  const UniqueFd folder = OpenCacheFolder();
  if (!folder.valid()) return {};
  // Two files with one build id can hold different parts of its debug information.
  const std::string name =
      fmt::format("{}-{}", absl::BytesToHexString(file.build_id()), elf::FileIdentity(file.fd()));
  if (UniqueFd copy(openat(folder.get(), name.c_str(), O_RDONLY | O_CLOEXEC)); copy.valid()) {
    const auto found = elf::Binary::Open(Reopen(copy.get(), O_RDONLY), name);
    if (found != nullptr && found->build_id() == file.build_id()) {
      futimens(copy.get(), nullptr);
      return copy;
    }
    unlinkat(folder.get(), name.c_str(), 0);
  }
  MakeRoom(folder.get(), bytes);
  return MakeCopy(file, status.st_size, folder.get(), name);
}

}  // namespace

UniqueFd OpenInflated(const elf::Binary& debug_file) {
  UniqueFd copy = OpenCopy(debug_file);
  return copy.valid() ? std::move(copy) : UniqueFd(fcntl(debug_file.fd(), F_DUPFD_CLOEXEC, 0));
}

}  // namespace dowse::symbols
