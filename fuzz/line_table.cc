// A unit of .debug_line. A row that is found must start at or before its address, in live code.
#include "symbols/line_table.h"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr uint64_t kFirstLive = 16;
  const dowse::symbols::LineTable table({reinterpret_cast<const char*>(data), size},
                                        [](uint64_t address) { return address >= kFirstLive; });
  for (uint64_t address = 0; address < 1024; address += 7) {
    const auto row = table.Find(address);
    if (row && (row->address > address || row->address < kFirstLive)) abort();
  }
  return 0;
}
