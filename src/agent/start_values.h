// What the kernel passed to the program. The first malloc can come before libc sets `environ`.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

extern "C" void* __libc_stack_end;  // NOLINT(bugprone-reserved-identifier): the loader's name

namespace dowse::agent {

inline uintptr_t MainStackTop() { return reinterpret_cast<uintptr_t>(__libc_stack_end); }

inline char* const* InitialArguments() { return static_cast<char* const*>(__libc_stack_end) + 1; }

inline char* const* InitialEnvironment() {
  return InitialArguments() + *static_cast<const int*>(__libc_stack_end) + 1;
}

inline bool Sets(const char* entry, std::string_view name_and_equals) {
  return std::strncmp(entry, name_and_equals.data(), name_and_equals.size()) == 0;
}

// Null if the variable is not set. Like the loader, this takes the last of several settings.
inline const char* FindVariable(char* const* environment, std::string_view name_and_equals) {
  const char* value = nullptr;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (Sets(*environment, name_and_equals)) value = *environment + name_and_equals.size();
  }
  return value;
}

}  // namespace dowse::agent
