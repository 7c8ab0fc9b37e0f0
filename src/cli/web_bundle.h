// Reads a capture for the page, with the same answers that `report` and `leaks` give.
#pragma once

#include <optional>
#include <string>

#include "cli/commands.h"
#include "viewer/bundle.h"

namespace dowse::cli {

// The metric, heap and times of the selection are only where the page starts.
Result<viewer::Bundle> ReadBundle(const std::string& file, const SelectionArguments& arguments,
                                  const viewer::Limits& limits);

// Empty without a file.
Result<std::string> ReadBaseline(const std::optional<std::string>& file,
                                 const SelectionArguments& arguments, const viewer::Limits& limits);

}  // namespace dowse::cli
