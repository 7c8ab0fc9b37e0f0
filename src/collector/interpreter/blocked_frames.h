// Reads the Python frames of threads that are blocked in the kernel, from outside.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <sys/types.h>

#include <cstdint>
#include <span>
#include <vector>

#include "collector/interpreter/code_table.h"
#include "python/layout.h"
#include "wire/interpreter.h"

namespace dowse::collector {

class BlockedFrames {
 public:
  BlockedFrames(const wire::InterpreterFacts& facts, const python::Layout& layout, CodeTable codes)
      : facts_(facts), layout_(layout), codes_(std::move(codes)) {}

  // `memory` is the process's /proc/PID/mem. The frames are innermost first, and last until the
  // next call. Their code is in `codes`.
  std::span<const wire::InterpretedFrame> Read(pid_t tid, int memory);

  // This is the present, whereas the records that name code may be from the past.
  CodeTable& codes() { return codes_; }
  const CodeTable& codes() const { return codes_; }

 private:
  class Memory;

  pid_t OwnerOf(Memory& memory, uint64_t thread) const;
  void ListThreads(Memory& memory);
  size_t Walk(Memory& memory, pid_t own_tid);
  bool Learn(Memory& memory, uint64_t address);

  const wire::InterpreterFacts& facts_;
  const python::Layout& layout_;
  CodeTable codes_;
  uint64_t freed_codes_ = 0;                                  // As `codes_` was last emptied.
  absl::flat_hash_map<pid_t, std::vector<uint64_t>> states_;  // One in each interpreter.
  std::vector<wire::InterpretedFrame> frames_{wire::kMaxInterpretedFrames};
};

}  // namespace dowse::collector
