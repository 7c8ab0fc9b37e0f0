#include "collector/events/event_consumer.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace dowse::collector {
namespace {

using capture::proto::Topic;
using wire::EventType;

constexpr uint64_t kHighestSeverity = 4;
constexpr size_t kBytesPerRemembered = 256;  // With its name.

}  // namespace

EventConsumer::EventConsumer(capture::ProcessId process, bool may_rotate, const Clock& clock,
                             const Aggregator& aggregator, capture::EventLog& event_log,
                             CustomHeapConsumer& heaps)
    : process_(process),
      clock_(clock),
      aggregator_(aggregator),
      event_log_(event_log),
      heaps_(heaps),
      for_metadata_(may_rotate ? kMostRepeatedMetadataBytes : 0),
      for_files_(may_rotate ? kMostRepeatedFileBytes : 0) {}

bool EventConsumer::Take(const wire::EventRecord& record, const Origin& origin) {
  const EventParts parts(record);
  if (!Enter(record, parts, origin.thread) || parts.is_flawed) ++flaws_;
  return true;
}

bool EventConsumer::Enter(const wire::EventRecord& record, const EventParts& parts,
                          Thread& thread) {
  const auto now_ns = static_cast<int64_t>(clock_.Nanoseconds(record.header.time));
  capture::EventRow row{{}, thread.owner.thread, record.cpu, now_ns, 0, parts.message};
  switch (record.type) {
    case EventType::kSpan:
      row.topic = event_log_.SharedTopic(Topic::MARK, parts.group, parts.name);
      row.time_ns =
          static_cast<int64_t>(clock_.Nanoseconds(std::min(record.first, record.header.time)));
      row.value = now_ns - row.time_ns;
      return Add(row);
    case EventType::kMark:
      row.time_ns = clock_.FromMonotonic(record.first);
      row.value = static_cast<int64_t>(record.second);
      if (row.value >= 0) row.topic = event_log_.SharedTopic(Topic::MARK, parts.group, parts.name);
      return Add(row);
    case EventType::kLog:
      row.topic = event_log_.SharedTopic(Topic::LOG, parts.group, "");
      row.value = std::clamp<int64_t>(static_cast<int64_t>(record.first), 0, kHighestSeverity);
      return Add(row) && record.first <= kHighestSeverity;
    case EventType::kMetadata:
      row.topic = event_log_.SharedTopic(Topic::METADATA, "", parts.name);
      RememberMetadata(std::string(parts.name), row);
      return Add(row);
    case EventType::kFilePart:
      return AddFilePart(row, record, parts);
    case EventType::kCounterDefinition:
      return DefineCounter(record, parts);
    case EventType::kCounterValues:
      return SetCounters(row, parts.payload);
    case EventType::kHeapDefinition: {
      const capture::HeapId heap =
          record.first <= wire::kMaxHeaps ? event_log_.HeapNamed(parts.name) : capture::HeapId{};
      if (heap == capture::HeapId{}) return false;
      heaps_.Define(record.first, heap);
      return true;
    }
    case EventType::kLabel:
    case EventType::kLabelEnd:
      return SetLabel(record, parts, thread);
    case EventType::kCodeName:
      return true;  // Was needed sooner, with the module records.
    default:
      return false;
  }
}

bool EventConsumer::Add(const capture::EventRow& row) {
  if (row.topic != capture::TopicId{}) event_log_.AddEvent(row);
  return row.topic != capture::TopicId{};
}

bool EventConsumer::DefineCounter(const wire::EventRecord& record, const EventParts& parts) {
  if (record.first > wire::kMaxCounters) return false;
  if (counters_.contains(record.first)) return true;
  Topic topic;
  topic.set_kind(record.second != 0 ? Topic::DOUBLE_COUNTER : Topic::INTEGER_COUNTER);
  topic.set_group(std::string(parts.group));
  topic.set_name(std::string(parts.name));
  topic.set_description(std::string(parts.message));
  topic.set_process(IndexOf(process_));
  counters_[record.first] = {event_log_.AddTopic(topic), topic};
  return true;
}

bool EventConsumer::SetCounters(capture::EventRow row, std::string_view pairs) {
  for (std::array<int64_t, 2> pair{}; pairs.size() >= sizeof pair;
       pairs.remove_prefix(sizeof pair)) {
    std::memcpy(pair.data(), pairs.data(), sizeof pair);
    const auto counter = counters_.find(pair[0]);
    row.topic = counter != counters_.end() ? counter->second.id : capture::TopicId{};
    row.value = pair[1];
    if (!Add(row)) ++flaws_;
  }
  return true;
}

