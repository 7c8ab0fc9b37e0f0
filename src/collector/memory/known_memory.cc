// The part of a Pipeline that looks at the process's memory from outside.
#include <linux/futex.h>

#include <algorithm>

#include "arch/system_call.h"
#include "collector/processes/pipeline.h"
#include "collector/memory/leak_scan.h"

namespace dowse::collector {

bool Pipeline::WatchMemory() {
  constexpr uint64_t kWorthAnExitPause = 8 << 20;
  if (end_time_ || is_corrupt_ || has_taken_leave_) return false;
  if (header().exiting_thread != 0) return true;
  const bool is_large = residents_.bytes() >= kWorthAnExitPause;
  if (residents_.Look()) ledger_.oom.Follow(pid_, oom_);
  if (!is_large && residents_.bytes() >= kWorthAnExitPause) header().wants_exit_pause = 1;
  return false;
}

void Pipeline::TakeLeave(const capture::proto::Process& facts, const std::function<void()>& catch_up) {
  if (end_time_ || is_corrupt_ || std::exchange(has_taken_leave_, true)) return;
  catch_up();
  if (end_time_) return;
  if (header().exiting_thread != 0) exit_ns_ = ledger_.aggregator.now_ns();
  residents_.Survey(/*is_last=*/true);
  if (ledger_.options.finds_leaks) {
    ScanForLeaks(
        ledger_, holdings(), modules_, header().exiting_thread != 0,
        [&]() -> Result<ScanConditions> {
          catch_up();
          if (is_corrupt_ || losses_.dropped_records != 0 || losses_.gave_up != wire::GaveUp::kNo)
            return Error("some of its records are missing, so freed blocks would look lost");
          return ScanConditions{
              .knows_every_block = losses_.widest_interval == 0 && ledger_.least_interval == 0 &&
                                   !losses_.bypasses_hooks && losses_.unhooked_slots == 0 &&
                                   !facts.was_running() && !facts.was_forked() &&
                                   facts.obstacle() == capture::proto::OBSTACLE_NONE,
              .is_reallocating = std::ranges::any_of(
                  streams_,
                  [](const Stream& stream) {
                    return stream.reallocated && stream.reallocated_time == stream.last_time;
                  }),
              .uses_glibc_malloc = header().has_other_allocator == 0,
              .exiting_thread = header().exiting_thread,
              .exit_function = header().exit_function};
        });
  }
  header().may_exit = 1;
  header().exit_waits = 0;
  arch::SystemCall(SYS_futex, &header().exit_waits, FUTEX_WAKE, INT32_MAX);
}

}  // namespace dowse::collector
