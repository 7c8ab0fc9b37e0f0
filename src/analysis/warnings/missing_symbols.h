#pragma once

#include <string>

#include "capture/model.h"

namespace dowse::analysis {

// Names the binary, and says where its symbols are to be had.
std::string HowToGetSymbols(const capture::proto::Module& module);

}  // namespace dowse::analysis
