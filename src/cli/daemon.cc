// dowse daemon
#include "daemon/daemon.h"

#include <re2/re2.h>

#include <array>
#include <climits>

#include "cli/commands.h"
#include "cli/launch/own_process.h"
#include "cli/messages.h"
#include "cli/recording_steps.h"

namespace dowse::cli {
namespace {

constexpr uint64_t kLargestSize = uint64_t{1} << 50U;
constexpr uint64_t kSmallestPart = 16 << 10;
constexpr uint64_t kUsualPart = 32 << 20;
constexpr uint64_t kShortestPart = 100'000'000;

Status ApplyFleet(const DaemonArguments& arguments, fleet::Settings& settings) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  settings.identity = {arguments.host.value_or(host.data()), arguments.service, arguments.labels};
  for (const std::string& label : arguments.labels) {
    if (!RE2::FullMatch(label, R"((?s)[A-Za-z]\w*=.*)"))
      return Error("--label {}: give KEY=VALUE, with a key of letters, digits and '_'", label);
  }
  if (arguments.listen) {
    const auto token = arguments.token_file ? ReadSecret(*arguments.token_file)
                                            : EnvironmentVariable("DOWSE_TOKEN");
    DOWSE_TRY(token.status());
    const auto address = fleet::Address::Parse(*arguments.listen, arguments.no_token);
    DOWSE_TRY(address.status());
    settings.listen = *address;
    settings.listen->token = *token;
  }
  if (!arguments.push) return {};
  const auto server =
      fleet::ClickHouse::At(*arguments.push, arguments.credentials, std::chrono::seconds(20));
  const auto unsent =
      recording::ParseSizeOption("--max-unsent", arguments.max_unsent, 1 << 10, kLargestSize);
  DOWSE_TRY(server.status());
  DOWSE_TRY(unsent.status());
  settings.push = *server;
  settings.most_unsent_bytes = *unsent;
  return {};
}

Result<daemon::Settings> SettingsFor(const DaemonArguments& arguments) {
  const auto part_ns = recording::ParseTimeOption("--rotate-after", arguments.rotate_after);
  const auto disk_bytes =
      recording::ParseSizeOption("--max-disk", arguments.max_disk, 4 * kSmallestPart, kLargestSize);
  DOWSE_TRY(part_ns.status());
  DOWSE_TRY(disk_bytes.status());
  if (**part_ns < kShortestPart) return Error("--rotate-after must be at least 100ms");
  const auto part_bytes = arguments.rotate_size
                              ? recording::ParseSizeOption("--rotate-size", *arguments.rotate_size,
                                                           kSmallestPart, *disk_bytes / 2)
                              : std::clamp(*disk_bytes / 16, kSmallestPart, kUsualPart);
  DOWSE_TRY(part_bytes.status());
  daemon::Settings settings{arguments.socket,   arguments.directory, **part_ns,
                            *part_bytes,        *disk_bytes,         {},
                            arguments.perfetto, PrintNote,           PrintWarning};
  DOWSE_TRY(recording::ParseGuardrails(arguments.recording.max_memory.value_or("1G"),
                                       arguments.recording.max_cpu, settings.guardrails));
  DOWSE_TRY(ApplyFleet(arguments, settings.fleet));
  return settings;
}

}  // namespace

Status Daemon(DaemonArguments arguments) {
  OccupyStandardDescriptors();
  RaiseOwnLimits();
  const auto settings = SettingsFor(arguments);
  DOWSE_TRY(settings.status());
  recording::Arguments& first = arguments.recording;
  first.max_memory = first.max_cpu = std::nullopt;
  if (first == recording::Arguments{}) return daemon::Serve(*settings, {});
  const auto plans = PlansFor(first, recording::Use::kDaemon);
  DOWSE_TRY(plans.status());
  return daemon::Serve(*settings, *plans);
}

}  // namespace dowse::cli
