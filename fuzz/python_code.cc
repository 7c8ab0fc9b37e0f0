// A code object's name and line table. The first two bytes choose the version and the letters'
// size.
#include "collector/interpreter/python_code.h"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 2) return 0;
  const dowse::collector::RawCode::Part part{{data + 2, data + size}, data[1]};
  const dowse::collector::PythonCode code({1, 0, {part, {}, part}}, 9 + data[0] % 3);
  for (int32_t position = -2; position < 1024; position += 7) {
    const auto location = code.LocationAt(position);
    if (location.line == 0 || location.function.size() > 2 * size) abort();
  }
  return 0;
}
