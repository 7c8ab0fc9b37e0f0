// Calling the kernel without libc.
//
//     EnterKernel, kAuditArchitecture, kOpenCall, kPollCall, kSelectCall, kEpollWaitCall
#pragma once

#include <type_traits>

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(system_call.h)

namespace dowse::arch {

// Returns -errno on failure. Unlike libc's wrappers, it leaves errno alone, is no cancellation
// point and cannot be interposed.
template <typename... Arguments>
inline long SystemCall(long number, Arguments... arguments) {
  [[maybe_unused]] const auto to_word = []<typename T>(T value) {
    if constexpr (std::is_null_pointer_v<T>) {
      return 0L;
    } else if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<long>(value);
    } else {
      return static_cast<long>(value);
    }
  };
  return EnterKernel(number, {to_word(arguments)...});
}

}  // namespace dowse::arch
