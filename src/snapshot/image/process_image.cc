#include "snapshot/image/process_image.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>

#include "inspect/layout.h"
#include "inspect/pointer_scan.h"
#include "process/facts.h"
#include "process/loaded_image.h"

namespace dowse::snapshot {

ProcessImage::ProcessImage(pid_t process, pid_t copy,
                           std::span<const process::MeasuredRegion> measured,
                           std::span<const inspect::FrozenThread> frozen)
    : thread_(process::LiveThreadOf(process)), copy_(copy != 0 ? copy : thread_) {
  pid = process;
  command = process::CommandOf(thread_);
  kernel_words = inspect::EpollDataOf(thread_);
  program_headers =
      process::AuxiliaryValue(ReadFile(fmt::format("/proc/{}/auxv", thread_)), AT_PHDR).value_or(0);
  for (const inspect::FrozenThread& thread : frozen)
    threads.push_back({thread, process::NameOf(process, thread.tid)});

  regions = process::RegionsOf(copy_);
  std::vector<uint64_t> unwanted;
  for (const process::MeasuredRegion& region : measured) {
    // dowse's libraries stay, so that their variables can be told from the program's.
    if (region.HasFlag("io") || region.HasFlag("pf") ||
        (inspect::BelongsToDowse(region) && (region.path.empty() || region.is_shared))) {
      unwanted.push_back(region.start);
    } else if (region.HasFlag("dc") || region.HasFlag("wf") || region.is_shared) {
      not_copied_.push_back({region.start, region.end});
    }
    if (region.HasFlag("dc") && RegionAt(region.start) == nullptr &&
        RegionAt(region.end - 1) == nullptr)
      regions.insert(std::ranges::upper_bound(regions, region.start, {}, &process::Region::start),
                     region);
  }
  std::erase_if(regions, [&](const process::Region& region) {
    return !region.is_readable || region.end > kHighestAddress ||
           std::ranges::binary_search(unwanted, region.start);
  });
}

bool ProcessImage::IsInCopy(uint64_t address) const {
  const auto found = std::ranges::upper_bound(not_copied_, address, {}, &Range::end);
  return found == not_copied_.end() || !found->Contains(address);
}

size_t ProcessImage::ReadSome(uint64_t address, std::span<std::byte> bytes) const {
  const process::Region* region = RegionAt(address);
  if (region == nullptr) return 0;
  const iovec local{bytes.data(), std::min(bytes.size(), region->end - address)};
  const iovec remote{reinterpret_cast<void*>(address), local.iov_len};
  return std::max<ssize_t>(
      process_vm_readv(IsInCopy(address) ? copy_ : thread_, &local, 1, &remote, 1, 0), 0);
}

void ProcessImage::ForEachFilledPart(Range range, const RangeVisitor& visit) const {
  (IsInCopy(range.start) ? copy_pages_ : own_pages_)
      .ForEachRun(range.start, range.end, process::PageMap::Wanted::kResidentOrSwapped,
                  [&](uint64_t start, uint64_t end) {
                    visit({start, end});
                  });
}

UniqueFd ProcessImage::OpenFileOf(const process::Region& region) const {
  for (const std::string& path : {fmt::format("root{}", region.path), std::string("exe"),
                                  fmt::format("map_files/{:x}-{:x}", region.start, region.end)}) {
    UniqueFd file = OpenRegularFile(fmt::format("/proc/{}/{}", copy_, path));
    if (struct stat status{}; fstat(file.get(), &status) == 0 && status.st_ino == region.inode)
      return file;
  }
  const auto loaded = process::LoadedImage::At(process::Memory(copy_), region.start);
  return loaded ? process::CopyLoadedImage(copy_, region.start, loaded->bias()) : UniqueFd();
}

}  // namespace dowse::snapshot
