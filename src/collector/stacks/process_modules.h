// The modules that one process's agent has announced, with the files behind them.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "base/files.h"
#include "capture/capture.pb.h"
#include "collector/output/module_table.h"
#include "collector/stacks/address_space.h"
#include "wire/records.h"

namespace dowse::collector {

class ProcessModules {
 public:
  // Where each module is loaded is written to `update`, unless that is null.
  ProcessModules(capture::ProcessId process, pid_t pid, UniqueFd executable, ModuleTable& table,
                 capture::proto::Update* update);

  int executable() const { return (behind_loader_.valid() ? behind_loader_ : executable_).get(); }
  FoundModule Find(const wire::ModuleRecord& record);

  // False if the record makes no sense.
  bool Load(const wire::ModuleRecord& record, uint64_t time_ns);
  void Unload(const wire::ModuleUnloadRecord& record) { loaded_.Unload(record.address); }

  // For a new file, which begins at `time_ns`.
  void CarryOver(Renumbering& renumbering, uint64_t time_ns);

  const AddressSpace& loaded() const { return loaded_; }

 private:
  void AddRow(const unwind::Mapping& mapping, uint64_t time_ns);

  capture::ProcessId process_;
  pid_t pid_;
  UniqueFd executable_;
  UniqueFd behind_loader_;  // Opened at once, since the process may end before its first record.
  ModuleTable& table_;
  capture::proto::Update* update_;
  AddressSpace loaded_;
};

}  // namespace dowse::collector
