#include "attach/copied_pointers.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/text.h"
#include "elf/sections.h"
#include "process/facts.h"
#include "process/page_map.h"
#include "process/threads.h"
#include "wire/attach_request.h"

namespace dowse::attach {
namespace {

using process::AddressRange;
using process::Region;

// A program copies such pointers early, or into very many objects. So the start of each area will
// do.
constexpr uint64_t kMostSearchedBytes = 256 << 20;

// The agent reads a module's variables by itself, if it may and as far as they are near the ends.
AddressRange VariablesLeftBy(const LoadedFile& module, bool can_agent_read) {
  const elf::ElfHandle elf = module.file->OpenHandle();
  const uint64_t end = module.bias + module.file->first_address() + module.file->loaded_bytes();
  const uint64_t margin = can_agent_read ? wire::kVariableBytesAtEachEnd : 0;
  for (const elf::Section& section : elf::SectionsOf(elf.get())) {
    const uint64_t start = module.bias + section.header.sh_addr;
    if (section.name == ".data" && start + 2 * margin < end) return {start + margin, end - margin};
  }
  return {};
}

bool IsThreadStack(std::span<const Region> regions, size_t index) {
  constexpr uint64_t kLargestGuard = 1 << 20;
  const Region* below = index != 0 ? &regions[index - 1] : nullptr;
  return regions[index].is_main_stack ||
         (below != nullptr && below->end == regions[index].start && !below->is_readable &&
          below->end - below->start <= kLargestGuard);
}

std::vector<AddressRange> AreasOf(pid_t pid, pid_t tid, const process::Memory& memory,
                                  const std::vector<LoadedFile>& modules) {
  struct stat memory_file {};
  stat(fmt::format("/proc/{}/mem", tid).c_str(), &memory_file);
  const bool can_agent_read = memory_file.st_uid == process::StatusFile(tid).Number("Uid");
  std::vector<uint64_t> stack_pointers;
  for (const pid_t thread : process::ThreadsOf(pid))
    stack_pointers.push_back(process::SyscallStateOf(pid, thread).sp);
  std::ranges::sort(stack_pointers);

  std::vector<AddressRange> areas;
  const std::vector<Region> regions = process::RegionsOf(tid);
  uint64_t agent_end = 0;  // It has the allocator's addresses among its variables.
  for (size_t i = 0; i < regions.size(); ++i) {
    const Region& region = regions[i];
    if (region.offset == 0 && !region.is_code && region.path.starts_with("/memfd:libdowse")) {
      if (const auto agent = process::LoadedImage::At(memory, region.start))
        agent_end = (agent->range().end + 7) & ~uint64_t{7};
    }
    if (!region.is_readable || region.is_shared || !region.path.empty()) continue;
    AddressRange area{std::clamp(agent_end, region.start, region.end), region.end};
    for (const auto& [file, bias] : modules) {
      const uint64_t end = bias + file->first_address() + file->loaded_bytes();
      if (area.start > bias + file->first_address() && area.start < end)
        area.start = std::min(area.end, (end + 7) & ~uint64_t{7});
    }
    // The dead part of a stack has whatever the loader has looked up.
    if (IsThreadStack(regions, i)) {
      const auto sp = std::ranges::lower_bound(stack_pointers, area.start);
      area.start = sp != stack_pointers.end() ? std::min(*sp & ~uint64_t{7}, area.end) : area.end;
    }
    areas.push_back(area);
  }
  for (const LoadedFile& module : modules) {
    if (!BaseName(module.file->path()).starts_with("libdowse"))
      areas.push_back(VariablesLeftBy(module, can_agent_read));
  }
  return areas;
}

}  // namespace

void LookForCopiedPointers(pid_t pid, ProcessPatches& patches) {
  constexpr uint64_t kStep = 64 << 10;
  constexpr uint64_t kWindow = 64 << 20;
  const pid_t tid = process::LiveThreadOf(pid);
  const process::Memory memory(tid);
  if (!memory.is_open() || !patches.wants_copies()) return;
  const process::PageMap pages(tid);
  std::vector<AddressRange> areas = AreasOf(pid, tid, memory, patches.files());
  std::ranges::sort(areas, {}, &AddressRange::size);
  uint64_t left = kMostSearchedBytes;
  for (size_t i = 0; i < areas.size(); ++i) {
    const uint64_t rest = left - left / (areas.size() - i);
    const auto goes_on = [&] { return left > rest && patches.wants_copies(); };
    // An area may be terabytes of address space.
    const uint64_t area_end = std::min(areas[i].end, areas[i].start + 16 * kMostSearchedBytes);
    for (uint64_t window = areas[i].start; window < area_end && goes_on(); window += kWindow) {
      pages.ForEachRun(window, std::min(window + kWindow, area_end),
                       process::PageMap::Wanted::kResident, [&](uint64_t start, uint64_t end) {
                         for (; start < end && goes_on(); start += kStep) {
                           const uint64_t bytes = std::min({kStep, end - start, left});
                           patches.LookForCopies(memory.ReadUpTo(start, bytes));
                           left -= bytes;
                         }
                       });
    }
  }
}

}  // namespace dowse::attach
