#include "collector/stacks/process_modules.h"

#include <utility>

#include "process/loaded_image.h"
#include "process/threads.h"

namespace dowse::collector {

ProcessModules::ProcessModules(capture::ProcessId process, pid_t pid, UniqueFd executable,
                               ModuleTable& table, capture::proto::Update* update)
    : process_(process),
      pid_(pid),
      executable_(std::move(executable)),
      behind_loader_(process::OpenProgramBehindLoader(pid)),
      table_(table),
      update_(update) {}

FoundModule ProcessModules::Find(const wire::ModuleRecord& record) {
  FoundModule module = table_.Find(pid_, executable(), record);
  // Once the main thread has ended, /proc tells of the process only by another.
  if (module.binary == nullptr) {
    if (const auto tids = process::ThreadsOf(pid_); tids.size() > 1)
      module = table_.Find(tids[1], executable(), record);
  }
  return module;
}

bool ProcessModules::Load(const wire::ModuleRecord& record, uint64_t time_ns) {
  if (!loaded_.Load(record, Find(record))) return false;
  AddRow(*loaded_.At(record.start), time_ns);
  return true;
}

void ProcessModules::CarryOver(Renumbering& renumbering, uint64_t time_ns) {
  loaded_.CarryOver(renumbering);
  const auto mappings = loaded_.Snapshot();
  for (const unwind::Mapping& mapping : *mappings) AddRow(mapping, time_ns);
}

void ProcessModules::AddRow(const unwind::Mapping& mapping, uint64_t time_ns) {
  if (update_ == nullptr) return;
  capture::proto::Mapping& row = *update_->add_mappings();
  row.set_process(IndexOf(process_));
  row.set_module(mapping.module);
  row.set_time_ns(time_ns);
  row.set_start(mapping.start);
  row.set_end(mapping.end);
  row.set_bias(mapping.bias);
}

}  // namespace dowse::collector
