// Calling the kernel without libc.
//
//     SystemCall, Poll, kAuditArchitecture, kPollCall, kSelectCall, kEpollWaitCall
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(system_call.h)
