// The collector's side of all that it shares with one agent: the rings and the header.
//
// The program can overwrite any of it. Once something makes no sense the channel is corrupt: the
// agent is told to stop, and nothing more is read.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>

#include "capture/capture.pb.h"
#include "collector/common/clock.h"
#include "collector/rings/ring_set.h"
#include "collector/rings/shared_view.h"

namespace dowse::collector {

// What the agent says of itself, as last read from memory that still looked sound.
struct AgentStatus {
  uint64_t dropped_records = 0;
  uint64_t unreached_children = 0;
  uint64_t widest_interval = 0;
  uint64_t sampled_since_ns = 0;
  wire::GaveUp gave_up = wire::GaveUp::kNo;
  uint32_t timer_error = 0;
  bool was_sandboxed = false;
  bool bypasses_hooks = false;
  uint32_t unhooked_slots = 0;
  bool outran_collector = false;
};

class AgentChannel {
 public:
  using Visit = absl::FunctionRef<void(uint32_t ring, const Batch& batch,
                                       std::span<wire::RecordHeader*> early_records)>;

  AgentChannel(std::unique_ptr<SharedView> view, const Clock& clock, Drainer& drainer);
  AgentChannel(const AgentChannel&) = delete;
  AgentChannel& operator=(const AgentChannel&) = delete;
  ~AgentChannel() { header().closed = 1; }

  // Copies the records up to `horizon` into `arena`, and visits each ring that has news. Returns
  // false if later records remain. Among many processes, no ring keeps the pages that were read.
  bool Take(uint64_t horizon, std::pmr::memory_resource& arena, size_t process_count, Visit visit);

  // Call this in each round. It also shows the agent that the collector is alive.
  void ReadStatus();

  void MarkCorrupt();
  void Mute(uint32_t ring, bool is_muted) { rings_.Mute(ring, is_muted); }

  // The agent is to sample no more finely than this, from now on.
  void RaiseInterval(uint64_t least_bytes, uint64_t now_ns);

  // An agent that has been asked to will wait at its exit, until it is released.
  void AskToPauseAtExit() const { header().wants_exit_pause = 1; }
  bool is_paused_at_exit() const { return header().exiting_thread != 0; }
  void ReleaseExit() const;

  wire::HolderSearch holder_search() const { return header().holder_search; }
  void SetHolderSearch(wire::HolderSearch state) const;

  // Sets the fields that come from the status.
  void Describe(capture::proto::Process& facts) const;

  wire::SharedMemory& memory() const { return view_->memory(); }
  wire::Header& header() const { return memory().header; }
  uint64_t inode() const { return view_->inode(); }
  uint32_t ring_count() const { return rings_.count(); }
  const AgentStatus& status() const { return status_; }
  uint64_t heard_ns() const { return heard_ns_; }  // When its rings last had news.
  bool is_corrupt() const { return is_corrupt_; }

 private:
  void WakeExit() const;

  std::unique_ptr<SharedView> view_;
  const Clock& clock_;
  RingSet rings_;
  AgentStatus status_;
  uint64_t heard_ns_ = clock_.Now();
  bool is_corrupt_ = false;
};

}  // namespace dowse::collector
