// The process that is being looked into.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <cstring>
#include <vector>

#include "arch/pages.h"
#include "process/loaded_image.h"
#include "process/memory.h"
#include "process/page_map.h"

namespace dowse::inspect {

using Range = process::AddressRange;

struct Target {
  explicit Target(pid_t live_thread) : tid(live_thread) {}

  // Within one page. Zeros if the page is untouched, which it then stays.
  std::vector<uint64_t> Peek(uint64_t address, size_t count) const {
    std::vector<uint64_t> words(count);
    if (pages.BytesIn(address, address + 1, process::PageMap::Wanted::kResidentOrSwapped) != 0) {
      const std::string bytes = memory.ReadUpTo(address, 8 * count);
      std::memcpy(words.data(), bytes.data(), bytes.size());
    }
    return words;
  }

  pid_t tid;
  process::Memory memory{tid};
  process::PageMap pages{tid};
};

}  // namespace dowse::inspect