bool EventConsumer::AddFilePart(capture::EventRow row, const wire::EventRecord& record,
                                const EventParts& parts) {
  if (!files_.contains(record.first)) {
    const capture::TopicId id = AddFileTopic(parts.name);
    if (id == capture::TopicId{}) return false;
    File& file = files_[record.first] = {id, std::string(parts.name)};
    if (for_files_.Take(kBytesPerRemembered)) file.content = {row.thread, ""};
  }
  File& file = files_[record.first];
  row.topic = file.topic;
  row.value = static_cast<int64_t>(record.second);
  row.text = parts.payload;
  if (record.second >= wire::kFileFailed) {
    const bool is_whole = !file.has_gap && record.second == wire::kFileComplete;
    FinishEmbedding(std::move(files_.extract(record.first).mapped()), is_whole);
    return is_whole && Add(row);
  }
  file.has_gap |= record.second != file.bytes;
  if (file.has_gap || parts.payload.empty()) return true;
  file.bytes += parts.payload.size();
  RememberFilePart(file, parts.payload);
  return Add(row);
}

capture::TopicId EventConsumer::AddFileTopic(std::string_view name) {
  Topic topic;
  topic.set_kind(Topic::FILE);
  topic.set_name(std::string(name));
  topic.set_process(IndexOf(process_));
  return event_log_.AddTopic(std::move(topic));
}

void EventConsumer::RememberMetadata(const std::string& name, const capture::EventRow& row) {
  if (const auto replaced = metadata_.extract(name))
    for_metadata_.Return(kBytesPerRemembered + replaced.mapped().text.size());
  if (for_metadata_.Take(kBytesPerRemembered + row.text.size()))
    metadata_[name] = {row.thread, std::string(row.text)};
}

void EventConsumer::RememberFilePart(File& file, std::string_view bytes) {
  if (!file.content) return;
  if (for_files_.Take(bytes.size())) {
    file.content->text += bytes;
    return;
  }
  for_files_.Return(kBytesPerRemembered + file.content->text.size());
  file.content.reset();
}

void EventConsumer::FinishEmbedding(File file, bool is_whole) {
  if (const auto replaced = whole_files_.extract(file.name))
    for_files_.Return(kBytesPerRemembered + replaced.mapped().text.size());
  if (!file.content) return;
  if (is_whole) {
    whole_files_[file.name] = *std::move(file.content);
  } else {
    for_files_.Return(kBytesPerRemembered + file.content->text.size());
  }
}

void EventConsumer::Repeat(capture::TopicId topic, int64_t value, capture::ThreadId thread,
                           std::string_view text) {
  Add({topic, thread, 0, static_cast<int64_t>(aggregator_.now_ns()), value, text});
}

void EventConsumer::CarryOver(const NewIds& ids) {
  // In the order of their definitions.
  std::vector<Counter*> counters;
  for (auto& [index, counter] : counters_) counters.push_back(&counter);
  std::ranges::sort(counters, {}, &Counter::id);
  for (Counter* counter : counters) counter->id = event_log_.AddTopic(counter->topic);

  for (auto& [name, value] : metadata_) {
    value.thread = ids.threads.Keep(value.thread);
    Repeat(event_log_.SharedTopic(Topic::METADATA, "", name), 0, value.thread, value.text);
  }
  const auto repeat_file = [&](const std::string& name, Remembered& content) {
    const capture::TopicId topic = AddFileTopic(name);
    content.thread = ids.threads.Keep(content.thread);
    // Exports have room only for parts as long as the agent's.
    for (size_t at = 0; at < content.text.size(); at += wire::kMaxMessageBytes)
      Repeat(topic, static_cast<int64_t>(at), content.thread,
             std::string_view(content.text).substr(at, wire::kMaxMessageBytes));
    return topic;
  };
  for (auto& [name, content] : whole_files_) {
    const capture::TopicId topic = repeat_file(name, content);
    Repeat(topic, static_cast<int64_t>(wire::kFileComplete), content.thread, "");
  }
  for (auto& [index, file] : files_) {
    file.topic = file.content ? repeat_file(file.name, *file.content) : capture::TopicId{};
    file.has_gap |= !file.content;
  }
}

bool EventConsumer::SetLabel(const wire::EventRecord& record, const EventParts& parts,
                             Thread& thread) {
  if (record.first >= wire::kMaxLabelDepth) return false;
  thread.BeforeLabelChange(record.header.time);
  std::vector<capture::LabelSetId>& sets = thread.label_sets;
  sets.resize(record.first);
  thread.owner.labels = sets.empty() ? capture::LabelSetId{} : sets.back();
  if (record.type == EventType::kLabelEnd) return true;
  const capture::LabelSetId larger =
      event_log_.WithLabel(thread.owner.labels, parts.name, parts.message);
  if (larger != capture::LabelSetId{}) thread.owner.labels = larger;
  sets.push_back(thread.owner.labels);
  return larger != capture::LabelSetId{};
}

void EventConsumer::Describe(capture::proto::Process& facts) const {
  facts.set_flawed_events(flaws_ + heaps_.flaws());
}

}  // namespace dowse::collector
