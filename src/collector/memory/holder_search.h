#pragma once

#include "capture/capture.pb.h"
#include "collector/memory/recorded_memory.h"

namespace dowse::collector {

// Takes a snapshot, and adds what holds the blocks of each cell that has many. A process that waits
// at its exit is read in place, and any other as a copy. If that fails, there are no holders.
void SearchForHolders(const RecordedMemory& memory, bool is_waiting,
                      capture::proto::Update& update);

}  // namespace dowse::collector
