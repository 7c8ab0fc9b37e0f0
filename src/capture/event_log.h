// All that is kept one row at a time: time samples and events, with the names that they refer to.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "base/ids.h"
#include "capture/capture.pb.h"
#include "capture/history.h"
#include "capture/ids.h"

namespace dowse::capture {

inline constexpr size_t kMaxTopics = 1'000'000;
inline constexpr size_t kMaxLabelSets = 65536;
inline constexpr size_t kMaxHeapNames = 4096;

struct EventRow {
  TopicId topic;
  ThreadId thread;
  uint32_t cpu;  // The one that the thread ran on.
  int64_t time_ns;
  int64_t value;  // By the topic's kind, as capture.proto says. For a mark, its duration.
  std::string_view text;
};

class EventLog {
 public:
  using LabelSet = std::tuple<LabelSetId, std::string, std::string>;  // Parent, key and value.

  // New rows are added to `update`.
  explicit EventLog(proto::Update& update) : update_(update) {}

  void AddSample(CellId cell, proto::Samples::Kind kind, int64_t time_ns, uint64_t nanoseconds);
  void AddLockSample(const TimeSample& sample);
  void AddHang(const proto::Hang& hang) { *update_.add_hangs() = hang; }
  LockId AddLock(const proto::Lock& lock);
  void AddEvent(const EventRow& row);

  // Past their limits, these give id zero.
  TopicId AddTopic(proto::Topic topic);
  TopicId SharedTopic(proto::Topic::Kind kind, std::string_view group, std::string_view name);
  HeapId HeapNamed(std::string_view name);
  LabelSetId WithLabel(LabelSetId parent, std::string_view key, std::string_view value);

  bool HasMuchToFlush() const;

  // For a new file. Heaps keep their ids; topics, locks and label sets are forgotten. Returns what
  // the label sets were.
  Table<LabelSetId, LabelSet> StartOver();

  uint64_t held_bytes() const;
  size_t topic_count() const { return topic_count_; }
  size_t label_set_count() const { return label_sets_.size(); }

 private:
  proto::Update& update_;
  int64_t last_sample_ns_ = 0;
  int64_t last_event_ns_ = 0;
  uint32_t topic_count_ = 0;
  uint32_t lock_count_ = 0;
  uint64_t text_bytes_ = 0;  // In the keys of the tables.
  std::string key_;          // Kept for its memory.
  absl::flat_hash_map<std::string, TopicId> shared_topics_;
  absl::flat_hash_map<std::string, HeapId> heaps_;
  absl::flat_hash_map<LabelSet, LabelSetId> label_sets_;
};

}  // namespace dowse::capture
