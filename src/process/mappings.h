// The files that another process has mapped, also when they have lost their names.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace dowse::process {

struct Region {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  std::string path;  // Empty unless it is a file's.
  dev_t device = 0;
  uint64_t inode = 0;
  bool is_code = false;
  bool is_readable = false;
  bool is_writable = false;
  bool is_vdso = false;
  bool is_main_stack = false;
  bool is_break = false;  // What brk moves the end of.
  bool is_shared = false;
};

std::vector<Region> RegionsOf(pid_t pid);

struct MeasuredRegion : Region {
  uint64_t resident = 0;
  uint64_t anonymous = 0;     // Of those.
  uint64_t proportional = 0;  // Each of those pages, divided by the processes that have it.
  uint64_t elsewhere = 0;     // Swapped out, or in hugetlb pages. RSS counts neither.
  std::string flags;          // The kernel's two-letter names, each between spaces.

  bool HasFlag(std::string_view name) const {
    return flags.find(fmt::format(" {} ", name)) != std::string::npos;
  }
};

// The kernel walks all page tables for this, which takes some milliseconds per gigabyte.
std::vector<MeasuredRegion> MeasureRegions(pid_t pid);

// The devices whose files exist only in memory: those of tmpfs, and the kernel's own for memfd,
// System V and anonymous shared memory.
std::vector<dev_t> MemoryDevicesOf(pid_t pid);

// Zero once the process has let go of its memory.
struct Rss {
  uint64_t bytes = 0;
  uint64_t files_and_shared = 0;  // Of those.
};
Rss RssOf(pid_t pid);
inline uint64_t ResidentBytesOf(pid_t pid) { return RssOf(pid).bytes; }

struct MappedFile {
  std::string path;  // As the process sees it.
  std::string link;  // Reaches the very file that is mapped, but only with privilege.
  bool deleted = false;
};

std::optional<MappedFile> FileMappedAt(pid_t pid, uint64_t address);

// The last name that the file had.
std::string PathOf(int fd);

}  // namespace dowse::process
