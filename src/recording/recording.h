// A plan that is being carried out. Every command that records starts its collector here.
//
// Processes are brought to it by others: by the launcher of `dowse run`, or by an
// AttachedRecording.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "attach/target.h"
#include "collector/collector.h"
#include "recording/plan.h"

namespace dowse::recording {

class Recording {
 public:
  // `open_file` is called for the first file too.
  using Notices = collector::Collector::Notices;

  // Agents can connect from now on, but no thread is started, so the caller may still fork. With a
  // requester, only that user's processes and files are reached.
  static Result<std::unique_ptr<Recording>> SetUp(Plan plan, attach::Requester requester = {});

  Recording(Plan plan, std::unique_ptr<collector::Collector> collector)
      : plan_(std::move(plan)), collector_(std::move(collector)) {}

  // Opens the file, and starts counting.
  Status Begin(Notices notices);

  collector::Collector& collector() { return *collector_; }
  const Plan& plan() const { return plan_; }

 private:
  Status StartCollector(Notices notices);

  const Plan plan_;
  std::unique_ptr<collector::Collector> collector_;
};

}  // namespace dowse::recording
