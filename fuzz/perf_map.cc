// The lines that JIT compilers write to /tmp/perf-PID.map, mixed with lookups.
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "collector/stacks/generated_code.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  dowse::collector::Ledger ledger(dowse::wire::ClockKind::kMonotonic, {.seed = 1});
  dowse::collector::GeneratedCode code(ledger, getpid());
  const std::string text(data, data + size);
  for (const std::string& line : std::vector<std::string>(absl::StrSplit(text, '\n'))) {
    code.NameFromLine(line);
    const uint64_t address = strtoull(line.c_str(), nullptr, 16) + line.size() % 4;
    const auto frame = code.FrameAt(address);
    if (code.FrameAt(address) != frame) abort();
  }
  return 0;
}
