// Turns a selection as it was typed into an answer.
#pragma once

#include <string>

#include "analysis/answer.h"
#include "analysis/suppressions.h"
#include "cli/commands.h"

namespace dowse::cli {

// Reads the capture into `model`, and answers the selection from it.
Result<analysis::Answer> OpenAndAsk(const std::string& file, const SelectionArguments& arguments,
                                    capture::Detail least_detail, capture::Model& model);

Result<analysis::Answer> AskAsTyped(const capture::Model& model,
                                    const SelectionArguments& arguments);

Result<analysis::Suppressions> ReadSuppressions(const std::vector<std::string>& paths);

}  // namespace dowse::cli
