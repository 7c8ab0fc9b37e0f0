// A capture in memory. Every id in it has been checked, so readers can follow them freely.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "capture/capture.pb.h"
#include "capture/ids.h"

namespace dowse::capture {

struct Peak {
  uint64_t time_ns = 0;
  double rival_bytes = 0;
};

struct Process {
  proto::Process facts;
  Peak peak;

  bool EndedBefore(uint64_t time_ns) const {
    return facts.end_ns() != 0 && facts.end_ns() < time_ns;
  }
};

struct Location {
  StringId function{};
  StringId file{};
  uint32_t line = 0;
};

struct Frame {
  ModuleId module{};
  uint32_t location_count = 0;
  uint64_t first_location = 0;
  uint64_t address = 0;
  bool looked_up = false;  // Names were sought, whether or not any were found.

  bool is_cut() const { return module == ModuleId{}; }
};

struct Stack {
  StackId caller{};  // Always a lower id.
  FrameId frame{};
};

struct Cell {
  ProcessId process{};
  ThreadId thread{};
  HeapId heap{};
  StackId stack{};
  Counters total;
  Estimate at_process_peak;
  Estimate at_joint_peak;
};

struct Change {
  CellId cell{};
  uint32_t bucket_count = 0;
  uint64_t first_bucket = 0;
  Counters counters;
};

struct BucketChange {
  uint32_t bucket;
  int64_t blocks;
};

struct Tick {
  uint64_t time_ns = 0;
  double live_bytes = 0;
  double most_live_bytes = 0;
  size_t first_change = 0;
  size_t change_count = 0;
};

enum class Integrity : uint8_t { kComplete, kUnfinished, kDamaged };

struct Model {
  proto::Start start;
  proto::End end;
  Integrity integrity = Integrity::kUnfinished;
  uint64_t readable_bytes = 0;
  uint64_t duration_ns = 0;

  Table<ProcessId, Process> processes;
  Table<ThreadId, proto::Thread> threads;
  Table<ModuleId, proto::Module> modules;
  Table<StringId, std::string> strings;
  std::vector<Location> locations;
  Table<FrameId, Frame> frames;
  Table<StackId, Stack> stacks;
  Table<CellId, Cell> cells;
  Peak joint_peak;
  std::vector<Tick> ticks;

  // Only with Detail::kEveryTick.
  std::vector<Change> changes;
  std::vector<BucketChange> bucket_changes;

  // Innermost first; empty if the frame has no name.
  std::span<const Location> LocationsOf(const Frame& frame) const {
    return std::span(locations).subspan(frame.first_location, frame.location_count);
  }
  std::span<const Change> ChangesOf(const Tick& tick) const {
    return std::span(changes).subspan(tick.first_change, tick.change_count);
  }

  // The function, or else "library+0xoffset" or the reason for a cut. `location` may be null.
  std::string NameOf(const Frame& frame, const Location* location) const;
};

std::string CommandLineOf(const google::protobuf::RepeatedPtrField<std::string>& command);

// "exit 0", "signal 9", "exec", "detached", "running" or "unknown".
std::string EndingOf(const proto::Process& process);

}  // namespace dowse::capture
