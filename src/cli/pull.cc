// dowse pull
#include "fleet/pull.h"

#include <chrono>
#include <csignal>

#include "base/files.h"
#include "base/output_file.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/messages.h"

namespace dowse::cli {

Status Pull(const PullArguments& arguments) {
  const auto since_ns = recording::ParseTimeOption("--since", arguments.since);
  const auto until_ns = recording::ParseTimeOption("--until", arguments.until);
  const auto server =
      fleet::ClickHouse::At(arguments.url, arguments.credentials, std::chrono::minutes(5));
  for (const Status& status : {since_ns.status(), until_ns.status(), server.status()})
    DOWSE_TRY(status);
  if (**since_ns <= **until_ns) return Error("--since must be longer ago than --until");
  if (arguments.output == "-" && isatty(STDOUT_FILENO) != 0)
    return Error("a capture is binary; give -o a file, or use a pipe");
  const uint64_t now_ns =
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  const auto ago = [=](uint64_t ns) { return (now_ns - std::min(ns, now_ns)) / 1'000'000; };
  std::ignore = signal(SIGPIPE, SIG_IGN);
  ReportProgress("listing the dumps");
  const auto pulled = fleet::Pull(*server, {arguments.service, ago(**since_ns), ago(**until_ns),
                                            arguments.hosts, arguments.labels});
  DOWSE_TRY(pulled.status());
  DOWSE_TRY(WriteOutput(arguments.output, [&](int fd) { return WriteAll(fd, pulled->capture); }));
  for (const std::string& warning : pulled->about.warnings()) PrintWarning(warning);
  for (const std::string& note : pulled->about.notes()) PrintNote(note);
  if (arguments.output != "-") PrintNote("Next: dowse report " + ShellWord(arguments.output));
  return {};
}

}  // namespace dowse::cli
