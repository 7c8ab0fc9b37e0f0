#include "process/page_map.h"

#include <fcntl.h>

#include <algorithm>
#include <vector>

#include "arch/pages.h"

namespace dowse::process {

PageMap::PageMap(pid_t pid)
    : file_(open(fmt::format("/proc/{}/pagemap", pid).c_str(), O_RDONLY | O_CLOEXEC)) {}

bool PageMap::ForEachRun(uint64_t start, uint64_t end, Wanted wanted,
                         const std::function<void(uint64_t, uint64_t)>& visit) const {
  constexpr uint64_t kResident = uint64_t{1} << 63U;
  constexpr uint64_t kSwapped = uint64_t{1} << 62U;
  constexpr uint64_t kGuard = uint64_t{1} << 58U;  // These also count as swapped.
  constexpr uint64_t kMostEntries = 16 << 10;
  const uint64_t mask = wanted == Wanted::kResident ? kResident : kResident | kSwapped;
  const auto is_wanted = [=](uint64_t entry) {
    return (entry & mask) != 0 && (entry & kGuard) == 0;
  };
  const uint64_t end_page = (end + kPageBytes - 1) / kPageBytes;
  std::vector<uint64_t> entries;
  for (uint64_t page = start / kPageBytes; page < end_page; page += entries.size()) {
    entries.resize(std::min(end_page - page, kMostEntries));
    if (pread(file_.get(), entries.data(), 8 * entries.size(), static_cast<off_t>(8 * page)) !=
        8 * std::ssize(entries))
      return false;
    const auto address_of = [&](auto entry) {
      return std::clamp<uint64_t>((page + (entry - entries.begin())) * kPageBytes, start, end);
    };
    for (auto first = entries.begin();
         (first = std::find_if(first, entries.end(), is_wanted)) != entries.end();) {
      const auto last = std::find_if_not(first, entries.end(), is_wanted);
      visit(address_of(first), address_of(last));
      first = last;
    }
  }
  return true;
}

uint64_t PageMap::BytesIn(uint64_t start, uint64_t end, Wanted wanted) const {
  uint64_t bytes = 0;
  ForEachRun(start, end, wanted, [&](uint64_t from, uint64_t to) { bytes += to - from; });
  return bytes;
}

}  // namespace dowse::process
