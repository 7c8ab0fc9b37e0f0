#include "collector/module_finder.h"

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
  if (index == SIZE_MAX || !regions_[index].path.starts_with('/')) return false;
  const std::string path = std::exchange(regions_[index].path, "");
  while (regions_[index].offset != 0 && index != 0) --index;
  wire::ModuleRecord record{.start = regions_[index].start};
  const FoundModule module = binaries_.FindMapped(pid, path, regions_[index].inode, record);
  return module.binary != nullptr && modules.Load(record, module) && modules.At(address) != nullptr;
}

}  // namespace dowse::collector
