// What the kernel passed to the program. The first malloc can come before libc sets `environ`.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace dowse::agent {

// Where the count of arguments lies.
uintptr_t MainStackTop();

inline char* const* InitialArguments() {
  return reinterpret_cast<char* const*>(MainStackTop()) + 1;
}

char* const* InitialEnvironment();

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
