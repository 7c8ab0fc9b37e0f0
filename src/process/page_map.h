// Which pages of another process hold anything. Reading the others would only make it grow.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>

#include "base/files.h"

namespace dowse::process {

class PageMap {
 public:
  enum class Wanted : uint8_t { kResident, kResidentOrSwapped };

  explicit PageMap(pid_t pid);

  // Visits the stretches of such pages, clipped to the range. False if the map cannot be read.
  bool ForEachRun(uint64_t start, uint64_t end, Wanted wanted,
                  const std::function<void(uint64_t start, uint64_t end)>& visit) const;

  uint64_t BytesIn(uint64_t start, uint64_t end, Wanted wanted = Wanted::kResident) const;

 private:
  UniqueFd file_;
};

}  // namespace dowse::process
