// Checks one process's events and enters them. One that makes no sense is counted and left out.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "collector/output/file_tables.h"
#include "collector/counting/thread_table.h"
#include "wire/records.h"

namespace dowse::collector {

// Of one process, in each later file of a recording.
inline constexpr size_t kMostRepeatedMetadataBytes = 256 << 10;
inline constexpr size_t kMostRepeatedFileBytes = 1 << 20;

// Each text ends before any byte that is not UTF-8.
struct EventParts {
  explicit EventParts(const wire::EventRecord& record);

  std::string_view payload;
  std::string_view group;
  std::string_view name;
  std::string_view message;
  bool is_flawed;
};

class EventConsumer {
 public:
  EventConsumer(Ledger& ledger, capture::ProcessId process) : ledger_(ledger), process_(process) {}

  void Take(const wire::EventRecord& record, Thread& thread);

  // For the program's own heaps. Null, and counted, if it has not defined that one.
  ProcessHeap* AccountOf(uint32_t index);
  std::map<capture::HeapId, ProcessHeap>& accounts() { return accounts_; }
  const std::map<capture::HeapId, ProcessHeap>& accounts() const { return accounts_; }

  uint64_t flaws() const { return flaws_; }

  // For a new file, while `threads` are carried over. It repeats the counters' definitions, and as
  // much of the metadata and the embedded files as there was room to remember.
  void CarryOver(ThreadTable& threads);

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
  void EndFile(File file, bool is_whole);
  void Repeat(capture::TopicId topic, int64_t value, capture::ThreadId thread,
              std::string_view text);

  Ledger& ledger_;
  capture::ProcessId process_;
  absl::flat_hash_map<uint64_t, Counter> counters_;
  std::map<uint64_t, File> files_;  // Not yet complete.
  std::map<std::string, Remembered> metadata_;
  std::map<std::string, Remembered> whole_files_;
  Allowance for_metadata_{ledger_.options.part_ns != 0 ? kMostRepeatedMetadataBytes : 0};
  Allowance for_files_{ledger_.options.part_ns != 0 ? kMostRepeatedFileBytes : 0};
  absl::flat_hash_map<uint64_t, ProcessHeap*> heaps_;
  std::map<capture::HeapId, ProcessHeap> accounts_;
  uint64_t flaws_ = 0;
};

}  // namespace dowse::collector
