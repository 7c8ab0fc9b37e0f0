#include "capture/event_log.h"

#include <utility>

#include "capture/footprint.h"

namespace dowse::capture {
namespace {

// Times come from the program, and may be anything.
int64_t StepTo(int64_t time, int64_t& last) {
  return static_cast<int64_t>(static_cast<uint64_t>(time) - std::exchange(last, time));
}

}  // namespace

void EventLog::AddSample(CellId cell, proto::Samples::Kind kind, int64_t time_ns,
                         uint64_t nanoseconds) {
  proto::Samples& samples = *update_.mutable_samples();
  if (samples.cells().empty()) last_sample_ns_ = 0;
  samples.add_cells(IndexOf(cell));
  samples.add_kinds(kind);
  samples.add_time_steps(StepTo(time_ns, last_sample_ns_));
  samples.add_nanoseconds(nanoseconds);
}

void EventLog::AddLockSample(const TimeSample& sample) {
  AddSample(sample.cell, sample.kind, sample.end_ns, static_cast<uint64_t>(sample.nanoseconds));
  proto::Samples& samples = *update_.mutable_samples();
  samples.add_locks(IndexOf(sample.lock));
  samples.add_wait_lengths(static_cast<uint64_t>(sample.wait_length));
  samples.add_weights(sample.weight);
}

LockId EventLog::AddLock(const proto::Lock& lock) {
  *update_.add_locks() = lock;
  return LockId{++lock_count_};
}

void EventLog::AddEvent(const EventRow& row) {
  proto::Events& events = *update_.mutable_events();
  if (events.topics().empty()) last_event_ns_ = 0;
  events.add_topics(IndexOf(row.topic));
  events.add_threads(IndexOf(row.thread));
  events.add_cpus(row.cpu);
  events.add_time_steps(StepTo(row.time_ns, last_event_ns_));
  events.add_values(row.value);
  events.add_text_lengths(row.text.size());
  if (!row.text.empty()) events.mutable_texts()->append(row.text);
}

capture::TopicId EventLog::AddTopic(proto::Topic topic) {
  if (topic_count_ == kMaxTopics) return {};
  *update_.add_topics() = std::move(topic);
  return TopicId{++topic_count_};
}

capture::TopicId EventLog::SharedTopic(proto::Topic::Kind kind, std::string_view group,
                                       std::string_view name) {
  key_.assign(1, static_cast<char>(kind)).append(group).append(1, '\0').append(name);
  if (const auto found = shared_topics_.find(key_); found != shared_topics_.end())
    return found->second;
  if (topic_count_ == kMaxTopics) return {};
  proto::Topic topic;
  topic.set_kind(kind);
  topic.set_group(std::string(group));
  topic.set_name(std::string(name));
  text_bytes_ += key_.size();
  return shared_topics_[key_] = AddTopic(std::move(topic));
}

capture::HeapId EventLog::HeapNamed(std::string_view name) {
  const std::string text(name);
  if (const auto found = heaps_.find(text); found != heaps_.end()) return found->second;
  if (heaps_.size() == kMaxHeapNames || name == "malloc") return {};
  update_.add_heaps(text);
  const auto heap = static_cast<HeapId>(heaps_.size() + 1);
  return heaps_[text] = heap;
}

capture::LabelSetId EventLog::WithLabel(LabelSetId parent, std::string_view key,
                                        std::string_view value) {
  LabelSet identity(parent, std::string(key), std::string(value));
  if (const auto found = label_sets_.find(identity); found != label_sets_.end())
    return found->second;
  if (label_sets_.size() == kMaxLabelSets) return {};
  proto::LabelSet& row = *update_.add_label_sets();
  row.set_parent(IndexOf(parent));
  row.set_key(std::string(key));
  row.set_value(std::string(value));
  text_bytes_ += key.size() + value.size();
  const auto id = static_cast<LabelSetId>(label_sets_.size() + 1);
  return label_sets_[std::move(identity)] = id;
}

bool EventLog::HasMuchToFlush() const {
  constexpr size_t kMostRows = 128 << 10;
  const proto::Events& events = update_.events();
  return events.topics_size() + events.texts().size() / 32 + update_.samples().cells_size() >
         kMostRows;
}

Table<LabelSetId, EventLog::LabelSet> EventLog::StartOver() {
  Table<LabelSetId, LabelSet> sets(label_sets_.size() + 1);
  for (const auto& [set, id] : std::exchange(label_sets_, {})) sets[id] = set;
  shared_topics_ = decltype(shared_topics_)();
  topic_count_ = lock_count_ = 0;
  text_bytes_ = 0;
  Table<HeapId, std::string> names(heaps_.size() + 1);
  for (const auto& [name, heap] : heaps_) names[heap] = name;
  for (const HeapId heap : names.ids()) update_.add_heaps(names[heap]);
  return sets;
}

uint64_t EventLog::held_bytes() const {
  return FootprintOf(shared_topics_) + FootprintOf(label_sets_) + text_bytes_;
}

}  // namespace dowse::capture
