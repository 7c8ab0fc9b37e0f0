// Has a process fork, so that its memory can be read at leisure while it runs on.
//
// The copy runs none of the program's code. It is a child that sends no signal at its end, and that
// an ordinary wait does not see. A helper process ends it and has the program reap it, whatever
// becomes of dowse. If the helper is killed too, the copy exits and stays as a zombie.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/status.h"
#include "inspect/freeze.h"
#include "process/mappings.h"

namespace dowse::snapshot {

struct ForkedCopy {
  pid_t pid = 0;
  std::vector<inspect::FrozenThread> threads;
  uint64_t pause_ns = 0;
};

// Fails with FailedPrecondition if there can be no copy, but the process could be read while
// stopped. `regions` are the process's. Returns whether the copy was reaped.
Result<bool> WithForkedCopy(pid_t pid, std::span<const process::MeasuredRegion> regions,
                            const std::function<Status(const ForkedCopy&)>& work);

}  // namespace dowse::snapshot
