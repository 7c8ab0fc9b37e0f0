// Forwards a hook that is not on a fast path.
#pragma once

#include <atomic>

#include "agent/loaded_object.h"

namespace dowse::agent {

// The function that `Hook`, whose symbol is `name`, stands in front of.
template <auto Hook>
decltype(Hook) Next(const char* name) {
  static constinit std::atomic<void*> found = nullptr;
  if (found.load(std::memory_order_relaxed) == nullptr) found = FindNext(name).address;
  return reinterpret_cast<decltype(Hook)>(found.load(std::memory_order_relaxed));
}

}  // namespace dowse::agent

#define DOWSE_NEXT(name) ::dowse::agent::Next<&::name>(#name)
