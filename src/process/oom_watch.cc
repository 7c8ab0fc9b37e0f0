#include "process/oom_watch.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/files.h"
#include "process/threads.h"

namespace dowse::process {
namespace {

using namespace std::chrono_literals;
using std::filesystem::path;

constexpr const char* kCgroupRoot = "/sys/fs/cgroup";

// A large process takes this long to die.
constexpr auto kLongestDeath = 10s;

// Where the counter would be. A version 1 controller takes precedence.
std::string CounterPathOf(pid_t pid) {
  std::string found;
  const std::string text = ReadFile(fmt::format("/proc/{}/cgroup", pid));
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    // A cgroup outside our namespace begins with "/..".
    if (fields.size() != 3 || fields[2].starts_with("/..")) continue;
    if (fields[1] == "memory")
      return fmt::format("{}/memory{}/memory.oom_control", kCgroupRoot, fields[2]);
    if (fields[1].empty()) found = fmt::format("{}{}/memory.events", kCgroupRoot, fields[2]);
  }
  return found;
}

// The controller may be enabled only further up, and a container sees only its own cgroup.
std::vector<path> OnTheWayUp(const path& file) {
  std::vector<path> found;
  std::error_code ignored;
  for (path folder = file.parent_path(); folder.string().starts_with(kCgroupRoot);
       folder = folder.parent_path()) {
    if (std::filesystem::exists(folder / file.filename(), ignored))
      found.push_back(folder / file.filename());
  }
  return found;
}

}  // namespace

bool OomCounter::Refresh() {
  const Time now = std::chrono::steady_clock::now();
  const std::string text = ReadFile(path_);
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    uint64_t count = 0;
    if (!absl::ConsumePrefix(&line, "oom_kill ") || !absl::SimpleAtoi(line, &count)) continue;
    if (now > rose_ + kLongestDeath) unclaimed_ = 0;
    if (count > count_.value_or(count)) {
      unclaimed_ += count - *count_;
      rose_ = now;
    }
    count_ = count;
    return true;
  }
  return false;
}

std::optional<bool> OomCounter::ClaimKill(Time since) {
  const bool is_readable = Refresh();
  if (unclaimed_ == 0 || rose_ <= since) return is_readable ? std::optional(false) : std::nullopt;
  --unclaimed_;
  return true;
}

uint64_t OomCounter::MemoryLimit() const {
  constexpr uint64_t kNoLimit = uint64_t{1} << 60U;
  uint64_t lowest = kNoLimit;
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    for (const path& file : OnTheWayUp(path(path_).replace_filename(name))) {
      if (uint64_t limit = 0; absl::SimpleAtoi(ReadFile(file), &limit))
        lowest = std::min(lowest, limit);
    }
  }
  return lowest != kNoLimit ? lowest : 0;
}

void OomWatch::Follow(pid_t pid, Watched& watched) {
  const pid_t thread = LiveThreadOf(pid);
  const std::string wanted = CounterPathOf(thread);
  if (wanted.empty()) return;
  const auto [entry, is_new] = by_cgroup_.try_emplace(wanted);
  if (is_new) {
    if (const std::vector<path> files = OnTheWayUp(wanted); !files.empty())
      entry->second = std::make_shared<OomCounter>(files[0]);
  }
  if (entry->second == watched.counter) return;
  if (entry->second != nullptr) entry->second->Refresh();
  // By then its kill has been counted, and version 1 shows it in the root cgroup.
  if (HasBegunToExit(pid, thread)) return;
  watched = {entry->second, std::chrono::steady_clock::now()};
}

void OomWatch::Poll() {
  const auto now = std::chrono::steady_clock::now();
  if (now < polled_ + 1s) return;
  polled_ = now;
  std::erase_if(by_cgroup_, [](const auto& entry) { return entry.second.use_count() <= 1; });
  for (const auto& [name, counter] : by_cgroup_) counter->Refresh();
}

}  // namespace dowse::process
