// dowse run
#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cstdlib>
#include <filesystem>

#include "analysis/answer.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/launch/agent_environment.h"
#include "cli/launch/capture_file.h"
#include "cli/launch/held_child.h"
#include "cli/launch/signal_witness.h"
#include "cli/launch/supervisor.h"
#include "cli/messages.h"
#include "cli/render/reports.h"
#include "collector/collector.h"
#include "wire/executable.h"

namespace dowse::cli {
namespace {

// If we were started without them, our own files would otherwise take these numbers.
void OccupyStandardDescriptors() {
  UniqueFd null;
  do {
    null.release();
    null = UniqueFd(open("/dev/null", O_RDWR | O_CLOEXEC));
  } while (null.valid() && null.get() <= STDERR_FILENO);
}

// When the program closes a pipe, the other end must see that; so we keep only standard error.
void LetGoOfInheritedDescriptors() {
  const UniqueFd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup2(null.get(), STDIN_FILENO);
  dup2(null.get(), STDOUT_FILENO);
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const int fd = std::stoi(entry.path().filename());
    if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0) close(fd);
  }
}

void RaiseOwnLimits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_AS}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
    // Each further arena would reserve 64 MiB.
    if (resource == RLIMIT_AS && limit.rlim_max != RLIM_INFINITY)
      mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): no threads yet
  }
}

void PrintSummary(const CaptureFile& file, bool is_quiet) {
  const UniqueFd written = file.OpenForReading();
  if (!written.valid()) return;
  const auto model = capture::ReadCapture(written.get(), file.path(), capture::Detail::kTotals);
  const auto answer =
      model.ok() ? analysis::Ask(*model, {analysis::DefaultMetric(*model)}) : model.status();
  if (!answer.ok()) return PrintError(answer.status());
  if (!is_quiet) {
    WriteAll(STDERR_FILENO,
             "\n" + TextReport(*answer, {.file = file.path(), .rows = 6}, Terminal(STDERR_FILENO)));
    return;
  }
  for (const analysis::Warning& warning : answer->warnings) {
    if (warning.kind == analysis::Warning::Kind::kFigures) PrintWarning(warning.text);
  }
}

void WarnOfFailure(const Status& failure) {
  PrintWarning(MessageOf(failure) + ". The recording has stopped and the program runs on");
}

void WarnOfSilence(capture::proto::Obstacle obstacle) {
  PrintWarning("the command is not being recorded: " + analysis::ExplanationOf(obstacle));
}

Result<int> Record(const RunArguments& arguments) {
  const std::vector<std::string>& command = arguments.command;
  if (command.empty())
    return Error("no command to run; write it like `dowse run -- ./program ARG...`");
  const auto options = ParseRecordOptions(arguments);
  DOWSE_TRY(options.status());
  const auto duration_ns = ParseTimeOption("--duration", arguments.duration);
  DOWSE_TRY(duration_ns.status());
  if (*duration_ns == uint64_t{0}) return Error("--duration must be more than zero");

  OccupyStandardDescriptors();
  const auto agent = FindAgent();
  DOWSE_TRY(agent.status());
  const SignalState inherited_signals = SignalState::TakeOver();
  SignalWitness witness;
  prctl(PR_SET_CHILD_SUBREAPER, arguments.no_children ? 0 : 1);
  const auto created = collector::Collector::Create(*options);
  DOWSE_TRY(created.status());
  collector::Collector& collector = **created;

  const wire::Obstacle obstacle = wire::InspectCommand(command[0].c_str(), secure_getenv("PATH"));
  auto child = HeldChild::Fork(command, [&] {
    wire::Config config = collector.config();
    if (arguments.no_children) config.only_pid = getpid();
    SetAgentEnvironment(config, wire::RejectsPreload(obstacle) ? "" : *agent);
    inherited_signals.Restore();
  });
  DOWSE_TRY(child.status());
  auto file = CaptureFile::Open(arguments.output, command[0], child->pid());
  DOWSE_TRY(file.status());
  RaiseOwnLimits();
  collector.Expect(child->pid(), command, obstacle);
  if (const auto failure = child->Release()) {
    file->Discard();
    PrintError(failure->message);
    return failure->exit_status;
  }

  LetGoOfInheritedDescriptors();
  file->Empty();
  collector.Start(file->fd(), {WarnOfFailure, WarnOfSilence});
  return Supervise(child->pid(), witness,
                   {.duration_ns = *duration_ns,
                    .waits_for_descendants = arguments.wait_children,
                    .on_reaped = [&](pid_t pid, int status) { collector.NoteReaped(pid, status); },
                    .finish =
                        [&](capture::proto::Ending ending) {
                          collector.Finish(ending);
                          file->Unlock();
                          PrintSummary(*file, arguments.quiet);
                        }});
}

}  // namespace

int Run(const RunArguments& arguments) {
  const auto status = Record(arguments);
  if (!status.ok()) PrintError(status.status());
  return status.value_or(kExitRunFailed);
}

}  // namespace dowse::cli
