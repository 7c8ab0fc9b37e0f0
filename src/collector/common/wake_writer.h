#pragma once

#include <linux/futex.h>

#include "arch/system_call.h"
#include "wire/ring.h"

namespace dowse::collector {

// Call this once a ring has more room, or its thread has an answer.
inline void WakeWriter(wire::RingControl& ring) {
  if (ring.writer_waits.exchange(0) != 0)
    arch::SystemCall(SYS_futex, &ring.writer_waits, FUTEX_WAKE, 1);
}

}  // namespace dowse::collector
