#include "cli/render/json.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "analysis/summaries/event_summary.h"

namespace dowse::cli {
namespace {

using capture::Event;
using capture::Model;
using capture::proto::Topic;

Json CounterValue(const Topic& topic, const Event* event) {
  if (event == nullptr) return {};
  return topic.kind() == Topic::INTEGER_COUNTER ? Json(event->value)
                                                : Json(std::bit_cast<double>(event->value));
}

int32_t PidOf(const Model& model, uint32_t process) {
  return model.processes[capture::ProcessId{process}].facts.pid();
}

}  // namespace

void AddEventSummary(Json& report, const analysis::Scope& scope) {
  const Model& model = scope.model();
  const analysis::EventSummary summary = analysis::SummariseEvents(scope);
  for (const char* key : {"marks", "counters", "logs", "metadata", "files"})
    report[key] = Json::array();
  for (const analysis::MarkSummary& mark : summary.marks) {
    report["marks"].push_back({{"group", mark.topic->group()},
                               {"name", mark.topic->name()},
                               {"count", mark.count},
                               {"total_ns", std::llround(std::min(mark.total_ns, 9e18))},
                               {"median_ns", mark.median_ns},
                               {"p99_ns", mark.p99_ns},
                               {"max_ns", mark.longest_ns}});
  }
  for (const analysis::CounterSummary& counter : summary.counters) {
    const Topic& topic = *counter.topic;
    report["counters"].push_back({{"group", topic.group()},
                                  {"name", topic.name()},
                                  {"description", topic.description()},
                                  {"pid", PidOf(model, topic.process())},
                                  {"count", counter.count},
                                  {"min", CounterValue(topic, counter.least)},
                                  {"max", CounterValue(topic, counter.most)},
                                  {"last", CounterValue(topic, counter.last)}});
  }
  for (const analysis::LogSummary& log : summary.logs) {
    report["logs"].push_back({{"severity", analysis::kSeverityNames[log.severity]},
                              {"domain", log.topic->group()},
                              {"count", log.count},
                              {"last_message", model.TextOf(*log.last)}});
  }
  for (const Event* event : summary.metadata)
    report["metadata"].push_back(
        {{"key", model.topics[event->topic].name()}, {"value", model.TextOf(*event)}});
  for (const analysis::FileSummary& file : summary.files) {
    const Topic& topic = model.topics[file.id];
    report["files"].push_back({{"name", topic.name()},
                               {"pid", PidOf(model, topic.process())},
                               {"bytes", file.bytes},
                               {"complete", file.is_complete}});
  }
}

Json EventList(const analysis::Scope& scope) {
  const Model& model = scope.model();
  Json list = Json::array();
  for (const Event* event : analysis::ListEvents(scope)) {
    const Topic& topic = model.topics[event->topic];
    const capture::proto::Thread& thread = model.threads[event->thread];
    const std::string_view text = model.TextOf(*event);
    Json& row = list.emplace_back(Json{{"time_ns", event->time_ns},
                                       {"pid", PidOf(model, thread.process())},
                                       {"tid", thread.tid()},
                                       {"cpu", event->cpu}});
    if (topic.kind() == Topic::MARK) {
      row.update({{"kind", "mark"},
                  {"group", topic.group()},
                  {"name", topic.name()},
                  {"duration_ns", event->value},
                  {"message", text}});
    } else if (topic.kind() == Topic::LOG) {
      row.update({{"kind", "log"},
                  {"severity", analysis::kSeverityNames[analysis::SeverityOf(*event)]},
                  {"domain", topic.group()},
                  {"message", text}});
    } else if (topic.kind() == Topic::METADATA) {
      row.update({{"kind", "metadata"}, {"key", topic.name()}, {"value", text}});
    } else {
      row.update({{"kind", "counter"},
                  {"group", topic.group()},
                  {"name", topic.name()},
                  {"value", CounterValue(topic, event)}});
    }
  }
  return list;
}

}  // namespace dowse::cli
