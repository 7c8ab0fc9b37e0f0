// Fills one process's rule table, so that its agent can walk those frames by itself.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>

#include "capture/footprint.h"
#include "collector/common/wake_writer.h"
#include "unwind/frame_rule.h"
#include "wire/shared_memory.h"

namespace dowse::collector {

// `rule` is null where the binary is missing. `frame` is a number of FrameNumbers.
wire::WalkRule ReduceForAgent(const unwind::FrameRule* rule, uint32_t frame);

class RulePublisher {
 public:
  explicit RulePublisher(wire::SharedMemory& memory) : memory_(memory) {}

  // As wire::RuleLevel::Find.
  wire::WalkRule Find(uint64_t address, uint64_t stamp) const {
    const auto found = rules_.find(address);
    const bool holds = found != rules_.end() && (found->second.stamp == wire::kPermanentStamp ||
                                                 found->second.stamp == stamp);
    return holds ? found->second.rule : wire::WalkRule{};
  }

  void Publish(uint64_t address, uint64_t stamp, wire::WalkRule rule);

  // Tells the ring's thread that the rules that it asked for are there.
  void Answer(uint32_t ring, uint32_t ticket) {
    memory_.rings[ring].answered.store(ticket);
    WakeWriter(memory_.rings[ring]);
  }

  uint64_t held_bytes() const { return capture::FootprintOf(rules_); }

 private:
  struct Stamped {
    uint64_t stamp;
    wire::WalkRule rule;
  };
  bool Write(uint64_t address, const Stamped& stamped);
  void Grow();

  wire::SharedMemory& memory_;
  uint32_t level_ = 0;
  absl::flat_hash_map<uint64_t, Stamped> rules_;  // The table itself is not trusted.
};

}  // namespace dowse::collector
