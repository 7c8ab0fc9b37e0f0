// What the daemon's clients send: a request, which may hold a Perfetto config.
#include <string>
#include <tuple>

#include "collector/common/option_encoding.h"
#include "daemon/protocol.h"
#include "recording/arguments.h"

namespace {

void Plan(const dowse::recording::Arguments& arguments) {
  static const dowse::collector::Clock clock(dowse::wire::ClockKind::kMonotonic);
  const auto made = dowse::recording::MakePlans(arguments, dowse::recording::Use::kDaemon);
  if (!made.ok()) return;
  for (const auto& plan : made->plans)
    std::ignore = dowse::collector::ConfigFor(plan.options, clock);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(data, data + size);
  if (const auto request = dowse::daemon::DecodeRequest(text); request.ok())
    Plan(request->arguments);
  Plan({.config_path = "fuzz", .config = text});
  Plan({.config_path = "fuzz",
        .config = "data_sources{config{heapprofd_config{all:true sampling_interval_bytes:1 " +
                  text + "\n}}}"});
  return 0;
}
