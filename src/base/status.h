// Expected failures are values, whose message is ready to show to the user.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/core.h>

#include <cerrno>
#include <exception>
#include <string>
#include <system_error>
#include <utility>

namespace dowse {

using Status = absl::Status;
template <typename T>
using Result = absl::StatusOr<T>;

template <typename... Arguments>
Status Error(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return absl::UnknownError(fmt::format(format, std::forward<Arguments>(arguments)...));
}

// The message, followed by what errno says.
template <typename... Arguments>
Status SystemError(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  const std::string cause = std::generic_category().message(errno);
  return Error("{}: {}", fmt::format(format, std::forward<Arguments>(arguments)...), cause);
}

// Says what the exception means for the user. Only a shortage is blamed on their limits.
Status ErrorFrom(const std::exception& failure);

// For the top of a thread, where an exception would end dowse.
template <typename Work>
Status Attempt(Work work) try {
  work();
  return absl::OkStatus();
} catch (const std::exception& failure) {
  return ErrorFrom(failure);
}

inline std::string MessageOf(const Status& status) { return std::string(status.message()); }

}  // namespace dowse

#define DOWSE_TRY(expression)                                                  \
  do {                                                                         \
    if (::dowse::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)
