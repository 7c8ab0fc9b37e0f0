#include "agent/start_values.h"

#include <unistd.h>

#include "agent/linking/next_function.h"
#include "arch/load.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): glibc's loader has it
extern "C" [[gnu::weak]] void* __libc_stack_end;

namespace dowse::agent {

uintptr_t MainStackTop() {
  if (&__libc_stack_end != nullptr) return reinterpret_cast<uintptr_t>(__libc_stack_end);
  // musl sets `environ` first of all. The arguments lie before it.
  return reinterpret_cast<uintptr_t>(FindOnce([] {
    char** word = environ - 2;
    for (uintptr_t count = 0; reinterpret_cast<uintptr_t>(*word) != count; ++count) --word;
    return Definition{word};
  }));
}

char* const* InitialEnvironment() {
  return InitialArguments() + arch::Load<int>(MainStackTop()) + 1;
}

}  // namespace dowse::agent
