// dowse daemon
#include "daemon/daemon.h"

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
