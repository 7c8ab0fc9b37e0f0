// The regular expressions that options take.
#pragma once

#include <re2/re2.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/status.h"

namespace dowse::analysis {

inline Result<std::unique_ptr<RE2>> CompilePattern(std::string_view option,
                                                   const std::string& text) {
  auto pattern = std::make_unique<RE2>(text, RE2::Quiet);
  if (!pattern->ok())
    return Error("{} '{}' is not a regular expression: {}", option, text, pattern->error());
  return pattern;
}

}  // namespace dowse::analysis
