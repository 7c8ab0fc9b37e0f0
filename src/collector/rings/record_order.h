// The order in which the records of all rings are counted.
#pragma once

#include <cstdint>

#include "wire/records.h"

namespace dowse::collector {

// On equal times a free goes first, since the other record may be the reuse of its address.
constexpr uint64_t OrderOf(uint64_t time, bool is_free) { return time * 2 + (is_free ? 0 : 1); }
constexpr uint64_t TimeOfOrder(uint64_t order) { return order / 2; }

inline uint64_t OrderOf(const wire::RecordHeader& record) {
  return OrderOf(record.time, record.kind() == wire::RecordKind::kFree ||
                                  record.kind() == wire::RecordKind::kFreeBeforeRealloc);
}

}  // namespace dowse::collector
