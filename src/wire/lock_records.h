// The records of --locks. Each belongs to its ring's sample stack.
//
// Waits and releases are sampled by *points* in time, one `period` apart. A wait is recorded if it
// spans a point, and a release if it is the first since a point at which somebody waited. So the
// collector knows who held the lock at every point of every wait that it hears of. The period is
// next to nothing until the records become too many. Times are in the unit of RecordHeader::time.
#pragma once

#include <array>
#include <cstdint>

#include "wire/records.h"

namespace dowse::wire {

struct LockMoment {
  uint64_t lock;
  uint64_t time;
  uint64_t point;  // The last one until then.
  uint64_t period;
};

enum class LockKind : uint32_t {
  kMutex,
  kReadWrite,
  kInterpreter,
  kFutex,  // Only the stack can tell whether it is a lock.
  kLast = kFutex,
};

struct LockWaitRecord {
  RecordHeader header;
  LockMoment end;
  uint64_t start;
  LockKind kind;
  uint32_t gave_up;  // The holder has yet to release it.
};
static_assert(sizeof(LockWaitRecord) == 64);

// A call, with enough of its stack to unwind through a wrapper or two.
struct ShallowStack {
  uint64_t pc;
  uint64_t sp;
  uint64_t fp;
  uint64_t words_at;
  std::array<uint64_t, 8> words;
};

// The sample stack is that of the release. The function that held the lock may be missing from it,
// since an unlock is often a tail call.
struct LockReleaseRecord {
  RecordHeader header;
  LockMoment moment;
  ShallowStack acquired;  // All zeros if that was not seen.
  ShallowStack released;
};
static_assert(sizeof(LockReleaseRecord) == 240);

}  // namespace dowse::wire
