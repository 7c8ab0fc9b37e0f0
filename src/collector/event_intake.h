// Checks one process's events and enters them. One that makes no sense is counted and left out.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <string_view>

#include "collector/ledger.h"
#include "collector/thread_table.h"
#include "wire/records.h"

namespace dowse::collector {

// Each text ends before any byte that is not UTF-8.
struct EventParts {
  explicit EventParts(const wire::EventRecord& record);

  std::string_view payload;
  std::string_view group;
  std::string_view name;
  std::string_view message;
  bool is_flawed;
};

class EventIntake {
 public:
  EventIntake(Ledger& ledger, capture::ProcessId process) : ledger_(ledger), process_(process) {}

  void Take(const wire::EventRecord& record, Thread& thread);

  // For the program's own heaps. Null, and counted, if it has not defined that one.
  Account* AccountOf(uint32_t index);
  std::map<capture::HeapId, Account>& accounts() { return accounts_; }
  const std::map<capture::HeapId, Account>& accounts() const { return accounts_; }

  uint64_t flaws() const { return flaws_; }

 private:
  struct File {
    capture::TopicId topic;
    uint64_t bytes = 0;
    bool has_gap = false;
  };

  // These return whether all was well.
  bool Enter(const wire::EventRecord& record, const EventParts& parts, Thread& thread);
  bool DefineCounter(const wire::EventRecord& record, const EventParts& parts);
  bool SetCounters(capture::EventRow row, std::string_view pairs);
  bool AddFilePart(capture::EventRow row, const wire::EventRecord& record, const EventParts& parts);
  bool SetLabel(const wire::EventRecord& record, const EventParts& parts, Thread& thread);
  bool Add(const capture::EventRow& row);

  Ledger& ledger_;
  capture::ProcessId process_;
  absl::flat_hash_map<uint64_t, capture::TopicId> counters_;
  absl::flat_hash_map<uint64_t, File> files_;
  absl::flat_hash_map<uint64_t, Account*> heaps_;
  std::map<capture::HeapId, Account> accounts_;
  uint64_t flaws_ = 0;
};

}  // namespace dowse::collector
