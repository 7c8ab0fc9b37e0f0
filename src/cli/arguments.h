// Turns options as they were typed into what the libraries take.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "analysis/answer.h"
#include "cli/commands.h"
#include "collector/options.h"

namespace dowse::cli {

Result<std::optional<uint64_t>> ParseTimeOption(std::string_view option,
                                                const std::optional<std::string>& text);
Result<collector::Options> ParseRecordOptions(const RunArguments& arguments);

// Reads the capture into `model`, and answers the selection from it.
Result<analysis::Answer> OpenAndAsk(const std::string& file, const SelectionArguments& arguments,
                                    capture::Detail least_detail, capture::Model& model);

}  // namespace dowse::cli
