// LeakSanitizer's suppressions: lines of `leak:PATTERN`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "capture/model.h"

namespace dowse::analysis {

inline constexpr size_t kMostSuppressionBytes = 1 << 20;

class Suppressions {
 public:
  // `name` is for messages.
  Status Add(std::string_view name, std::string_view text);

  // By stack: whether a pattern matches the function, source file or library of any of its frames.
  // The patterns that a process carried count too, for the stacks of its own cells.
  std::vector<bool> Matches(const capture::Model& model) const;

 private:
  // '*' is any text, '^' the start and '$' the end. Otherwise it may match anywhere.
  struct Pattern {
    bool Matches(std::string_view text) const;

    std::vector<std::string> parts;
    bool is_at_start = false;
    bool is_at_end = false;
  };

  std::vector<bool> MatchPatterns(const capture::Model& model) const;

  std::vector<Pattern> patterns_;
};

}  // namespace dowse::analysis
