#include "collector/stacks/module_finder.h"

#include <algorithm>
#include <utility>

namespace dowse::collector {

void ModuleFinder::ReadRegions(pid_t pid) {
  if (auto regions = process::RegionsOf(pid); !regions.empty()) regions_ = std::move(regions);
}

size_t ModuleFinder::IndexAt(uint64_t address) const {
  const auto found = std::ranges::upper_bound(regions_, address, {}, &process::Region::end);
  return found != regions_.end() && found->start <= address ? found - regions_.begin() : SIZE_MAX;
}

bool ModuleFinder::HasRegionAt(uint64_t address) const { return IndexAt(address) != SIZE_MAX; }

bool ModuleFinder::Learn(pid_t pid, uint64_t address, AddressSpace& modules) {
  size_t index = IndexAt(address);
  if (index == SIZE_MAX) return false;
  // A module's zeroed variables follow its file, in a region without a name.
  if (regions_[index].inode == 0 && !regions_[index].is_code && index != 0 &&
      regions_[index - 1].end == regions_[index].start)
    --index;
  if (!regions_[index].path.starts_with('/')) return false;
  const std::string path = std::exchange(regions_[index].path, "");
  while (regions_[index].offset != 0 && index != 0) --index;
  wire::ModuleRecord record{.start = regions_[index].start};
  const FoundModule module = table_.FindMapped(pid, path, regions_[index].inode, record);
  return module.binary != nullptr && modules.Load(record, module) && modules.At(address) != nullptr;
}

void AllModules::Refresh() {
  constexpr uint64_t kMemoryNanoseconds = 1'000'000'000;
  const uint64_t now_ns = clock_.Now();
  if (announced_.Snapshot() == followed_ && now_ns <= followed_ns_ + kMemoryNanoseconds) return;
  modules_ = announced_;
  followed_ = announced_.Snapshot();
  finder_.ForgetRegions();
  followed_ns_ = now_ns;
}

void AllModules::Forget() {
  modules_ = {};
  followed_ = nullptr;
}

bool AllModules::Find(pid_t tid, uint64_t address) {
  constexpr uint64_t kRestPerVainReading = 20;
  if (modules_.At(address) != nullptr) return true;
  if (const uint64_t start_ns = clock_.Now();
      !finder_.HasRegionAt(address) && start_ns >= next_reading_ns_) {
    finder_.ReadRegions(tid);
    // A guess by frame pointer gives addresses that are in no region, however often we look.
    if (!finder_.HasRegionAt(address))
      next_reading_ns_ = start_ns + kRestPerVainReading * (clock_.Now() - start_ns);
  }
  return finder_.Learn(tid, address, modules_);
}

}  // namespace dowse::collector
