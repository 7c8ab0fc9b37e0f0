#include "process/cgroup.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <string>

#include "base/files.h"

namespace dowse::process {
namespace {

constexpr const char* kCgroupRoot = "/sys/fs/cgroup";

uint64_t NumberAfter(const std::string& key, const std::string& text) {
  absl::string_view previous;
  for (const absl::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" \n"), absl::SkipEmpty())) {
    if (uint64_t number = 0;
        std::exchange(previous, word) == key && absl::SimpleAtoi(word, &number))
      return number;
  }
  return 0;
}

}  // namespace

// A version 1 controller takes precedence.
MemoryCgroup MemoryCgroupOf(pid_t pid) {
  MemoryCgroup found;
  const std::string text = ReadFile(fmt::format("/proc/{}/cgroup", pid));
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    // A cgroup outside our namespace begins with "/..".
    if (fields.size() != 3 || fields[2].starts_with("/..")) continue;
    if (fields[1] == "memory") return {fmt::format("{}/memory{}", kCgroupRoot, fields[2]), true};
    if (fields[1].empty()) found.folder = kCgroupRoot + fields[2];
  }
  return found;
}

std::vector<std::filesystem::path> OnTheWayUp(const std::filesystem::path& file) {
  std::vector<std::filesystem::path> found;
  std::error_code ignored;
  for (auto folder = file.parent_path(); folder.string().starts_with(kCgroupRoot);
       folder = folder.parent_path()) {
    if (std::filesystem::exists(folder / file.filename(), ignored))
      found.push_back(folder / file.filename());
  }
  return found;
}

std::optional<uint64_t> RoomInCgroupOf(pid_t pid) {
  const auto [folder, is_version_1] = MemoryCgroupOf(pid);
  const std::string prefix = is_version_1 ? "total_" : "";
  std::optional<uint64_t> least;
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    for (const std::filesystem::path& file : OnTheWayUp(folder / name)) {
      const auto read = [&](const char* other) { return ReadFile(file.parent_path() / other); };
      uint64_t limit = 0;
      uint64_t used = 0;
      if (!absl::SimpleAtoi(ReadFile(file), &limit) ||
          !absl::SimpleAtoi(read(is_version_1 ? "memory.usage_in_bytes" : "memory.current"), &used))
        continue;
      const std::string figures = read("memory.stat");
      used -= std::min(used, NumberAfter(prefix + "inactive_file", figures) +
                                 NumberAfter(prefix + "active_file", figures));
      least = std::min(least.value_or(UINT64_MAX), limit - std::min(limit, used));
    }
  }
  return least;
}

uint64_t RoomOnHost() { return NumberAfter("MemAvailable:", ReadFile("/proc/meminfo")) << 10U; }

}  // namespace dowse::process
