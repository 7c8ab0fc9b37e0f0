#include "analysis/summaries/event_summary.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace dowse::analysis {
namespace {

using capture::Event;
using capture::Model;
using capture::TopicId;
using capture::proto::Topic;
using Events = std::vector<const Event*>;

MarkSummary SummariseMarks(const Topic& topic, const Events& events) {
  std::vector<int64_t> durations;
  durations.reserve(events.size());
  for (const Event* event : events) durations.push_back(std::max<int64_t>(event->value, 0));
  // The smallest value that this share of all does not exceed.
  const auto percentile = [&](size_t percent) {
    const auto at =
        durations.begin() + static_cast<ptrdiff_t>((durations.size() * percent - 1) / 100);
    std::nth_element(durations.begin(), at, durations.end());
    return *at;
  };
  return {
      &topic,         durations.size(), std::accumulate(durations.begin(), durations.end(), 0.0),
      percentile(50), percentile(99),   std::ranges::max(durations)};
}

CounterSummary SummariseCounter(const Topic& topic, const Events& events) {
  if (events.empty()) return {&topic};
  const auto is_less = [&](const Event* left, const Event* right) {
    return topic.kind() == Topic::INTEGER_COUNTER
               ? left->value < right->value
               : std::bit_cast<double>(left->value) < std::bit_cast<double>(right->value);
  };
  Events numbers = events;
  std::erase_if(numbers, [&](const Event* event) {
    return topic.kind() == Topic::DOUBLE_COUNTER && std::isnan(std::bit_cast<double>(event->value));
  });
  if (numbers.empty()) numbers = events;
  return {&topic, events.size(), std::ranges::min(numbers, is_less),
          std::ranges::max(numbers, is_less), events.back()};
}

void SummariseLogs(const Topic& topic, const Events& events, std::vector<LogSummary>& summaries) {
  std::array<LogSummary, kSeverityNames.size()> by_severity{};
  for (const Event* event : events) {
    LogSummary& summary = by_severity[SeverityOf(*event)];
    summary = {&topic, SeverityOf(*event), summary.count + 1, event};
  }
  std::ranges::copy_if(by_severity, std::back_inserter(summaries),
                       [](const LogSummary& summary) { return summary.count != 0; });
}

}  // namespace

size_t SeverityOf(const Event& log) {
  return std::min<uint64_t>(log.value, kSeverityNames.size() - 1);
}

EventSummary SummariseEvents(const Scope& scope) {
  const Model& model = scope.model();
  Table<TopicId, Events> by_topic(model.topics.size());
  for (const Event& event : model.events) {
    // A file is whole or not, whatever the span.
    if (model.topics[event.topic].kind() == Topic::FILE ? scope.Has(event.thread)
                                                        : scope.Has(event))
      by_topic[event.topic].push_back(&event);
  }
  EventSummary summary;
  for (const TopicId id : model.topics.ids()) {
    const Topic& topic = model.topics[id];
    const Events& events = by_topic[id];
    if (topic.kind() == Topic::INTEGER_COUNTER || topic.kind() == Topic::DOUBLE_COUNTER) {
      if (scope.Has(capture::ProcessId{topic.process()}))
        summary.counters.push_back(SummariseCounter(topic, events));
    }
    if (events.empty()) continue;
    if (topic.kind() == Topic::MARK) summary.marks.push_back(SummariseMarks(topic, events));
    if (topic.kind() == Topic::LOG) SummariseLogs(topic, events, summary.logs);
    if (topic.kind() == Topic::METADATA) summary.metadata.push_back(events.back());
    if (topic.kind() != Topic::FILE) continue;
    FileSummary& file = summary.files.emplace_back(FileSummary{id, 0, events.back()->value == -1});
    for (const Event* part : events) file.bytes += part->text_bytes;
  }
  std::ranges::stable_sort(summary.marks, std::greater(), &MarkSummary::total_ns);
  std::ranges::stable_sort(summary.logs, std::greater(), &LogSummary::severity);
  return summary;
}

Events ListEvents(const Scope& scope) {
  Events events;
  for (const Event& event : scope.model().events) {
    const Topic::Kind kind = scope.model().topics[event.topic].kind();
    if (kind >= Topic::MARK && kind < Topic::FILE && scope.Has(event)) events.push_back(&event);
  }
  std::ranges::stable_sort(events, {}, &Event::time_ns);
  return events;
}

Result<std::string> ExtractFile(const Scope& scope, const std::string& name) {
  const Model& model = scope.model();
  const std::vector<FileSummary> files = SummariseEvents(scope).files;
  const auto file = std::find_if(files.rbegin(), files.rend(), [&](const FileSummary& one) {
    return model.topics[one.id].name() == name;
  });
  if (file == files.rend())
    return Error("the capture has no file '{}'; `report` lists those that it has", name);
  if (!file->is_complete)
    return Error("only the first {} bytes of '{}' were recorded", file->bytes, name);
  std::string bytes;
  for (const Event& event : model.events) {
    if (event.topic == file->id) bytes += model.TextOf(event);
  }
  return bytes;
}

}  // namespace dowse::analysis
