#include "collector/output/file_rebaser.h"

#include <algorithm>

namespace dowse::collector {

namespace proto = capture::proto;

void FileRebaser::Begin(uint64_t time_ns) {
  start_ns_ = time_ns;
  processes_.clear();
}

void FileRebaser::Translate(proto::Update& update) {
  RenumberProcesses(update);
  ShiftTimes(update);
}

void FileRebaser::RenumberProcesses(proto::Update& update) {
  const auto number_or_zero = [this](uint32_t id) {
    const auto found = processes_.find(id);
    return found != processes_.end() ? found->second : 0;
  };
  for (proto::Process& process : *update.mutable_processes()) {
    process.set_id(processes_.try_emplace(process.id(), processes_.size() + 1).first->second);
    process.set_parent(number_or_zero(process.parent()));
  }
  const auto renumber_process = [&](auto& rows) {
    for (auto& row : rows) row.set_process(number_or_zero(row.process()));
  };
  renumber_process(*update.mutable_threads());
  renumber_process(*update.mutable_peaks());
  renumber_process(*update.mutable_topics());
  renumber_process(*update.mutable_mappings());
  renumber_process(*update.mutable_residents());
  renumber_process(*update.mutable_surveys());
  renumber_process(*update.mutable_scans());
}

void FileRebaser::ShiftTimes(proto::Update& update) const {
  const auto shifted = [this](uint64_t time_ns) { return time_ns - std::min(time_ns, start_ns_); };
  const auto shift_rows = [&](auto& rows) {
    for (auto& row : rows) row.set_time_ns(shifted(row.time_ns()));
  };
  const auto shift_steps = [this](auto& steps) {
    if (!steps.empty()) steps[0] = static_cast<int64_t>(steps[0] - start_ns_);
  };
  update.set_time_ns(shifted(update.time_ns()));
  for (proto::Process& process : *update.mutable_processes()) {
    process.set_start_ns(shifted(process.start_ns()));
    process.set_exit_ns(shifted(process.exit_ns()));
    process.set_sampled_since_ns(shifted(process.sampled_since_ns()));
    if (process.end_ns() != 0) process.set_end_ns(std::max<uint64_t>(shifted(process.end_ns()), 1));
  }
  shift_rows(*update.mutable_threads());
  shift_rows(*update.mutable_ticks());
  shift_rows(*update.mutable_peaks());
  shift_rows(*update.mutable_mappings());
  shift_rows(*update.mutable_dumps());
  shift_rows(*update.mutable_residents());
  shift_rows(*update.mutable_surveys());
  shift_rows(*update.mutable_scans());
  shift_steps(*update.mutable_samples()->mutable_time_steps());
  shift_steps(*update.mutable_events()->mutable_time_steps());
}

}  // namespace dowse::collector
