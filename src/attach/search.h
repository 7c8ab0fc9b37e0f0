// Stops one thread after another, each for a moment, until one can be given an order.
#pragma once

#include <deque>
#include <optional>
#include <set>

#include "attach/address_map.h"
#include "attach/bystanders.h"
#include "attach/helper.h"
#include "attach/injection.h"
#include "attach/safe_point.h"
#include "attach/target.h"

namespace dowse::attach {

Status NoSafeMoment();

class Search {
 public:
  Search(const Target& target, Injection injection, TableCache& tables, AddressMap map)
      : target_(target), injection_(std::move(injection)), tables_(tables), map_(std::move(map)) {}

  // Call it in a Helper. However slow the machine, each kind of thread gets a look.
  Result<wire::Reply> Run(Deadline deadline, Parent& parent);

 private:
  void ListThreads();
  Result<wire::Reply> LookAtNext();
  Result<wire::Reply> StopAndInject(Exposure expected);
  Status Look(Tracee& tracee, pid_t tid);
  Status CheckOtherThreads();

  const Target& target_;
  Injection injection_;
  TableCache& tables_;
  std::optional<AddressMap> map_;
  Bystanders bystanders_{target_.pid};
  std::deque<pid_t> turns_;
  std::set<pid_t> passed_over_;
  int rounds_ = 0;
  ThreadSnapshot snapshot_;
  Safety safety_ = Safety::kSafe;
  bool was_seized_ = false;
};

}  // namespace dowse::attach
