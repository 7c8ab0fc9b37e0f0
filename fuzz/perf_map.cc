// The lines that JIT compilers write to /tmp/perf-PID.map, mixed with lookups.
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "collector/output/file_tables.h"
#include "collector/stacks/generated_code.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  dowse::collector::FileTables tables(/*may_rotate=*/false);
  dowse::collector::GeneratedCode code(getpid(), time(nullptr), tables.modules, tables.tree,
                                       tables.names);
  const std::string text(data, data + size);
  for (const std::string& line : std::vector<std::string>(absl::StrSplit(text, '\n'))) {
    code.NameFromLine(line);
    const uint64_t address = strtoull(line.c_str(), nullptr, 16) + line.size() % 4;
    const auto frame = code.FrameAt(address);
    if (code.FrameAt(address) != frame) abort();
  }
  return 0;
}
