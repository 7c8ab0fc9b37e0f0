// Sizes and times as typed, the agent's settings, suppressions, pools, and text on its way to a
// terminal.
#include "base/text.h"

#include <cstdlib>
#include <string>
#include <tuple>

#include "analysis/stacks/suppressions.h"
#include "base/units.h"
#include "patching/pool.h"
#include "wire/session.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(data, data + size);
  std::ignore = dowse::ParseSize(text);
  std::ignore = dowse::ParseDuration(text);
  std::ignore = dowse::patching::ParsePool(text);
  dowse::capture::Model model;
  model.strings.Add(text.substr(size / 2));
  if (dowse::analysis::Suppressions known; known.Add("", text).ok()) known.Matches(model);
  dowse::wire::Config config;
  dowse::wire::ReadConfig(text, config);
  const std::string printable = dowse::Printable(dowse::ShellWord(text));
  if (printable.find('\x1b') != std::string::npos ||
      dowse::DisplayWidth(dowse::Shortened(printable, 8)) > 8)
    abort();
  return 0;
}
