// dowse run
#include <fcntl.h>
#include <sys/prctl.h>

#include <cstdlib>
#include <filesystem>

#include "analysis/warnings/explanations.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/launch/agent_environment.h"
#include "cli/launch/capture_file.h"
#include "cli/launch/held_child.h"
#include "cli/launch/own_process.h"
#include "cli/launch/signal_witness.h"
#include "cli/launch/supervisor.h"
#include "cli/messages.h"
#include "cli/recording_steps.h"
#include "recording/recording.h"
#include "wire/executable.h"

namespace dowse::cli {
namespace {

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
  const auto plans = PlansFor(arguments.recording, recording::Use::kRun);
  DOWSE_TRY(plans.status());
  const recording::Plan& plan = plans->front();
  const bool follows_children = plan.options.follows_children;
  if (!plan.rule.empty())
    PrintWarning(
        "`dowse run` records its command, so process_cmdline, native_binary_name, pid and all are "
        "ignored");

  OccupyStandardDescriptors();
  const auto agent = FindAgent();
  DOWSE_TRY(agent.status());
  const SignalState inherited_signals = SignalState::TakeOver();
  SignalWitness witness;
  prctl(PR_SET_CHILD_SUBREAPER, follows_children ? 1 : 0);
  const auto created = recording::Recording::SetUp(plan);
  DOWSE_TRY(created.status());
  recording::Recording& recording = **created;
  collector::Collector& collector = recording.collector();

  auto sysprof_socket = arguments.sysprof ? collector.ServeSysprof() : UniqueFd();
  DOWSE_TRY(sysprof_socket.status());

  const wire::Obstacle obstacle = wire::InspectCommand(command[0].c_str(), secure_getenv("PATH"));
  auto child = HeldChild::Fork(command, [&] {
    wire::Config config = collector.config();
    config.launched_pid = getpid();
    if (!follows_children) config.only_pid = getpid();
    SetAgentEnvironment(config, wire::RejectsPreload(obstacle) ? "" : *agent);
    if (sysprof_socket->valid()) OfferSysprofSocket(sysprof_socket->get());
    inherited_signals.Restore();
  });
  *sysprof_socket = {};
  DOWSE_TRY(child.status());
  auto file = CaptureFile::Open(arguments.output, command[0], child->pid());
  DOWSE_TRY(file.status());
  RaiseOwnLimits();
  TuneMallocForOneRecording();
  collector.Expect(child->pid(), command, obstacle);
  if (const auto failure = child->Release()) {
    file->Discard();
    PrintError(failure->message);
    return failure->exit_status;
  }

  LetGoOfInheritedDescriptors();
  const auto open_file = [&] {
    file->Empty();
    return file->Duplicate();
  };
  if (const Status status = recording.Begin({open_file, WarnOfFailure, WarnOfSilence});
      !status.ok())
    WarnOfFailure(status);
  return Supervise(child->pid(), witness,
                   {.duration_ns = plan.duration_ns,
                    .waits_for_descendants = arguments.wait_children,
                    .on_reaped = [&](pid_t pid, int status) { collector.NoteReaped(pid, status); },
                    .finish =
                        [&](capture::proto::Ending ending) {
                          std::optional<ProgressMeter> meter;
                          // Otherwise the program still has the terminal.
                          if (!arguments.quiet && ending != capture::proto::ENDING_DETACHED)
                            meter.emplace();
                          ReportProgress("completing the capture");
                          collector.Finish(ending);
                          Conclude(*file, arguments.quiet);
                        }});
}

}  // namespace

int Run(const RunArguments& arguments) {
  const auto status = Record(arguments);
  if (!status.ok()) PrintError(status.status());
  return status.value_or(kExitRunFailed);
}

}  // namespace dowse::cli
