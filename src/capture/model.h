// A capture in memory. Every id in it has been checked, so readers can follow them freely.
#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "capture/capture.pb.h"
#include "capture/history.h"
#include "capture/ids.h"

namespace dowse::capture {

inline constexpr int kMostImportRemarks = 256;

struct Peak {
  uint64_t time_ns = 0;
  double rival_bytes = 0;
  double highest_bytes = 0;
  bool was_spike = false;
};

struct Process {
  proto::Process facts;

  bool WasKilled() const {
    return facts.ending() == proto::ENDING_SIGNAL && facts.ending_code() == SIGKILL;
  }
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
  uint32_t offset = 0;  // Into its function, if that is known.

  bool is_cut() const { return module == ModuleId{}; }
};

struct Stack {
  StackId caller{};  // Always a lower id.
  FrameId frame{};
};

struct Times {
  Estimate cpu;
  Estimate wall;

  Times& operator+=(const Times& other) {
    cpu += other.cpu;
    wall += other.wall;
    return *this;
  }
};

// Of one of the two kinds of lock sample.
struct LockTime {
  Estimate time;
  double waits = 0;

  static LockTime Of(const TimeSample& sample) {
    return {{sample.nanoseconds, sample.nanoseconds * sample.weight},
            sample.nanoseconds / sample.wait_length};
  }
  LockTime& operator+=(const LockTime& other) {
    time += other.time;
    waits += other.waits;
    return *this;
  }
};

struct Event {
  int64_t time_ns;
  int64_t value;
  uint64_t text_start;
  uint32_t text_bytes;
  TopicId topic;
  ThreadId thread;
  uint32_t cpu;
};

struct Cell {
  ProcessId process{};
  ThreadId thread{};
  HeapId heap{};
  StackId stack{};
  LabelSetId labels{};
  Counters total;
  Times time;
  Estimate at_process_peak;
  Estimate at_joint_peak;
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
  std::map<std::pair<ProcessId, HeapId>, Peak> peaks;  // Process zero has the joint peaks.
  std::vector<Tick> ticks;

  Table<HeapId, std::string> heaps;
  Table<LabelSetId, proto::LabelSet> label_sets;
  Table<TopicId, proto::Topic> topics;
  std::deque<Event> events;
  std::string event_texts;
  std::vector<proto::Thread> thread_history;  // Every start and renaming.
  std::vector<proto::Mapping> mappings;
  std::vector<proto::Dump> dumps;
  std::vector<proto::Resident> residents;
  std::vector<proto::Survey> surveys;
  std::vector<proto::Footprint> footprints;
  std::vector<proto::Scan> scans;
  std::map<CellId, std::string> holders;
  Table<LockId, proto::Lock> locks;
  std::map<std::pair<CellId, proto::Samples::Kind>, LockTime> lock_times;
  std::vector<proto::Hang> hangs;
  uint64_t cpu_samples = 0;
  double sampled_cpu_ns = 0;
  uint64_t supplied_samples = 0;
  double supplied_cpu_ns = 0;

  // Known unless a capture without locks came through a pipe, with Detail::kTotals.
  History history;

  // Innermost first; empty if the frame has no name.
  std::span<const Location> LocationsOf(const Frame& frame) const {
    return std::span(locations).subspan(frame.first_location, frame.location_count);
  }

  // In the order of the file. Either may have to read it again, so make few such passes.
  void ForEachTick(TickVisitor visit, uint64_t until_ns = UINT64_MAX) const;
  void ForEachSample(SampleVisitor visit) const { history.ForEachSample(cells.size(), visit); }

  std::string_view TextOf(const Event& event) const {
    return std::string_view(event_texts).substr(event.text_start, event.text_bytes);
  }
  Peak PeakOf(ProcessId process, HeapId heap) const;
  Times TimesOf(const TimeSample& sample) const;

  // By key. An inner label hides an outer one with the same key.
  std::map<std::string, std::string> LabelsOf(LabelSetId set) const;

  bool has_cpu_time() const { return start.cpu_period_ns() != 0 || supplied_samples != 0; }
  bool has_wall_time() const { return start.wall_period_ns() != 0; }

  // The cut that a stack ends in, or zero.
  uint64_t LastCutOf(StackId stack) const {
    const Frame& frame = frames[stacks[stack].frame];
    return frame.is_cut() ? frame.address : 0;
  }

  // The function, or else "library+0xoffset" or the reason for a cut. All generated code without a
  // name is one. `location` may be null.
  std::string NameOf(const Frame& frame, const Location* location) const;
};

// As a frame is shown.
const char* CutName(uint64_t cut);

std::string CommandLineOf(const google::protobuf::RepeatedPtrField<std::string>& command);

// The command line, or what a server such as PostgreSQL has put in its place.
std::string TitleOf(const proto::Process& process);

// "exit 0", "signal 9", "exec", "detached", "running" or "unknown".
std::string EndingOf(const proto::Process& process);

// Some calls of malloc's kind are known to go round the hooks, or may well do so.
bool HasUnseenAllocator(const proto::Process& process);

}  // namespace dowse::capture
