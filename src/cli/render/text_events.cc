// The tables of the program's own events.
#include <algorithm>
#include <bit>

#include "analysis/summaries/event_summary.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

using capture::Event;
using capture::Model;
using capture::proto::Topic;
using Row = std::vector<std::string>;

std::string NameOf(const Topic& topic) {
  return Printable(topic.group().empty() || topic.name().empty()
                       ? topic.group() + topic.name()
                       : topic.group() + "/" + topic.name());
}

std::string ValueOf(const Topic& topic, const Event& event) {
  switch (topic.kind()) {
    case Topic::MARK:
      return FormatDuration(event.value);
    case Topic::LOG:
      return std::string(analysis::kSeverityNames[analysis::SeverityOf(event)]);
    case Topic::INTEGER_COUNTER:
      return std::to_string(event.value);
    case Topic::DOUBLE_COUNTER:
      return fmt::format("{:g}", std::bit_cast<double>(event.value));
    default:
      return "";
  }
}

template <typename Item, typename Describe>
void AddSection(Page& page, std::string_view title, const std::vector<Item>& items,
                const Row& heading, std::string_view alignment, Describe describe) {
  if (items.empty()) return;
  const size_t shown = std::min(items.size(), page.layout.rows);
  Rows rows;
  if (!heading.empty()) rows.push_back(heading);
  for (size_t i = 0; i < shown; ++i) rows.push_back(describe(items[i]));
  page.AddTable(TitleFor(title, shown, items.size()), rows, alignment);
}

}  // namespace

void AddEventSummary(Page& page, const analysis::Scope& scope) {
  const Model& model = scope.model();
  analysis::EventSummary summary = analysis::SummariseEvents(scope);
  const auto count = [](uint64_t number) { return FormatCount(static_cast<double>(number)); };
  const auto owner = [&](const Topic& topic) {
    return model.processes.size() > 2
               ? fmt::format("pid {}",
                             model.processes[capture::ProcessId{topic.process()}].facts.pid())
               : "";
  };
  AddSection(page, "Marks", summary.marks, {"count", "total", "median", "p99"}, "rrrrf",
             [&](const analysis::MarkSummary& mark) -> Row {
               return {count(mark.count), Amount(mark.total_ns, analysis::Metric::kWall),
                       FormatDuration(mark.median_ns), FormatDuration(mark.p99_ns),
                       NameOf(*mark.topic)};
             });
  std::erase_if(summary.counters,
                [](const analysis::CounterSummary& counter) { return counter.count == 0; });
  AddSection(page, "Counters", summary.counters, {"last", "least", "most"}, "rrrfl",
             [&](const analysis::CounterSummary& counter) -> Row {
               const Topic& topic = *counter.topic;
               return {ValueOf(topic, *counter.last), ValueOf(topic, *counter.least),
                       ValueOf(topic, *counter.most), NameOf(topic), owner(topic)};
             });
  AddSection(page, "Logs", summary.logs, {"count", "", "", "last message"}, "rlff",
             [&](const analysis::LogSummary& log) -> Row {
               return {count(log.count), ValueOf(*log.topic, *log.last), NameOf(*log.topic),
                       Printable(model.TextOf(*log.last))};
             });
  AddSection(page, "Metadata", summary.metadata, {}, "ff", [&](const Event* event) -> Row {
    return {NameOf(model.topics[event->topic]), Printable(model.TextOf(*event))};
  });
  AddSection(page, "Files, for --extract", summary.files, {}, "rfll",
             [&](const analysis::FileSummary& file) -> Row {
               const Topic& topic = model.topics[file.id];
               return {FormatBytes(static_cast<double>(file.bytes)), NameOf(topic), owner(topic),
                       file.is_complete ? "" : "incomplete"};
             });
}

void AddEventList(Page& page, const analysis::Scope& scope) {
  const Model& model = scope.model();
  Rows rows;
  for (const Event* event : analysis::ListEvents(scope)) {
    const Topic& topic = model.topics[event->topic];
    rows.push_back({fmt::format("{:.6f} s", static_cast<double>(event->time_ns) / 1e9),
                    model.threads[event->thread].tid() != 0
                        ? fmt::format("tid {}", model.threads[event->thread].tid())
                        : "",
                    fmt::format("cpu {}", event->cpu), NameOf(topic), ValueOf(topic, *event),
                    Printable(model.TextOf(*event))});
  }
  page.AddTable("Events", rows, "rllfrf");
}

}  // namespace dowse::cli
