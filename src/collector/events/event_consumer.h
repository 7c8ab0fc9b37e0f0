// Checks one process's events and enters them. One that makes no sense is counted and left out.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "capture/event_log.h"
#include "collector/common/clock.h"
#include "collector/counting/consumer.h"
#include "collector/events/event_parts.h"
#include "collector/heap/custom_heap_consumer.h"
#include "wire/records.h"

namespace dowse::collector {

// Of one process, in each later file of a recording.
inline constexpr size_t kMostRepeatedMetadataBytes = 256 << 10;
inline constexpr size_t kMostRepeatedFileBytes = 1 << 20;

class EventConsumer final : public Consumer {
 public:
  // Only a recording that `may_rotate` remembers what later files repeat.
  EventConsumer(capture::ProcessId process, bool may_rotate, const Clock& clock,
                const Aggregator& aggregator, capture::EventLog& event_log,
                CustomHeapConsumer& heaps);

  bool Take(const wire::EventRecord& record, const Origin& origin);

  // Repeats the counters' definitions, and as much of the metadata and the embedded files as there
  // was room to remember.
  void CarryOver(const NewIds& ids) override;
  void Describe(capture::proto::Process& facts) const override;

 private:
  struct Counter {
    capture::TopicId id;
    capture::proto::Topic topic;
  };
  // What the program gave under some name.
  struct Remembered {
    capture::ThreadId thread{};
    std::string text;
  };
  struct File {
    capture::TopicId topic;
    std::string name;
    uint64_t bytes = 0;
    bool has_gap = false;
    std::optional<Remembered> content;  // So far. Nothing if there was no room.
  };

  // Holds what is remembered of one kind to a limit.
  class Allowance {
   public:
    explicit Allowance(size_t bytes) : left_(bytes) {}
    bool Take(size_t bytes) {
      if (bytes > left_) return false;
      left_ -= bytes;
      return true;
    }
    void Return(size_t bytes) { left_ += bytes; }

   private:
    size_t left_;
  };

  // These return whether all was well.
  bool Enter(const wire::EventRecord& record, const EventParts& parts, Thread& thread);
  bool DefineCounter(const wire::EventRecord& record, const EventParts& parts);
  bool SetCounters(capture::EventRow row, std::string_view pairs);
  bool AddFilePart(capture::EventRow row, const wire::EventRecord& record, const EventParts& parts);
  bool SetLabel(const wire::EventRecord& record, const EventParts& parts, Thread& thread);
  bool Add(const capture::EventRow& row);

  capture::TopicId AddFileTopic(std::string_view name);
  void RememberMetadata(const std::string& name, const capture::EventRow& row);
  void RememberFilePart(File& file, std::string_view bytes);
  void FinishEmbedding(File file, bool is_whole);
  void Repeat(capture::TopicId topic, int64_t value, capture::ThreadId thread,
              std::string_view text);

  capture::ProcessId process_;
  const Clock& clock_;
  const Aggregator& aggregator_;
  capture::EventLog& event_log_;
  CustomHeapConsumer& heaps_;
  absl::flat_hash_map<uint64_t, Counter> counters_;
  std::map<uint64_t, File> files_;  // Not yet complete.
  std::map<std::string, Remembered> metadata_;
  std::map<std::string, Remembered> whole_files_;
  Allowance for_metadata_;
  Allowance for_files_;
  uint64_t flaws_ = 0;
};

}  // namespace dowse::collector
