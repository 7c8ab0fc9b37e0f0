// Counts one process's waits for locks twice: under the waiter's stack, and under the holders'.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "collector/common/clock.h"
#include "collector/locks/blame.h"
#include "collector/locks/hang_watch.h"
#include "collector/locks/holder_stacks.h"
#include "collector/locks/lock_table.h"
#include "collector/time/time_samples.h"
#include "wire/shared_memory.h"

namespace dowse::collector {

class LockConsumer final : public Consumer {
 public:
  struct Parts {
    const Clock& clock;
    TimeSamples samples;
    capture::EventLog& event_log;
    WaitKinds& wait_kinds;
    const wire::Header& header;
  };

  LockConsumer(const Parts& parts, LockTable locks, HolderStacks holders, HangWatch hangs)
      : parts_(parts),
        locks_(std::move(locks)),
        holders_(std::move(holders)),
        hangs_(std::move(hangs)) {}

  bool Take(const wire::LockWaitRecord& record, const Origin& origin);
  bool Take(const wire::LockReleaseRecord& record, const Origin& origin);
  void LookForHangs();

  void EndFile() override;
  void CarryOver(const NewIds& ids) override;
  void Describe(capture::proto::Process& facts) const override {
    facts.set_hangs_denied(hangs_.was_denied());
  }
  uint64_t held_bytes() const override { return blame_.held_bytes() + locks_.held_bytes(); }

 private:
  void Count(const wire::LockWaitRecord& record, Thread& thread, capture::StackId stack);
  void CountFromOutside(const LongWait& wait);
  void AddHang(const LongWait& wait);
  void Settle(uint64_t lock, capture::CellId holder);
  void GiveUpOnHolders();
  capture::CellId OwnerCellOf(const LongWait& wait, bool is_blamed);

  Parts parts_;
  LockTable locks_;
  HolderStacks holders_;
  HangWatch hangs_;
  Blame blame_;

  // By lock: blame that waits for the next release. Until then it is the unknown holder's.
  absl::flat_hash_map<uint64_t, std::vector<capture::TimeSample>> unsettled_;
  size_t unsettled_count_ = 0;
};

}  // namespace dowse::collector
