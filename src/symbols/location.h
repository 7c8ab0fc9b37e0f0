#pragma once

#include <cstdint>
#include <string>

namespace dowse::symbols {

// Whatever is not known is empty or zero.
struct Location {
  std::string function;
  std::string file;
  uint32_t line = 0;
};

}  // namespace dowse::symbols
