#include "formats/perfetto/live_profile.h"

#include <utility>

#include "analysis/profile/profile.h"
#include "formats/extras.h"
#include "formats/perfetto/event_writer.h"

namespace dowse::formats::perfetto {

LiveProfile::LiveProfile(UniqueFd capture, bool tells_peaks, PacketSink sink)
    : follower_(std::move(capture)), tells_peaks_(tells_peaks), sink_(std::move(sink)) {}

bool LiveProfile::Follow() {
  const size_t before = waiting_.size();
  while (follower_.ReadChunk()) {
    NoteNewRows();
    std::erase_if(running_, [this](const auto& entry) {
      const uint64_t end_ns = model().processes[entry.first].facts.end_ns();
      if (end_ns != 0) Dump(entry.first, end_ns, /*is_last=*/true);
      return end_ns != 0;
    });
    if (model().dumps.empty() || tells_peaks_) continue;
    for (const auto& [process, cells] : running_)
      Dump(process, model().dumps.back().time_ns(), /*is_last=*/false);
  }
  return waiting_.size() != before;
}

void LiveProfile::NoteNewRows() {
  for (; process_count_ < model().processes.size(); ++process_count_)
    running_[capture::ProcessId{process_count_}];
  while (flows_.size() < model().cells.size()) {
    const capture::CellId cell = flows_.Add({});
    if (const auto owner = running_.find(model().cells[cell].process); owner != running_.end())
      owner->second.push_back(cell);
  }
}

void LiveProfile::Dump(capture::ProcessId process, uint64_t time_ns, bool is_last) {
  const capture::proto::Process& facts = model().processes[process].facts;
  const bool was_rejected = facts.obstacle() == capture::proto::OBSTACLE_ALREADY_RECORDED;
  std::map<capture::HeapId, HeapDump> dumps;
  // An empty dump would say that a heap which we cannot see holds nothing.
  if (was_rejected
          ? is_last
          : facts.obstacle() == capture::proto::OBSTACLE_NONE && !model().start.ignores_malloc())
    dumps[capture::HeapId::kMalloc];
  for (const capture::CellId id : running_.at(process)) {
    const capture::Cell& cell = model().cells[id];
    if (!HoldsBlocks(cell.heap)) continue;
    const Flow step =
        tells_peaks_ ? Flow{Rounded(cell.at_process_peak.value)} : Advance(flows_[id], cell.total);
    HeapDump& dump = dumps[cell.heap];
    if (is_last || step != Flow{}) dump.steps.emplace_back(id, step);
  }
  for (auto& [heap, dump] : dumps)
    waiting_.push_back({process, heap, time_ns, is_last, std::move(dump.steps)});
}

void LiveProfile::WriteUpTo(uint64_t time_ns) {
  for (; !waiting_.empty() && waiting_[0].time_ns <= time_ns; waiting_.pop_front()) {
    const HeapDump& dump = waiting_[0];
    if (described_.insert(dump.process).second) {
      Packet packet;
      packet.set_timestamp(StampOf(model(), dump.time_ns));
      DescribeProcess(model(), dump.process, *packet.mutable_process_tree());
      sink_(kMainSequence, packet);
    }
    writer_.Write(dump);
  }
}

void LiveProfile::Finish(const std::vector<std::string>& remarks) {
  Follow();
  for (const auto& [process, cells] : running_)
    Dump(process, model().duration_ns, /*is_last=*/true);
  running_.clear();
  WriteUpTo(UINT64_MAX);
  WriteRemarks(remarks);
  catalog_.WriteSymbols(sink_);
}

void LiveProfile::WriteRemarks(const std::vector<std::string>& remarks) {
  std::vector<analysis::Warning> warnings;
  if (const auto profile = analysis::ProfileOf(model(), {});
      profile.ok() && model().processes.size() > 1)
    warnings = profile->warnings;
  for (const std::string& remark : remarks)
    warnings.push_back({analysis::Warning::Kind::kFigures, remark});
  WriteWarnings(warnings, 0, sink_);
}

}  // namespace dowse::formats::perfetto
