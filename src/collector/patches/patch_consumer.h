// Answers one agent's requests for patch plans, and tells what became of them.
#pragma once

#include <string>
#include <vector>

#include "collector/counting/consumer.h"
#include "collector/stacks/process_modules.h"
#include "patching/planner.h"
#include "wire/shared_memory.h"

namespace dowse::collector {

class PatchConsumer final : public Consumer {
 public:
  // It looks at the executable at once, since the agent asks only where it sees a sign.
  PatchConsumer(wire::SharedMemory& memory, ProcessModules& modules, patching::Planner& planner,
                bool ignores_heap);

  bool Take(const wire::ModuleRecord& request, const Origin& origin);
  void Describe(capture::proto::Process& facts) const override;

 private:
  std::unique_ptr<wire::PatchPlans> Plan(const std::shared_ptr<const elf::Binary>& file,
                                         bool is_executable, uint64_t bias);
  std::vector<wire::AllocatorFacts> AllFacts() const;

  wire::SharedMemory& memory_;
  ProcessModules& modules_;
  patching::Planner& planner_;
  std::vector<wire::AllocatorFacts> found_;  // The agent may not have had these in time.
};

}  // namespace dowse::collector
