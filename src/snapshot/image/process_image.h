// The image of a running process, or of a copy of it.
#pragma once

#include <sys/types.h>

#include <span>
#include <vector>

#include "process/page_map.h"
#include "snapshot/image/image.h"

namespace dowse::snapshot {

class ProcessImage final : public Image {
 public:
  // `measured` are the process's regions from a moment before. Without a copy, `copy` is zero.
  ProcessImage(pid_t process, pid_t copy, std::span<const process::MeasuredRegion> measured,
               std::span<const inspect::FrozenThread> frozen);

  void ForEachFilledPart(Range range, const RangeVisitor& visit) const override;
  uint64_t ResidentBytesIn(Range range) const override {
    return own_pages_.BytesIn(range.start, range.end);
  }
  UniqueFd OpenFileOf(const process::Region& region) const override;

 private:
  size_t ReadSome(uint64_t address, std::span<std::byte> bytes) const override;
  bool IsInCopy(uint64_t address) const;

  pid_t thread_;
  pid_t copy_;
  process::PageMap own_pages_{thread_};
  process::PageMap copy_pages_{copy_};
  std::vector<Range> not_copied_;
};

}  // namespace dowse::snapshot
