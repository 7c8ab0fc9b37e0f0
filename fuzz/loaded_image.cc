// A library's headers and symbol table, as another process may have left them in its memory.
#include "process/loaded_image.h"

#include <string>
#include <tuple>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const dowse::process::Memory memory(getpid());
  const std::string bytes = ELFMAG "\2" + std::string(data, data + size);
  if (const auto image =
          dowse::process::LoadedImage::At(memory, reinterpret_cast<uintptr_t>(bytes.data()))) {
    std::ignore = image->FindFunction(memory, "malloc");
    std::ignore = image->FindCode(memory, "\x0f\x05");
  }
  return 0;
}
