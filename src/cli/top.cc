// dowse top
#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include <chrono>
#include <future>

#include "analysis/profile/profile.h"
#include "base/mailbox.h"
#include "base/progress.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/launch/own_process.h"
#include "cli/messages.h"
#include "cli/recording_steps.h"
#include "cli/top_screen.h"
#include "recording/attached_recording.h"

namespace dowse::cli {
namespace {

using namespace std::chrono_literals;

TopPicture PictureOf(const capture::Model& model, analysis::ActivityLog& log) {
  TopPicture picture{.has_heap = analysis::Holds(model, analysis::Metric::kLive),
                     .has_cpu = model.has_cpu_time(),
                     .activities = log.Summarise(model)};
  if (model.processes.size() == 1) return picture;
  const capture::proto::Process& first = model.processes[capture::ProcessId{1}].facts;
  picture.title = (first.pid() != 0 ? fmt::format("pid {}  ", first.pid()) : "") +
                  Printable(capture::TitleOf(first));
  const auto resident = static_cast<double>(picture.activities.resident_bytes);
  const bool is_over = model.integrity == capture::Integrity::kComplete;
  const auto profile = analysis::ProfileOf(
      model, {picture.has_heap ? analysis::Metric::kLive : analysis::Metric::kCpu});
  const double error = picture.has_heap ? profile->measurement.total.Error() : 0;
  picture.status = fmt::format(
      "{} {}{}  rates over {}{}", is_over ? "ended after" : "recording for",
      FormatDuration(model.duration_ns), resident > 0 ? "  RSS " + FormatBytes(resident) : "",
      FormatDuration(picture.activities.rate_ns),
      error > 0 ? "  sampled: all ± " + FormatBytes(error) : "");
  // That a growing capture is incomplete is the first warning, and no news.
  for (size_t i = profile->warnings.size(); i-- > (is_over ? 0 : 1);) {
    if (picture.warning.empty() || profile->warnings[i].kind == analysis::Warning::Kind::kFigures ||
        !model.start.targets().empty())
      picture.warning = Printable(profile->warnings[i].text);
  }
  return picture;
}

// What has been read from our own memory is given back.
Status Watch(const UniqueFd& file, bool is_own, const SignalQueue& signals) {
  capture::CaptureFollower follower(UniqueFd(fcntl(file.get(), F_DUPFD_CLOEXEC, 0)),
                                    capture::Detail::kEveryTick);
  analysis::ActivityLog log;
  const auto screen = TopScreen::Open();
  DOWSE_TRY(screen.status());
  bool has_news = true;
  for (auto due = std::chrono::steady_clock::now(); signals.Take() == 0;) {
    for (; follower.ReadChunk(); has_news = true) log.Add(follower.model());
    if (is_own)
      fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                static_cast<off_t>(follower.model().readable_bytes));
    if (const auto now = std::chrono::steady_clock::now();
        has_news && now >= due && !(*screen)->is_paused()) {
      (*screen)->Show(PictureOf(follower.model(), log));
      has_news = false;
      due = now + std::max<std::chrono::nanoseconds>(500ms,
                                                     10 * (std::chrono::steady_clock::now() - now));
    }
    if (!(*screen)->Serve(follower.model())) break;
    std::array<pollfd, 2> waits{{{STDIN_FILENO, POLLIN, 0}, {signals.fd(), POLLIN, 0}}};
    poll(waits.data(), waits.size(), 100);
    if ((waits[0].revents & (POLLHUP | POLLERR)) != 0) break;
  }
  return {};
}

Status WatchProcess(recording::Arguments arguments, const SignalQueue& signals) {
  // Ctrl-Z could leave a thread of the program stopped under ptrace.
  const SignalQueue ignored{SIGTSTP};
  const ProgressMeter meter;
  ReportProgress("attaching");
  RaiseOwnLimits();
  if (!arguments.cpu && !arguments.wall) arguments.cpu = "99";
  const auto plans = PlansFor(arguments, recording::Use::kAttach);
  DOWSE_TRY(plans.status());
  const UniqueFd file(memfd_create("dowse-top", MFD_CLOEXEC));
  std::promise<Status> started;
  Mailbox warnings;
  auto recording = recording::AttachedRecording::SetUp(plans->front(), std::nullopt);
  DOWSE_TRY(recording.status());
  (*recording)
      ->Start({.open_file = [&] { return Reopen(file.get(), O_WRONLY); },
               .on_started = [&](const Status& status,
                                 const auto& /*warnings*/) { started.set_value(status); },
               .on_warning =
                   [&](const std::string& text) { warnings.Post([text] { PrintWarning(text); }); },
               .on_ended = [] {}});
  DOWSE_TRY(started.get_future().get());
  HideProgress();
  Status status = Watch(file, /*is_own=*/true, signals);
  recording->reset();
  warnings.RunAll();
  return status;
}

}  // namespace

Status Top(const TopArguments& arguments) {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0)
    return Error("top needs a terminal; in a script, use `dowse report`");
  if (int32_t pid = 0; absl::SimpleAtoi(arguments.target, &pid)) {
    recording::Arguments recording = arguments.recording;
    recording.pids = {pid};
    return WatchProcess(recording, {SIGINT, SIGTERM, SIGHUP, SIGQUIT});
  }
  if (arguments.recording != recording::Arguments{})
    return Error("a capture takes no record options");
  {
    const ProgressMeter meter;
    DOWSE_TRY(capture::ReadCapture(arguments.target, capture::Detail::kTotals).status());
  }
  const UniqueFd file = OpenRegularFile(arguments.target);
  if (!file.valid()) return Error("{} is not a regular file", arguments.target);
  return Watch(file, /*is_own=*/false, {SIGINT, SIGTERM, SIGHUP, SIGQUIT});
}

}  // namespace dowse::cli
