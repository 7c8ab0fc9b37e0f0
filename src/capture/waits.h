// The marks that end the stack of a waiting thread, and what functions' names say about a wait.
#pragma once

#include <cstdint>
#include <string_view>

#include "capture/capture.pb.h"

namespace dowse::capture {

// A leaf that says what the frames above it wait for, or that they hold a lock.
constexpr bool IsWaitMark(uint64_t cut) {
  return cut == proto::CUT_QUEUED || (cut >= proto::CUT_WAIT_LOCK && cut <= proto::CUT_HOLDS_LOCK);
}

// "lock", "sleep" and so on. Empty for any other cut.
std::string_view WaitNameOf(uint64_t cut);

enum class Primitive : uint8_t {
  kNone,
  kPlumbing,  // It parks a thread, for whatever purpose.
  kLock,
  kCondition,  // Also a semaphore, a barrier or a channel.
  kJoin,
};

// What kind of primitive a function belongs to, going by its name. One that only uses a lock, such
// as `UpdateUnderLock`, belongs to none.
Primitive PrimitiveOf(std::string_view function);

// True of `item_lock` and `TakeLock` too.
bool MentionsLock(std::string_view function);

}  // namespace dowse::capture
