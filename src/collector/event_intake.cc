#include "collector/event_intake.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.h"

namespace dowse::collector {
namespace {

using capture::proto::Topic;
using wire::EventType;

constexpr uint64_t kHighestSeverity = 4;

}  // namespace

EventParts::EventParts(const wire::EventRecord& record) : is_flawed(record.is_flawed != 0) {
  std::string_view rest(reinterpret_cast<const char*>(&record + 1),
                        record.header.operand() - sizeof record);
  payload = rest.substr(0, record.payload_bytes);
  rest.remove_prefix(payload.size());
  for (std::string_view* text : {&group, &name, &message}) {
    const std::string_view whole = rest.substr(0, rest.find('\0'));
    rest.remove_prefix(std::min(whole.size() + 1, rest.size()));
    *text = Utf8Prefix(whole);
    is_flawed |= text->size() != whole.size();
  }
}

void EventIntake::Take(const wire::EventRecord& record, Thread& thread) {
  const EventParts parts(record);
  if (!Enter(record, parts, thread) || parts.is_flawed) ++flaws_;
}

bool EventIntake::Enter(const wire::EventRecord& record, const EventParts& parts, Thread& thread) {
  capture::Journal& journal = ledger_.journal;
  const Clock& clock = ledger_.clock;
  const auto now_ns = static_cast<int64_t>(clock.Nanoseconds(record.header.time));
  capture::EventRow row{{}, thread.owner.thread, record.cpu, now_ns, 0, parts.message};
  switch (record.type) {
    case EventType::kSpan:
      row.topic = journal.SharedTopic(Topic::MARK, parts.group, parts.name);
      row.time_ns =
          static_cast<int64_t>(clock.Nanoseconds(std::min(record.first, record.header.time)));
      row.value = now_ns - row.time_ns;
      return Add(row);
    case EventType::kMark:
      row.time_ns = clock.FromMonotonic(record.first);
      row.value = static_cast<int64_t>(record.second);
      if (row.value >= 0) row.topic = journal.SharedTopic(Topic::MARK, parts.group, parts.name);
      return Add(row);
    case EventType::kLog:
      row.topic = journal.SharedTopic(Topic::LOG, parts.group, "");
      row.value = std::clamp<int64_t>(static_cast<int64_t>(record.first), 0, kHighestSeverity);
      return Add(row) && record.first <= kHighestSeverity;
    case EventType::kMetadata:
      row.topic = journal.SharedTopic(Topic::METADATA, "", parts.name);
      return Add(row);
    case EventType::kFilePart:
      return AddFilePart(row, record, parts);
    case EventType::kCounterDefinition:
      return DefineCounter(record, parts);
    case EventType::kCounterValues:
      return SetCounters(row, parts.payload);
    case EventType::kHeapDefinition: {
      const capture::HeapId heap =
          record.first <= wire::kMaxHeaps ? journal.HeapNamed(parts.name) : capture::HeapId{};
      if (heap == capture::HeapId{}) return false;
      if (!accounts_.contains(heap)) accounts_.emplace(heap, ledger_.books.Open(process_, heap));
      heaps_[record.first] = &accounts_.at(heap);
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

bool EventIntake::Add(const capture::EventRow& row) {
  if (row.topic != capture::TopicId{}) ledger_.journal.AddEvent(row);
  return row.topic != capture::TopicId{};
}

bool EventIntake::DefineCounter(const wire::EventRecord& record, const EventParts& parts) {
  if (record.first > wire::kMaxCounters) return false;
  if (counters_.contains(record.first)) return true;
  Topic topic;
  topic.set_kind(record.second != 0 ? Topic::DOUBLE_COUNTER : Topic::INTEGER_COUNTER);
  topic.set_group(std::string(parts.group));
  topic.set_name(std::string(parts.name));
  topic.set_description(std::string(parts.message));
  topic.set_process(IndexOf(process_));
  counters_[record.first] = ledger_.journal.AddTopic(std::move(topic));
  return true;
}

bool EventIntake::SetCounters(capture::EventRow row, std::string_view pairs) {
  for (std::array<int64_t, 2> pair{}; pairs.size() >= sizeof pair;
       pairs.remove_prefix(sizeof pair)) {
    std::memcpy(pair.data(), pairs.data(), sizeof pair);
    const auto counter = counters_.find(pair[0]);
    row.topic = counter != counters_.end() ? counter->second : capture::TopicId{};
    row.value = pair[1];
    if (!Add(row)) ++flaws_;
  }
  return true;
}

bool EventIntake::AddFilePart(capture::EventRow row, const wire::EventRecord& record,
                              const EventParts& parts) {
  if (!files_.contains(record.first)) {
    Topic topic;
    topic.set_kind(Topic::FILE);
    topic.set_name(std::string(parts.name));
    topic.set_process(IndexOf(process_));
    const capture::TopicId id = ledger_.journal.AddTopic(std::move(topic));
    if (id == capture::TopicId{}) return false;
    files_[record.first] = {id};
  }
  File& file = files_[record.first];
  row.topic = file.topic;
  row.value = static_cast<int64_t>(record.second);
  row.text = parts.payload;
  if (record.second >= wire::kFileFailed) {
    const bool is_whole = !file.has_gap && record.second == wire::kFileComplete;
    files_.erase(record.first);
    return is_whole && Add(row);
  }
  file.has_gap |= record.second != file.bytes;
  if (file.has_gap || parts.payload.empty()) return true;
  file.bytes += parts.payload.size();
  return Add(row);
}

bool EventIntake::SetLabel(const wire::EventRecord& record, const EventParts& parts,
                           Thread& thread) {
  if (record.first >= wire::kMaxLabelDepth) return false;
  thread.BeforeLabelChange(record.header.time);
  std::vector<capture::LabelSetId>& sets = thread.label_sets;
  sets.resize(record.first);
  thread.owner.labels = sets.empty() ? capture::LabelSetId{} : sets.back();
  if (record.type == EventType::kLabelEnd) return true;
  const capture::LabelSetId larger =
      ledger_.journal.WithLabel(thread.owner.labels, parts.name, parts.message);
  if (larger != capture::LabelSetId{}) thread.owner.labels = larger;
  sets.push_back(thread.owner.labels);
  return larger != capture::LabelSetId{};
}

Account* EventIntake::AccountOf(uint32_t index) {
  const auto found = heaps_.find(index);
  if (found != heaps_.end()) return found->second;
  ++flaws_;
  return nullptr;
}

}  // namespace dowse::collector
