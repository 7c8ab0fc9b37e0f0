// The machine code of a library without unwind information.
#include "unwind/frame_analysis.h"

#include <cstdint>
#include <string>
#include <string_view>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view code(reinterpret_cast<const char*>(data), size);
  dowse::unwind::AnalyseFrame(0, size % 2 == 0, [&](uint64_t at) {
    return at < size ? std::string(code.substr(at, 16)) : "";
  });
  return 0;
}
