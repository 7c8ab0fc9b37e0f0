// Calls to other libraries that do not go through the loader's usual search.
#pragma once

#include <atomic>
#include <cerrno>

#include "agent/linking/loaded_object.h"

namespace dowse::agent {

// Each use has a `Find` of its own, and so its own memory of the result.
template <typename Find>
void* FindOnce(Find find) {
  static constinit std::atomic<void*> found = nullptr;
  if (found.load(std::memory_order_relaxed) == nullptr) found = find().address;
  return found.load(std::memory_order_relaxed);
}

template <auto Failure, typename Result, typename... Arguments>
auto OrFailing(Result (*function)(Arguments...)) {
  return function != nullptr ? function : +[](Arguments... /*unused*/) -> Result {
    errno = ENOSYS;
    return Failure;
  };
}

}  // namespace dowse::agent

// The function that the hook of this name stands in front of.
#define DOWSE_NEXT(name)               \
  reinterpret_cast<decltype(&::name)>( \
      ::dowse::agent::FindOnce([] { return ::dowse::agent::FindNext(#name); }))

// For a function that an older glibc lacks, or has in a library that may not be loaded. A program
// that probes for it finds the hook all the same.
#define DOWSE_NEXT_OR(name, failure) ::dowse::agent::OrFailing<failure>(DOWSE_NEXT(name))

// libc's own function, whoever interposes it. A sanitizer's is not ready at the first malloc.
#define DOWSE_LIBC(name)                                        \
  reinterpret_cast<decltype(&::name)>(::dowse::agent::FindOnce( \
      [] { return ::dowse::agent::FindDefinition(#name, ::dowse::agent::LibcMap()); }))
