// Calls to other libraries that do not go through the loader's usual search.
#pragma once

#include <atomic>

#include "agent/loaded_object.h"

namespace dowse::agent {

// Each use has a `Find` of its own, and so its own memory of the result.
template <typename Find>
void* FindOnce(Find find) {
  static constinit std::atomic<void*> found = nullptr;
  if (found.load(std::memory_order_relaxed) == nullptr) found = find().address;
  return found.load(std::memory_order_relaxed);
}

}  // namespace dowse::agent

// The function that the hook of this name stands in front of.
#define DOWSE_NEXT(name)               \
  reinterpret_cast<decltype(&::name)>( \
      ::dowse::agent::FindOnce([] { return ::dowse::agent::FindNext(#name); }))

// libc's own function, whoever interposes it. A sanitizer's is not ready at the first malloc.
#define DOWSE_LIBC(name)                                        \
  reinterpret_cast<decltype(&::name)>(::dowse::agent::FindOnce( \
      [] { return ::dowse::agent::FindDefinition(#name, ::dowse::agent::LibcMap()); }))
