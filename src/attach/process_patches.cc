#include "attach/process_patches.h"

#include <sys/stat.h>

#include <algorithm>

#include "arch/load.h"
#include "arch/pages.h"
#include "process/facts.h"

namespace dowse::attach {
namespace {

// The name may stand for another file by now.
UniqueFd OpenMappedFile(pid_t tid, const process::Region& region) {
  for (const std::string& path :
       {fmt::format("/proc/{}/root{}", tid, region.path), fmt::format("/proc/{}/exe", tid),
        fmt::format("/proc/{}/map_files/{:x}-{:x}", tid, region.start, region.end)}) {
    UniqueFd file = OpenRegularFile(path);
    if (struct stat status{}; fstat(file.get(), &status) == 0 && status.st_ino == region.inode)
      return file;
  }
  return {};
}

// Each module's first mapping is followed by its code. Changes of protection split mappings.
bool StartsModule(std::span<const process::Region> regions) {
  const auto decisive = std::ranges::find_if(regions, [&](const process::Region& region) {
    return region.is_code || region.inode != regions[0].inode;
  });
  return !regions[0].path.starts_with("/memfd:libdowse") && decisive != regions.end() &&
         decisive->inode == regions[0].inode;
}

}  // namespace

ProcessPatches::ProcessPatches(pid_t tid, patching::Planner& planner) {
  const auto behind_loader = process::ProgramBehindLoader(tid);
  const std::string program = behind_loader ? behind_loader->path : process::ExecutablePathOf(tid);
  const std::vector<process::Region> regions = process::RegionsOf(tid);
  uint64_t last_end = 0;
  for (size_t i = 0; i < regions.size(); ++i) {
    const process::Region& region = regions[i];
    if (region.start < last_end || region.offset != 0 || region.path.empty() ||
        !StartsModule(std::span(regions).subspan(i)))
      continue;
    const std::string path = region.path.substr(0, region.path.rfind(" (deleted)"));
    const auto file = elf::Binary::Open(OpenMappedFile(tid, region), path);
    if (file == nullptr) continue;
    const uint64_t bias = region.start - (file->first_address() & ~(kPageBytes - 1));
    last_end = bias + file->first_address() + file->loaded_bytes();
    files_.push_back({file, bias});
    planner.AddPlans(file, path == program, bias, /*wants_escapes=*/true, *plans_);
  }

  plans_->ForEach([this](const wire::PatchPlan& plan) {
    for (const wire::PatchSite& site : plan.sites()) {
      if (plan.is_only_if_needed) escapes_.push_back(plan.bias + site.function);
    }
    if (!plan.facts.owns_malloc || !plan.follows_abi || plan.facts.problem[0] != '\0') return;
    for (const auto [start, end] : std::span(plan.ranges).first(plan.range_count))
      malloc_code_.push_back({plan.bias + start, plan.bias + end});
  });
  std::ranges::sort(escapes_);
}

void ProcessPatches::LookForCopies(std::string_view memory) {
  if (escapes_.empty()) return;
  const uint64_t first = escapes_.front();
  const uint64_t span = escapes_.back() - first;
  for (size_t at = 0; at + sizeof(uint64_t) <= memory.size(); at += sizeof(uint64_t)) {
    const auto word = arch::Load<uint64_t>(reinterpret_cast<uintptr_t>(&memory[at]));
    if (word - first > span || !std::ranges::binary_search(escapes_, word)) continue;
    plans_->ForEach([](const wire::PatchPlan& plan) {
      const_cast<wire::PatchPlan&>(plan).is_only_if_needed = false;
    });
    return escapes_.clear();
  }
}

}  // namespace dowse::attach
