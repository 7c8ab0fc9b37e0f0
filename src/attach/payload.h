// The agent's file, ready to be put into another process.
#pragma once

#include <cstdint>
#include <string>

#include "base/status.h"

namespace dowse::attach {

struct Payload {
  std::string bytes;
  uint64_t entry_offset = 0;
};

Result<Payload> ReadPayload();

}  // namespace dowse::attach
