#include "collector/stacks/blocked_stacks.h"

#include <unistd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "unwind/blocked_thread.h"

namespace dowse::collector {
namespace {

namespace proto = capture::proto;
using unwind::Ending;

constexpr size_t kFirstStackBytes = 2 << 10;
constexpr size_t kMostStackBytes = 8 << 20;

proto::Cut CutOfBlocked(Ending ending) {
  switch (ending) {
    case Ending::kRoot:
      return proto::CUT_NONE;
    case Ending::kNoInformation:
      return proto::CUT_NO_UNWIND_INFO;
    case Ending::kBinaryMissing:
      return proto::CUT_BINARY_MISSING;
    case Ending::kUnsupportedRule:
      return proto::CUT_REGISTER_UNKNOWN;
    default:
      return proto::CUT_LEFT_THE_STACK;
  }
}

}  // namespace

capture::StackId BlockedStacks::Read(pid_t tid, int memory, const process::SyscallState& where,
                                     const std::optional<process::Schedule>& schedule) {
  modules_.Refresh();
  std::vector<unwind::Frame> frames;
  std::vector<std::byte> bytes;
  for (size_t wanted = kFirstStackBytes;; wanted *= 16) {
    bytes.resize(wanted);
    const ssize_t got = pread(memory, bytes.data(), wanted, static_cast<off_t>(where.sp));
    if (got <= 0 || process::ScheduleOf(pid_, tid) != schedule) return {};
    const bool is_whole = std::cmp_less(got, wanted) || wanted == kMostStackBytes;
    Ending ending{};
    std::shared_ptr<const AddressSpace::Mappings> mappings;
    for (bool is_done = false; !is_done;) {
      frames.clear();
      mappings = modules_.Snapshot();
      ending = unwind::UnwindBlockedThread(where.pc, {where.sp, std::span(bytes).first(got)},
                                           is_whole, *mappings, frames);
      const auto stranger = std::ranges::find(frames, nullptr, &unwind::Frame::mapping);
      is_done = stranger == frames.end() || !modules_.Find(tid, stranger->address);
    }
    const bool may_go_on =
        ending == Ending::kLeftTheCopy || (ending != Ending::kRoot && wanted == kFirstStackBytes);
    if (!may_go_on || is_whole) return StackOf(frames, CutOfBlocked(ending));
  }
}

capture::StackId BlockedStacks::StackOf(std::span<const unwind::Frame> found, proto::Cut cut) {
  std::vector<capture::FrameId> frames;
  for (const unwind::Frame& frame : found) frames.push_back(builder_.FrameOf(frame));
  if (!leaf_only_ || frames.empty()) return builder_.StackOf(cut, frames);
  frames.resize(1);
  return builder_.StackOf(proto::CUT_NONE, frames);
}

}  // namespace dowse::collector
