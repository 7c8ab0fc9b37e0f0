// Reads the global variables of loaded objects, in which a program may have stored any pointer.
//
// The kernel does the reading, so no page's protection can cause a fault. Only pages that have been
// written are read, so none is brought into memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "agent/linking/loaded_object.h"
#include "agent/system.h"

namespace dowse::agent {

class VariableReader {
 public:
  VariableReader();
  VariableReader(const VariableReader&) = delete;
  VariableReader& operator=(const VariableReader&) = delete;
  ~VariableReader();

  // Calls `visit` with the address and a copy of some words. Without /proc it finds none.
  template <typename Visit>
  void ForEachRun(const LoadedObject& object, Visit visit) {
    for (const Elf64_Phdr& segment : object.segments()) {
      for (Extent rest : VariablesIn(object, segment)) {
        for (Run run; !(run = ReadNext(rest)).words.empty();) visit(run.start, run.words);
      }
    }
  }

 private:
  struct Extent {
    uintptr_t start = 0;
    uintptr_t end = 0;
  };
  struct Run {
    uintptr_t start = 0;
    std::span<const uintptr_t> words;
  };
  struct Buffers;

  static std::array<Extent, 2> VariablesIn(const LoadedObject& object, const Elf64_Phdr& segment);
  bool WasWritten(uintptr_t address);
  Run ReadNext(Extent& rest);

  ScopedDescriptor memory_;
  ScopedDescriptor page_map_;
  Buffers* buffers_;
  Extent known_pages_;  // By number: those whose states are in the buffer.
};

}  // namespace dowse::agent
