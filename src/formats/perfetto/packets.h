// What the writers of a trace share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string_view>

#include "capture/model.h"
#include "formats/perfetto/trace.pb.h"

namespace dowse::formats::perfetto {

// Interned data belongs to a sequence. This one has all but the heaps, which each need their own.
inline constexpr uint32_t kMainSequence = 1;

inline constexpr std::string_view kMallocHeap = "libc.malloc";
inline constexpr const char* kWarningCategory = "dowse.warning";

// It may change the packet.
using PacketSink = std::function<void(uint32_t sequence, Packet& packet)>;

// Imports may have neither, and Perfetto gives zero to the kernel.
inline int32_t PidOf(const capture::Model& model, capture::ProcessId process) {
  return std::max(model.processes[process].facts.pid(), 1);
}
inline int32_t TidOf(const capture::Model& model, capture::ThreadId id) {
  const capture::proto::Thread& thread = model.threads[id];
  return thread.tid() > 0 ? thread.tid() : PidOf(model, capture::ProcessId{thread.process()});
}

}  // namespace dowse::formats::perfetto
