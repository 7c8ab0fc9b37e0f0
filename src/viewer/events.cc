#include "viewer/events.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "analysis/summaries/event_summary.h"
#include "base/units.h"

namespace dowse::viewer {
namespace {

using capture::Event;
using capture::proto::Topic;

// One event, which may stand for a run of them.
struct EventRow {
  const Event* event;
  size_t count = 1;
  double total_ns = 0;
};

double NumberIn(const Event& event, const Topic& topic) {
  return topic.kind() == Topic::DOUBLE_COUNTER ? std::bit_cast<double>(event.value)
                                               : static_cast<double>(event.value);
}

// Of marks the longest stays, of a counter the extremes and the last, and of others the last.
void AddRun(std::span<const Event* const> run, const Topic& topic, std::vector<EventRow>& rows) {
  const auto number = [&](const Event* event) { return NumberIn(*event, topic); };
  if (topic.kind() == Topic::MARK) {
    EventRow& row = rows.emplace_back(EventRow{std::ranges::max(run, {}, number), run.size()});
    for (const Event* event : run) row.total_ns += std::max(number(event), 0.0);
    return;
  }
  if (topic.kind() == Topic::INTEGER_COUNTER || topic.kind() == Topic::DOUBLE_COUNTER) {
    for (const Event* extreme :
         {std::ranges::min(run, {}, number), std::ranges::max(run, {}, number)}) {
      if (extreme != run.back()) rows.push_back({extreme, 0});
    }
  }
  rows.push_back({run.back(), run.size()});
}

// The rarest topics keep all their events, and so do a log's rarer severities.
std::vector<EventRow> RowsOf(const capture::Model& model, const std::vector<const Event*>& events,
                             size_t most) {
  using Kind = std::pair<capture::TopicId, size_t>;
  std::map<Kind, size_t> counts;
  std::map<std::pair<Kind, capture::ThreadId>, std::vector<const Event*>> streams;
  for (const Event* event : events) {
    const bool is_log = model.topics[event->topic].kind() == Topic::LOG;
    const Kind kind{event->topic, is_log ? analysis::SeverityOf(*event) : 0};
    ++counts[kind];
    streams[{kind, event->thread}].push_back(event);
  }
  const size_t share = events.size() <= most ? most : std::max<size_t>(most / counts.size(), 1);
  std::vector<EventRow> rows;
  for (const auto& [key, stream] : streams) {
    const size_t length = (counts[key.first] + share - 1) / share;
    for (size_t at = 0; at < stream.size(); at += length)
      AddRun(std::span(stream).subspan(at, std::min(length, stream.size() - at)),
             model.topics[key.first.first], rows);
  }
  std::ranges::stable_sort(rows, {}, [](const EventRow& row) { return row.event->time_ns; });
  return rows;
}

Json TopicsOf(const analysis::Scope& scope) {
  constexpr std::array kKinds = {"mark", "log", "metadata", "counter", "counter", "file"};
  const capture::Model& model = scope.model();
  std::map<const Topic*, int64_t> medians;
  for (const analysis::MarkSummary& mark : analysis::SummariseEvents(scope).marks)
    medians[mark.topic] = mark.median_ns;
  Json topics = Json::array();
  for (uint32_t id = 0; id < model.topics.size(); ++id) {
    const Topic& topic = model.topics[capture::TopicId{id}];
    std::string name = topic.group().empty() || topic.name().empty()
                           ? topic.group() + topic.name()
                           : topic.group() + " / " + topic.name();
    if (topic.process() != 0 && model.processes.size() > 2)
      name += fmt::format(" (pid {})",
                          model.processes[capture::ProcessId{topic.process()}].facts.pid());
    topics.push_back({{"kind", kKinds.at(std::min<size_t>(topic.kind(), kKinds.size() - 1))},
                      {"name", name},
                      {"median", medians[&topic]}});
  }
  return topics;
}

}  // namespace

std::string WriteEvents(const analysis::Scope& scope, size_t most, Columns& columns) {
  const capture::Model& model = scope.model();
  const std::vector<const Event*> all = analysis::ListEvents(scope);
  Json events = Json::array();
  for (const auto& [event, count, total_ns] : RowsOf(model, all, most)) {
    const bool is_double = model.topics[event->topic].kind() == Topic::DOUBLE_COUNTER;
    Json& row = events.emplace_back(
        Json{IndexOf(event->topic), IndexOf(event->thread), event->time_ns,
             is_double ? Json(std::bit_cast<double>(event->value)) : Json(event->value),
             model.TextOf(*event)});
    if (count != 1) row.insert(row.end(), {Json(count), Json(total_ns)});
  }
  columns.AddJson("topics", TopicsOf(scope));
  columns.AddJson("events", events);
  return all.size() <= most
             ? ""
             : fmt::format(
                   "Of {}, runs of the commonest are joined. Counts, totals and extremes are still "
                   "whole, and `dowse sql` has them all.",
                   Counted(all.size(), "event", "events"));
}

}  // namespace dowse::viewer
