// Follows one process's RSS, and surveys what it consists of when that may have changed.
#pragma once

#include <cstdint>

#include "collector/counting/consumer.h"
#include "collector/memory/recorded_memory.h"
#include "process/mappings.h"

namespace dowse::collector {

// Surveys are dear, so all processes take turns.
struct SurveyTurns {
  uint64_t next_ns = 0;
  double largest_bytes = 0;  // Of the processes that have had one.
};

class RssMonitor final : public Consumer {
 public:
  RssMonitor(RecordedMemory memory, bool ignores_heap, const Aggregator& aggregator,
             capture::proto::Update& update)
      : memory_(memory), ignores_heap_(ignores_heap), aggregator_(aggregator), update_(update) {}

  // Call it often; it does only what is due. Returns whether it took a survey, and then puts off
  // its turn.
  bool Look(SurveyTurns& turns);
  void Survey(bool is_last);

  void CarryOver(const NewIds& /*ids*/) override { seen_ = {}; }

  const RecordedMemory& memory() const { return memory_; }
  uint64_t bytes() const { return seen_.bytes; }

 private:
  void Note(process::Rss rss);
  bool NeedsSurvey() const;
  double UntouchedBytes(const inspect::Target& target) const;

  RecordedMemory memory_;
  bool ignores_heap_;
  const Aggregator& aggregator_;
  capture::proto::Update& update_;
  struct {
    uint64_t bytes = 0;
    double heap_bytes = 0;
    uint64_t changed_ns = 0;
    uint64_t next_look_ns = 0;
    uint64_t surveyed_ns = 0;
    double surveyed_bytes = 0;
    double surveyed_heap_bytes = 0;
    double most_surveyed_bytes = 0;
  } seen_;
};

}  // namespace dowse::collector
