#include "process/oom_watch.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/files.h"
#include "process/cgroup.h"
#include "process/threads.h"

namespace dowse::process {
namespace {

using namespace std::chrono_literals;
using std::filesystem::path;

// A large process takes this long to die.
constexpr auto kLongestDeath = 10s;

std::string CounterPathOf(pid_t pid) {
  const MemoryCgroup cgroup = MemoryCgroupOf(pid);
  if (cgroup.folder.empty()) return "";
  return cgroup.folder / (cgroup.is_version_1 ? "memory.oom_control" : "memory.events");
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
