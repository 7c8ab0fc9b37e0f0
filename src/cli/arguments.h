// Turns a selection as it was typed into a profile.
#pragma once

#include <string>

#include "analysis/profile/profile.h"
#include "analysis/stacks/suppressions.h"
#include "cli/commands.h"

namespace dowse::cli {

// Reads the capture into `model`, and measures the selection in it.
Result<analysis::Profile> ReadProfile(const std::string& file, const SelectionArguments& arguments,
                                      capture::Detail least_detail, capture::Model& model);

Result<analysis::Profile> ProfileAsTyped(const capture::Model& model,
                                         const SelectionArguments& arguments);

// As options for a shell, without the metric.
std::string OptionsFor(const SelectionArguments& arguments);

Result<analysis::Suppressions> ReadSuppressions(const std::vector<std::string>& paths);

}  // namespace dowse::cli
