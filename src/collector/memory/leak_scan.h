// Finds which of one process's recorded blocks nothing points to.
#pragma once

#include <cstdint>
#include <functional>

#include "collector/stacks/address_space.h"
#include "collector/memory/rss_monitor.h"

namespace dowse::collector {

struct ScanConditions {
  bool knows_every_block = false;
  bool is_reallocating = false;  // A block's contents are on their way to an unknown one.
  bool uses_glibc_malloc = false;
  uint64_t exiting_thread = 0;  // As in wire::Header.
  uint64_t exit_function = 0;
};

// Adds a Scan to the ledger, also if it fails. `catch_up` is called while the process is frozen,
// and must book all its records.
void ScanForLeaks(Ledger& ledger, const Holdings& holdings, const AddressSpace& modules,
                  bool is_exiting, const std::function<Result<ScanConditions>()>& catch_up);

}  // namespace dowse::collector
