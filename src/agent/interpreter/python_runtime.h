// The CPython in this process, found by what it exports.
#pragma once

#include <link.h>

#include <cstdint>

#include "python/layout.h"

namespace dowse::agent {

struct PythonRuntime {
  const link_map* module = nullptr;
  const python::Layout* layout = nullptr;  // Null if the version or build is unknown.
  uint16_t version = 0;
  bool is_permanent = false;
  uintptr_t runtime = 0;
  size_t runtime_bytes = 0;
  uintptr_t code_type = 0;
  uintptr_t finalizing = 0;  // Where it keeps the thread that is shutting it down.
  uintptr_t (*this_thread_state)() = nullptr;

  // A library can be unloaded, and all these addresses with it.
  bool IsLoaded() const;
  bool Owns(const void* address) const;
};

[[gnu::visibility("hidden")]] extern constinit PythonRuntime cpython;

// The loader unmaps a library a moment before it stops finding it. So one that can be unloaded is
// left alone from its shutdown on. Call the first only while it is certainly mapped.
void NoteWhetherShutDown();
bool IsShutDown();

// Has no module if that library is no CPython.
PythonRuntime PythonIn(const link_map& map);

}  // namespace dowse::agent
