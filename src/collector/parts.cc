#include "collector/parts.h"

#include <algorithm>

namespace dowse::collector {
namespace {

namespace proto = capture::proto;

template <typename Numbers>
uint32_t Assign(Numbers& numbers, uint32_t id) {
  return numbers.try_emplace(id, numbers.size() + 1).first->second;
}

template <typename Numbers>
uint32_t NumberOrZero(const Numbers& numbers, uint32_t id) {
  const auto found = numbers.find(id);
  return found != numbers.end() ? found->second : 0;
}

}  // namespace

void Parts::Translate(proto::Update& update) {
  repeated_.mutable_modules()->MergeFrom(update.modules());
  repeated_.mutable_frame_modules()->MergeFrom(update.frame_modules());
  repeated_.mutable_frame_addresses()->MergeFrom(update.frame_addresses());
  repeated_.mutable_frame_offsets()->MergeFrom(update.frame_offsets());
  repeated_.mutable_stack_steps()->MergeFrom(update.stack_steps());
  repeated_.mutable_stack_frames()->MergeFrom(update.stack_frames());
  repeated_.mutable_heaps()->MergeFrom(update.heaps());
  repeated_.mutable_label_sets()->MergeFrom(update.label_sets());
  repeated_.mutable_topics()->MergeFrom(update.topics());
  repeated_.mutable_mappings()->MergeFrom(update.mappings());
  Renumber(update);
  ShiftTimes(update);
}

proto::Update Parts::Begin(uint64_t time_ns, const proto::Update& snapshot) {
  start_ns_ = time_ns;
  processes_.clear();
  threads_.clear();
  for (const proto::Process& process : snapshot.processes()) Assign(processes_, process.id());
  auto& mappings = *repeated_.mutable_mappings();
  const auto has_gone = [this](const proto::Mapping& row) {
    return !processes_.contains(row.process());
  };
  mappings.erase(std::remove_if(mappings.begin(), mappings.end(), has_gone), mappings.end());

  proto::Update first = repeated_;
  first.MergeFrom(snapshot);
  Renumber(first);
  ShiftTimes(first);
  return first;
}

void Parts::Renumber(proto::Update& update) {
  for (proto::Process& process : *update.mutable_processes()) {
    process.set_id(Assign(processes_, process.id()));
    process.set_parent(NumberOrZero(processes_, process.parent()));
  }
  const auto renumber_process = [this](auto& rows) {
    for (auto& row : rows) row.set_process(NumberOrZero(processes_, row.process()));
  };
  renumber_process(*update.mutable_threads());
  renumber_process(*update.mutable_peaks());
  renumber_process(*update.mutable_topics());
  renumber_process(*update.mutable_mappings());
  renumber_process(*update.mutable_residents());
  renumber_process(*update.mutable_surveys());
  renumber_process(*update.mutable_scans());
  for (proto::Thread& thread : *update.mutable_threads())
    thread.set_id(Assign(threads_, thread.id()));
  for (uint32_t& thread : *update.mutable_cell_threads()) thread = NumberOrZero(threads_, thread);
  for (uint32_t& thread : *update.mutable_events()->mutable_threads())
    thread = NumberOrZero(threads_, thread);
}

void Parts::ShiftTimes(proto::Update& update) const {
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
