#include "capture/event_log_reader.h"

#include <algorithm>

namespace dowse::capture {
namespace {

constexpr size_t kMostLabels = 64;

size_t DepthOf(const Model& model, uint32_t set) {
  size_t depth = 0;
  for (; set != 0; set = model.label_sets[LabelSetId{set}].parent()) ++depth;
  return depth;
}

}  // namespace

bool AddEventLogNames(const proto::Update& update, Model& model) {
  for (const std::string& name : update.heaps()) model.heaps.Add(name);
  model.dumps.insert(model.dumps.end(), update.dumps().begin(), update.dumps().end());
  for (const proto::LabelSet& set : update.label_sets()) {
    if (!model.label_sets.Has(set.parent()) || DepthOf(model, set.parent()) == kMostLabels)
      return false;
    model.label_sets.Add(set);
  }
  for (const proto::Topic& topic : update.topics()) {
    if (!model.processes.Has(topic.process())) return false;
    model.topics.Add(topic);
  }
  for (const proto::Mapping& mapping : update.mappings()) {
    if (!model.processes.Has(mapping.process()) || !model.modules.Has(mapping.module()))
      return false;
    model.mappings.push_back(mapping);
  }
  return true;
}

bool AddLocks(const proto::Update& update, Model& model) {
  for (const proto::Lock& lock : update.locks()) {
    if (!model.processes.Has(lock.process()) || !model.cells.Has(lock.block_cell())) return false;
    model.locks.Add(lock);
  }
  for (const proto::Hang& hang : update.hangs()) {
    if (hang.cell() == 0 || !model.cells.Has(hang.cell()) || !model.cells.Has(hang.owner_cell()) ||
        !model.locks.Has(hang.lock()) || hang.since_ns() > hang.time_ns())
      return false;
    model.hangs.push_back(hang);
  }
  return true;
}

bool AddSamples(const proto::Samples& samples, Model& model) {
  if (!std::ranges::all_of(samples.locks(), [&](uint32_t lock) { return model.locks.Has(lock); }))
    return false;
  return ReadSamples(samples, model.cells.size(), [&](const TimeSample& sample) {
    if (sample.is_of_lock()) model.lock_times[{sample.cell, sample.kind}] += LockTime::Of(sample);
    model.cells[sample.cell].time += model.TimesOf(sample);
    if (sample.kind == proto::Samples::SUPPLIED) {
      ++model.supplied_samples;
      model.supplied_cpu_ns += sample.nanoseconds;
    }
    if (sample.kind == proto::Samples::CPU) {
      ++model.cpu_samples;
      model.sampled_cpu_ns += sample.nanoseconds;
    }
    model.history.Add(sample);
  });
}

bool AddEvents(const proto::Events& events, Model& model) {
  const int rows = events.topics_size();
  if (events.threads_size() != rows || events.cpus_size() != rows ||
      events.time_steps_size() != rows || events.values_size() != rows ||
      events.text_lengths_size() != rows) {
    return false;
  }
  uint64_t text_start = model.event_texts.size();
  model.event_texts += events.texts();
  uint64_t time_ns = 0;
  for (int row = 0; row < rows; ++row) {
    const uint32_t topic = events.topics(row);
    const uint32_t thread = events.threads(row);
    const uint32_t text_bytes = events.text_lengths(row);
    if (topic == 0 || !model.topics.Has(topic) || thread == 0 || !model.threads.Has(thread) ||
        text_start + text_bytes > model.event_texts.size())
      return false;
    time_ns += events.time_steps(row);
    model.events.push_back({static_cast<int64_t>(time_ns), events.values(row), text_start,
                            text_bytes, TopicId{topic}, ThreadId{thread}, events.cpus(row)});
    text_start += text_bytes;
  }
  return true;
}

bool AddInspections(const proto::Update& update, Model& model) {
  const auto are_cells = [&](const auto& column) {
    return std::ranges::all_of(column, [&](uint32_t cell) { return model.cells.Has(cell); });
  };
  const auto append = [&](const auto& rows, auto& kept, auto is_sound) {
    for (const auto& row : rows) {
      if (row.process() == 0 || !model.processes.Has(row.process()) || !is_sound(row)) return false;
      kept.push_back(row);
    }
    return true;
  };
  const auto is_sound_survey = [&](const proto::Survey& survey) {
    return survey.mapping_cells_size() == survey.mapping_bytes_size() &&
           are_cells(survey.mapping_cells());
  };
  const auto is_sound_scan = [&](const proto::Scan& scan) {
    const auto fits = [&](const auto& column) {
      return column.size() == scan.cells_size() &&
             std::ranges::all_of(column, [](double value) { return value >= 0 && value < 1e36; });
    };
    return are_cells(scan.cells()) && are_cells(scan.leaders()) && fits(scan.leaders()) &&
           fits(scan.bytes()) && fits(scan.variances()) && fits(scan.blocks());
  };
  model.footprints.insert(model.footprints.end(), update.footprints().begin(),
                          update.footprints().end());
  for (const proto::Holder& holder : update.holders()) {
    if (!model.cells.Has(holder.cell())) return false;
    model.holders[CellId{holder.cell()}] = holder.name();
  }
  return append(update.residents(), model.residents, [](const auto&) { return true; }) &&
         append(update.surveys(), model.surveys, is_sound_survey) &&
         append(update.scans(), model.scans, is_sound_scan);
}

}  // namespace dowse::capture
