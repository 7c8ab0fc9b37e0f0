// Stops one thread after another, each for a moment, until one can be given a request.
#pragma once

#include <deque>
#include <optional>
#include <set>

#include "attach/address_map.h"
#include "attach/injection.h"
#include "attach/safe_point.h"
#include "attach/target.h"
#include "ptrace/helper.h"
#include "ptrace/sibling_threads.h"

namespace dowse::attach {

Status NoSafeMoment();

class ThreadSearch {
 public:
  ThreadSearch(const Target& target, Injection injection, TableCache& tables, AddressMap map)
      : target_(target), injection_(std::move(injection)), tables_(tables), map_(std::move(map)) {}

  // Call it in a helper process. However slow the machine, each kind of thread gets a look.
  Result<Answer> Run(ptrace::Deadline deadline, ptrace::Parent& parent);

 private:
  void ListThreads();
  Result<Answer> LookAtNext();
  Result<Answer> StopAndInject(ptrace::Exposure expected);
  Status Look(ptrace::Tracee& tracee, pid_t tid, ptrace::Exposure expected);
  void LookForCopiesInThread();
  Status CheckOtherThreads();

  const Target& target_;
  Injection injection_;
  TableCache& tables_;
  std::optional<AddressMap> map_;
  ptrace::SiblingThreads siblings_{target_.pid};
  std::deque<pid_t> turns_;
  std::set<pid_t> passed_over_;
  int rounds_ = 0;
  ThreadSnapshot snapshot_;
  Safety safety_ = Safety::kSafe;
  bool was_seized_ = false;
};

}  // namespace dowse::attach
