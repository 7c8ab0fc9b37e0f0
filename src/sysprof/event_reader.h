// Enters Sysprof's marks, logs, counters, metadata and files into an event log.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <utility>

#include "capture/event_log.h"
#include "sysprof/frame.h"

namespace dowse::sysprof {

struct Origin {
  capture::ProcessId process;
  capture::ThreadId thread;
  int64_t time_ns;  // From the recording's start.
  uint64_t writer;  // Each numbers its counters from one.
};

class EventReader {
 public:
  // In a file, any process may set the counter of another.
  enum class Source : uint8_t { kRings, kFile };

  EventReader(capture::EventLog& event_log, Source source)
      : event_log_(event_log), source_(source) {}

  static bool Reads(layout::Type type) {
    return type >= layout::Type::kCounterDefinitions && type <= layout::Type::kFileChunk;
  }

  // False if the frame is malformed, or past a limit.
  bool Read(const Frame& frame, const Origin& origin);

  // One writer has given one id to two counters. Values go to the one that was defined last.
  bool has_shared_ids() const { return has_shared_ids_; }

 private:
  struct File {
    capture::TopicId topic;
    int64_t bytes = 0;
  };

  bool Define(std::string_view body, const Origin& origin);
  bool Set(std::string_view body, const Origin& origin, capture::EventRow row);
  bool AddFileChunk(std::string_view body, const Origin& origin, capture::EventRow row);
  bool Add(const capture::EventRow& row);

  capture::EventLog& event_log_;
  Source source_;
  absl::flat_hash_map<std::string, capture::TopicId> counters_;  // By their serialised topic.
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, capture::TopicId> by_writer_;
  absl::flat_hash_map<std::pair<capture::ProcessId, uint32_t>, capture::TopicId> by_process_;
  absl::flat_hash_map<std::pair<capture::ProcessId, std::string>, File> files_;
  bool has_shared_ids_ = false;
};

}  // namespace dowse::sysprof
