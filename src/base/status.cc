#include "base/status.h"

#include <new>

namespace dowse {

Status ErrorFrom(const std::exception& failure) {
  if (dynamic_cast<const std::bad_alloc*>(&failure) != nullptr)
    return Error("dowse has run out of memory ({}); see ulimit -v", failure.what());
  // This is all that std::thread says, whether it lacks a stack or the right to another thread.
  const auto* system = dynamic_cast<const std::system_error*>(&failure);
  if (system != nullptr && system->code() == std::errc::resource_unavailable_try_again) {
    return Error("dowse has run out of memory or threads ({}); see ulimit -v and -u",
                 failure.what());
  }
  return Error("dowse failed unexpectedly: {}", failure.what());
}

}  // namespace dowse
