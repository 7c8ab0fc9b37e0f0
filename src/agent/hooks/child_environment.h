// Carries the recording into a program's children, whatever environment it gives them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "wire/session.h"

namespace dowse::agent {

// Programs overwrite their first environment to set a title, so the agent keeps a copy.
void RememberSettings(wire::Config config, uint64_t own_key);

const char* AgentPath();

// Rewrites an environment in memory that the caller supplies, since this runs after vfork.
class ChildEnvironment {
 public:
  enum class Aim : uint8_t { kWithAgent, kWithoutAgent };

  ChildEnvironment(char* const* original, Aim aim);

  // Zero if the original will do.
  size_t bytes_needed() const { return bytes_needed_; }
  char* const* Build(void* memory) const;

 private:
  char* const* original_;
  Aim aim_;
  const char* preload_;
  bool lacks_config_;
  bool changes_preload_;
  size_t count_ = 0;
  size_t bytes_needed_ = 0;
};

// system and popen take no environment, so there the shell is told to restore the variables.
// Returns the length of the new command, with its NUL, or zero if none is needed.
size_t ShellCommandBytes(const char* command);
const char* BuildShellCommand(const char* command, char* memory);

}  // namespace dowse::agent
