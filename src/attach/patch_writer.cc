#include "attach/patch_writer.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "arch/signal_frame.h"
#include "inspect/freeze.h"
#include "process/facts.h"
#include "process/mappings.h"
#include "process/pidfd.h"
#include "ptrace/blocked_call.h"
#include "ptrace/helper.h"
#include "wire/patches.h"

namespace dowse::attach {
namespace {

using namespace std::chrono_literals;
using wire::PendingPatches;

constexpr auto kLongestWaitForTransfers = 1s;

// Runs in a helper. If that is killed, whatever it has done so far is harmless: a copy of an
// instruction works as well as the original, and a trampoline only passes calls on until its target
// is stored.
class PatchWriter {
 public:
  PatchWriter(const Target& target, uint64_t pending, uint64_t secret)
      : target_(target), pending_(pending), secret_(secret) {}

  Status Run(ptrace::Parent& parent) {
    if (!process::BelongsTo(target_.pid, target_.requester)) return Gone();
    const ptrace::Deadline deadline = ptrace::Now() + kLongestWaitForTransfers;
    Result<bool> is_done = false;
    while (is_done.ok() && !*is_done && ptrace::Now() < deadline && parent.IsRunning()) {
      if (CanAllBeStopped()) is_done = StopAndWrite();
      if (!is_done.value_or(true)) std::this_thread::sleep_for(1ms);
    }
    if (const Head head = ReadHead(); head.gate != 0) Write(head.gate, 0, sizeof(uint64_t));
    DOWSE_TRY(is_done.status());
    return *is_done ? Status() : Error("a thread is always in a call that a stop would cut short");
  }

 private:
  using Head = PendingPatches::Head;

  // Empty if the agent has been detached since.
  Head ReadHead() const {
    const Head head = memory_.Read<Head>(pending_).value_or(Head{});
    return head.secret == secret_ ? head : Head{};
  }

  template <typename Row, size_t Size>
  std::vector<Row> ReadRows(std::array<Row, Size> PendingPatches::* /*table*/, size_t offset,
                            size_t count) const {
    const std::string bytes =
        memory_.ReadUpTo(pending_ + offset, std::min(count, Size) * sizeof(Row));
    std::vector<Row> rows(bytes.size() / sizeof(Row));
    bytes.copy(reinterpret_cast<char*>(rows.data()), rows.size() * sizeof(Row));
    return rows;
  }

  bool Write(uint64_t address, uint64_t value, size_t bytes) const {
    return memory_.Write(address,
                         {reinterpret_cast<const char*>(&value), std::min(bytes, sizeof value)});
  }

  // The others would have to wait for one that is in an uninterruptible wait.
  bool CanAllBeStopped() const {
    return std::ranges::none_of(process::ThreadsOf(target_.pid), [this](pid_t tid) {
      return ptrace::WouldBeCutShort(process::SyscallStateOf(target_.pid, tid))
                 ? process::StatusFile(tid).state() != 'T'
                 : process::StatusFile(tid).state() == 'D';
    });
  }

  // False if some thread has begun a transfer meanwhile.
  Result<bool> StopAndWrite() {
    regions_ = process::RegionsOf(process::LiveThreadOf(target_.pid));
    std::list<ptrace::Tracee> tracees;
    Result<bool> are_stopped =
        inspect::StopThreads(target_.pid, inspect::Transfers::kSpare, tracees,
                             [](const inspect::FrozenThread& thread) { return !thread.spared; });
    if (!are_stopped.value_or(false)) return are_stopped;
    if (process::HasExited(target_.pidfd.get())) return Gone();

    const Head head = ReadHead();
    const auto stores =
        ReadRows(&PendingPatches::stores, offsetof(PendingPatches, stores), head.store_count);
    for (const PendingPatches::Store& store : stores) {
      const std::string code = store.is_checked ? memory_.ReadUpTo(store.address, store.bytes) : "";
      if (store.is_checked && (code.size() != arch::kJumpBytes ||
                               std::memcmp(code.data(), &store.before, code.size()) != 0))
        return Error("its code has changed");
    }
    for (const auto [from, to] :
         ReadRows(&PendingPatches::moves, offsetof(PendingPatches, moves), head.move_count))
      moves_[from] = to;
    for (ptrace::Tracee& tracee : tracees) {
      if (!MoveOutOfTheWay(tracee)) return SystemError("cannot move a thread");
    }
    for (const PendingPatches::Store& store : stores) {
      if (!Write(store.address, store.value, store.bytes)) return SystemError("cannot write to it");
    }
    if (head.gate != 0) Write(head.gate, 0, sizeof(uint64_t));
    return true;
  }

  bool MoveOutOfTheWay(ptrace::Tracee& tracee) const {
    const unwind::Registers registers = tracee.registers();
    const auto move = moves_.find(registers.values[arch::kPc]);
    return (move == moves_.end() || tracee.MoveTo(move->second)) &&
           MoveSignalFrames(registers.values[arch::kSp]);
  }

  // A handler returns to where its signal found the thread, which may be on another stack.
  bool MoveSignalFrames(uint64_t first_sp) const {
    constexpr uint64_t kMostBytesOfHandler = 256 << 10;
    constexpr size_t kMostStacks = 16;
    std::vector<uint64_t> stack_pointers{first_sp};
    bool is_moved = true;
    for (size_t i = 0; i < std::min(stack_pointers.size(), kMostStacks); ++i) {
      const uint64_t sp = stack_pointers[i] & ~uint64_t{7};
      const auto region = std::ranges::upper_bound(regions_, sp, {}, &process::Region::end);
      const bool is_known = region != regions_.end() && region->start <= sp;
      const std::string stack = memory_.ReadUpTo(
          sp, std::min(is_known ? region->end - sp : UINT64_MAX, kMostBytesOfHandler));
      arch::ForEachSignalFrame(stack, [&](size_t pc_offset, arch::FrameRegisters interrupted) {
        if (const auto move = moves_.find(interrupted.pc); move != moves_.end())
          is_moved &= Write(sp + pc_offset, move->second, sizeof move->second);
        if (interrupted.sp - sp >= stack.size()) stack_pointers.push_back(interrupted.sp);
      });
    }
    return is_moved;
  }

  const Target& target_;
  const uint64_t pending_;
  const uint64_t secret_;
  const process::Memory memory_{process::LiveThreadOf(target_.pid), O_RDWR};
  std::vector<process::Region> regions_;
  absl::flat_hash_map<uint64_t, uint64_t> moves_;
};

}  // namespace

Status WritePatches(const Target& target, uint64_t pending, uint64_t secret) {
  const auto write = [&] {
    ptrace::Helper helper([&](ptrace::Parent& parent) {
      parent.Send({PatchWriter(target, pending, secret).Run(parent)});
    });
    return helper.Receive().status;
  };
  const Status status = write();
  return status == ptrace::HelperHung() ? write() : status;
}

}  // namespace dowse::attach
