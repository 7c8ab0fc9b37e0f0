#include "process/mappings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <vector>

namespace dowse::process {
namespace {

bool StripDeletedMark(std::string& path) {
  constexpr std::string_view kMark = " (deleted)";
  if (!path.ends_with(kMark)) return false;
  path.resize(path.size() - kMark.size());
  return true;
}

std::optional<Region> ParseRegion(const std::string& line) {
  Region region{.path = line.substr(std::min(line.find('/'), line.size()))};
  char readable = 0;
  char writable = 0;
  char executable = 0;
  char sharing = 0;
  unsigned major = 0;
  unsigned minor = 0;
  if (std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %c%c%c%c %" SCNx64 " %x:%x %" SCNu64,
                  &region.start, &region.end, &readable, &writable, &executable, &sharing,
                  &region.offset, &major, &minor, &region.inode) != 10)
    return std::nullopt;
  region.device = makedev(major, minor);
  region.is_code = executable == 'x';
  region.is_readable = readable == 'r';
  region.is_writable = writable == 'w';
  region.is_shared = sharing == 's';
  region.is_main_stack = line.ends_with(" [stack]");
  region.is_vdso = line.ends_with(" [vdso]");
  region.is_break = line.ends_with(" [heap]");
  return region;
}

// The kernel lists a region again if it has grown between two reads.
template <typename Row>
void Append(std::vector<Row>& rows, Region region) {
  while (!rows.empty() && rows.back().start >= region.start) rows.pop_back();
  if (!rows.empty()) rows.back().end = std::min(rows.back().end, region.start);
  rows.push_back({std::move(region)});
}

void ParseDetail(absl::string_view line, MeasuredRegion& region) {
  const auto add = [&](absl::string_view key, uint64_t& bytes) {
    if (uint64_t kilobytes = 0; absl::ConsumePrefix(&line, key) &&
                                absl::SimpleAtoi(absl::StripSuffix(line, "kB"), &kilobytes))
      bytes += kilobytes << 10U;
  };
  add("Rss:", region.resident);
  add("Pss:", region.proportional);
  add("Anonymous:", region.anonymous);
  for (const char* key : {"Swap:", "Private_Hugetlb:", "Shared_Hugetlb:"})
    add(key, region.elsewhere);
  if (absl::ConsumePrefix(&line, "VmFlags:")) region.flags = std::string(line) + " ";
}

}  // namespace

std::vector<Region> RegionsOf(pid_t pid) {
  std::vector<Region> regions;
  const std::vector<std::string> lines =
      absl::StrSplit(ReadFile(fmt::format("/proc/{}/maps", pid)), '\n');
  for (const std::string& line : lines) {
    if (auto region = ParseRegion(line)) Append(regions, *std::move(region));
  }
  return regions;
}

std::vector<MeasuredRegion> MeasureRegions(pid_t pid) {
  std::vector<MeasuredRegion> regions;
  const std::string text = ReadFile(fmt::format("/proc/{}/smaps", pid));
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    if (absl::ascii_isupper(line[0])) {
      if (!regions.empty()) ParseDetail(line, regions.back());
    } else if (auto region = ParseRegion(std::string(line))) {
      Append(regions, *std::move(region));
    }
  }
  return regions;
}

std::vector<dev_t> MemoryDevicesOf(pid_t pid) {
  static const dev_t kKernels = [] {
    struct stat file {};
    fstat(UniqueFd(memfd_create("dowse-probe", MFD_CLOEXEC)).get(), &file);
    return file.st_dev;
  }();
  std::vector<dev_t> devices{kKernels};
  const std::vector<std::string> lines =
      absl::StrSplit(ReadFile(fmt::format("/proc/{}/mountinfo", pid)), '\n');
  for (const std::string& line : lines) {
    if (unsigned minor = 0; line.find(" - tmpfs ") != std::string::npos &&
                            std::sscanf(line.c_str(), "%*u %*u 0:%u", &minor) == 1)
      devices.push_back(makedev(0, minor));
  }
  return devices;
}

Rss RssOf(pid_t pid) {
  uint64_t pages = 0;
  uint64_t shared = 0;
  const std::string text = ReadFile(fmt::format("/proc/{}/statm", pid));
  if (std::sscanf(text.c_str(), "%*u %" SCNu64 " %" SCNu64, &pages, &shared) != 2) return {};
  return {pages * getpagesize(), shared * getpagesize()};
}

std::optional<MappedFile> FileMappedAt(pid_t pid, uint64_t address) {
  for (const Region& region : RegionsOf(pid)) {
    if (address < region.start || address >= region.end || region.path.empty()) continue;
    MappedFile file{region.path,
                    fmt::format("/proc/{}/map_files/{:x}-{:x}", pid, region.start, region.end)};
    file.deleted = StripDeletedMark(file.path);
    return file;
  }
  return std::nullopt;
}

std::string PathOf(int fd) {
  std::error_code ignored;
  std::string path = std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", fd), ignored);
  StripDeletedMark(path);
  return path;
}

}  // namespace dowse::process
