// Which processes a recording wants.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace dowse::recording {

struct Rule {
  std::vector<pid_t> pids;
  std::vector<std::string> names;        // These may hold wildcards.
  std::vector<std::string> executables;  // Absolute paths, or else file names.
  bool all = false;
  bool takes_running = true;
  bool takes_later = false;
  uint64_t least_anonymous_bytes = 0;  // Of a process that is running already.

  bool has_patterns() const { return all || !names.empty() || !executables.empty(); }
  bool empty() const { return pids.empty() && !has_patterns(); }
  bool watches() const { return takes_later && has_patterns(); }

  // By the patterns alone. They never match a kernel thread or dowse itself.
  bool Matches(pid_t pid) const;

  // As options.
  std::string Describe() const;
};

}  // namespace dowse::recording
