#include <absl/time/time.h>

#include <map>

#include "analysis/summaries/event_summary.h"
#include "formats/even_samples.h"
#include "formats/extras.h"
#include "formats/sysprof/export_heap.h"
#include "formats/sysprof/sysprof.h"

namespace dowse::formats::sysprof {
namespace {

using capture::Model;
using capture::ProcessId;
using capture::proto::Topic;
using layout::Field;

void WriteHeader(const Model& model, Output& output) {
  const absl::Time start = absl::FromUnixNanos(static_cast<int64_t>(model.start.unix_time_ns()));
  const layout::FileHeader header{
      .utc_time = Field<64>(absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", start, absl::UTCTimeZone())),
      .start_ns = static_cast<int64_t>(StampOf(model, 0)),
      .end_ns = static_cast<int64_t>(StampOf(model, std::max<uint64_t>(model.duration_ns, 1)))};
  output.bytes() += BytesOf(header);
}

void WriteRemarks(const analysis::Profile& profile, FrameWriter& writer) {
  constexpr size_t kWarningSeverity = 2;
  const FrameWriter::Origin origin{-1, StampOf(profile.model(), 0)};
  writer.WriteText(origin, layout::Metadata{Field<40>(kVersionKey)}, DOWSE_VERSION);
  for (const analysis::Warning& warning : profile.warnings) {
    if (warning.kind == analysis::Warning::Kind::kFigures) {
      writer.WriteText(
          origin, layout::Log{layout::kLogLevels[kWarningSeverity], {}, Field<32>(kWarningDomain)},
          warning.text);
    } else {
      writer.WriteText(origin, layout::Metadata{Field<40>(kNoteKey)}, warning.text);
    }
  }
}

// Versions differ on which of a pid's names they show, so it gets only the last.
void WriteProcesses(const analysis::Scope& scope, FrameWriter& writer) {
  const Model& model = scope.model();
  std::map<int32_t, const capture::proto::Process*> last;
  for (const ProcessId id : model.processes.ids()) {
    if (scope.Has(id)) last[model.processes[id].facts.pid()] = &model.processes[id].facts;
  }
  for (const auto& [pid, facts] : last) {
    writer.WriteText(layout::Type::kProcess, {pid, StampOf(model, facts->start_ns())}, {},
                     facts->command().empty() ? "?" : capture::CommandLineOf(facts->command()));
    if (facts->ending() == capture::proto::ENDING_EXIT ||
        facts->ending() == capture::proto::ENDING_SIGNAL)
      writer.Write(layout::Type::kExit, {pid, StampOf(model, facts->end_ns())});
  }
}

void WriteSamples(const analysis::Scope& scope, std::span<const EvenSample> samples,
                  ExportNames& names, FrameWriter& writer, extras::Sysprof& extras) {
  const Model& model = scope.model();
  const auto threads = ThreadNumbers(scope);
  for (const EvenSample& sample : samples) {
    const capture::Cell& cell = model.cells[sample.cell];
    const std::span stack = names.AddressesOf(cell.stack);
    writer.Write(
        {model.processes[cell.process].facts.pid(), StampOf(model, sample.time_ns), 0},
        layout::Sample{static_cast<uint16_t>(stack.size()), 0, model.threads[cell.thread].tid()},
        {reinterpret_cast<const char*>(stack.data()), stack.size_bytes()});
    extras.add_sample_ns(sample.nanoseconds);
    extras.add_sample_threads(threads[cell.thread]);
  }
}

bool IsCounter(const Topic& topic) {
  return topic.kind() == Topic::INTEGER_COUNTER || topic.kind() == Topic::DOUBLE_COUNTER;
}

// A counter's id is its topic's.
void DefineCounters(const analysis::Scope& scope, FrameWriter& writer) {
  const Model& model = scope.model();
  for (const capture::TopicId id : model.topics.ids()) {
    const Topic& topic = model.topics[id];
    if (!IsCounter(topic) || !scope.Has(ProcessId{topic.process()})) continue;
    const capture::proto::Process& facts = model.processes[ProcessId{topic.process()}].facts;
    const layout::Counter counter{Field<32>(Shown(topic.group())), Field<32>(Shown(topic.name())),
                                  Field<52>(Shown(topic.description())), IndexOf(id) & 0xffffffU,
                                  topic.kind() == Topic::DOUBLE_COUNTER};
    writer.Write({facts.pid(), StampOf(model, facts.start_ns())}, layout::CounterDefinitions{1},
                 BytesOf(counter));
  }
}

void WriteEvents(const analysis::Scope& scope, FrameWriter& writer) {
  const Model& model = scope.model();
  const auto origin_of = [&](const capture::Event& event) {
    return FrameWriter::Origin{
        model.processes[ProcessId{model.threads[event.thread].process()}].facts.pid(),
        StampOf(model, event.time_ns), static_cast<int16_t>(event.cpu)};
  };
  std::map<capture::TopicId, std::vector<const capture::Event*>> files;
  for (const capture::Event& event : model.events) {
    const Topic& topic = model.topics[event.topic];
    if (topic.kind() == Topic::FILE && scope.Has(event.thread))
      files[event.topic].push_back(&event);
    if (!scope.Has(event)) continue;
    const std::string_view text = model.TextOf(event);
    if (topic.kind() == Topic::MARK) {
      writer.WriteText(origin_of(event),
                       layout::Mark{event.value, Field<24>(Shown(topic.group())),
                                    Field<40>(Shown(topic.name()))},
                       text);
    } else if (topic.kind() == Topic::LOG) {
      writer.WriteText(
          origin_of(event),
          layout::Log{
              layout::kLogLevels[analysis::SeverityOf(event)], {}, Field<32>(Shown(topic.group()))},
          text);
    } else if (topic.kind() == Topic::METADATA) {
      writer.WriteText(origin_of(event), layout::Metadata{Field<40>(Shown(topic.name()))}, text);
    } else if (IsCounter(topic)) {
      writer.Write(origin_of(event), layout::CounterValues{1},
                   BytesOf(layout::CounterGroup{{IndexOf(event.topic)}, {event.value}}));
    }
  }
  // Chunks of one path may not mingle, and a file under one of these names would be misread.
  for (const auto& [id, parts] : files) {
    std::string path = model.topics[id].name();
    if (path.starts_with(kSymbolsFile) || path == kExtrasFile) path.insert(0, "./");
    for (const capture::Event* part : parts)
      writer.WriteFile(origin_of(*parts[0]), path, model.TextOf(*part), part->value == -1);
  }
}

}  // namespace

bool Export(const analysis::Profile& profile, int fd) {
  const analysis::Scope& scope = profile.scope;
  const Model& model = profile.model();
  const std::optional<analysis::Metric> metric = TimeMetricOf(scope);
  const auto samples =
      metric ? EvenSamplesOf(scope, analysis::Measure(scope, *metric)) : std::vector<EvenSample>();
  const HeapHistory history = HistoryForBlocks(scope);
  ExportNames names(model);
  for (const EvenSample& sample : samples) names.Use(sample.cell);
  for (const HeapDump& dump : history.dumps) {
    for (const auto& [cell, step] : dump.steps) names.Use(cell);
  }

  Output output(fd);
  FrameWriter writer(output);
  extras::Sysprof extras;
  *extras.mutable_recording() = DescribeRecording(profile, metric);
  WriteHeader(model, output);
  WriteRemarks(profile, writer);
  WriteProcesses(scope, writer);
  names.Write(writer, extras);
  WriteBlocks(scope, history, names, writer, extras);
  WriteSamples(scope, samples, names, writer, extras);
  DefineCounters(scope, writer);
  WriteEvents(scope, writer);
  writer.WriteFile({-1, StampOf(model, model.duration_ns)}, kExtrasFile,
                   extras.SerializeAsString());
  return output.Flush();
}

}  // namespace dowse::formats::sysprof
