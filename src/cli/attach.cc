// dowse attach
#include <poll.h>

#include <chrono>

#include "base/mailbox.h"
#include "base/progress.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/launch/own_process.h"
#include "cli/messages.h"
#include "cli/recording_steps.h"
#include "cli/render/terminal.h"
#include "process/threads.h"
#include "recording/attached_recording.h"

namespace dowse::cli {
namespace {

constexpr int kRefreshMilliseconds = 200;

Result<CaptureFile> OpenOutput(const std::optional<std::string>& chosen,
                               const recording::Rule& rule) {
  if (chosen == "-") return Error("a capture is read back for the summary; give -o a file name");
  std::string name = "all";
  if (!rule.executables.empty()) name = rule.executables[0];
  if (!rule.names.empty()) name = rule.names[0];
  if (!rule.pids.empty()) name = process::NameOf(rule.pids[0], rule.pids[0]);
  // A process chooses its own name.
  name = BaseName(name);
  std::erase_if(name, [](unsigned char letter) {
    return std::isalnum(letter) == 0 &&
           std::string_view("-_.+").find(static_cast<char>(letter)) == std::string_view::npos;
  });
  name.erase(0, name.find_first_not_of("-."));
  return CaptureFile::Open(chosen, name.empty() ? "process" : name,
                           rule.pids.empty() ? getpid() : rule.pids[0]);
}

class ProgressLine {
 public:
  explicit ProgressLine(bool is_wanted) : is_wanted_(is_wanted && isatty(STDERR_FILENO) != 0) {}

  void Show(const collector::Progress& progress, bool has_heap) {
    if (!is_wanted_) return;
    const std::string heap =
        fmt::format(", {} live, {} allocated", FormatBytes(std::max(progress.live_bytes, 0.0)),
                    FormatBytes(progress.allocated_bytes));
    const std::string line =
        fmt::format("{}  {}{}; Ctrl-C finishes", FormatDuration(progress.elapsed_ns),
                    Counted(progress.pids.size(), "process", "processes"), has_heap ? heap : "");
    WriteAll(STDERR_FILENO, "\r" + Shortened(line, Terminal(STDERR_FILENO).width() - 1) + "\x1b[K");
    is_shown_ = true;
  }

  void Clear() {
    if (std::exchange(is_shown_, false)) WriteAll(STDERR_FILENO, "\r\x1b[K");
  }

 private:
  bool is_wanted_;
  bool is_shown_ = false;
};

// Runs on the main thread, from the start of the recording to its end.
class Attendant {
 public:
  Attendant(const CaptureFile& file, bool is_quiet)
      : file_(file), is_quiet_(is_quiet), line_(!is_quiet) {}

  Status Attend(recording::AttachedRecording& recording) {
    if (!is_quiet_) meter_.emplace();
    ReportProgress("attaching");
    recording.Start({
        .open_file =
            [this] {
              file_.Empty();
              return file_.Duplicate();
            },
        .on_started =
            [this](const Status& status, const std::vector<std::string>& warnings) {
              mailbox_.Post([=, this] { NoteStart(status, warnings); });
            },
        .on_warning =
            [this](const std::string& text) {
              mailbox_.Post([=, this] {
                line_.Clear();
                PrintWarning(text);
              });
            },
        .on_ended = [this] { mailbox_.Post([this] { has_ended_ = true; }); },
    });
    while (!has_ended_) {
      if (is_recording_ && !stop_asked_)
        line_.Show(recording.collector().progress(), !recording.plan().options.ignores_heap);
      std::array<pollfd, 2> waits{{{signals_.fd(), POLLIN, 0}, {mailbox_.fd(), POLLIN, 0}}};
      poll(waits.data(), waits.size(), kRefreshMilliseconds);
      while (const int signal = signals_.Take()) Obey(signal, recording);
      mailbox_.RunAll();
    }
    line_.Clear();
    return status_;
  }

 private:
  void NoteStart(const Status& status, const std::vector<std::string>& warnings) {
    status_ = status;
    is_recording_ = status.ok();
    for (const std::string& warning : warnings) PrintWarning(warning);
    if (is_recording_ && !is_quiet_) PrintNote("recording to " + file_.path());
  }

  void Obey(int signal, recording::AttachedRecording& recording) {
    if (signal == SIGTSTP || signal == SIGPIPE || signal == SIGXFSZ) return;
    if (signal == SIGUSR1) return recording.collector().Dump("", nullptr);
    const auto now = std::chrono::steady_clock::now();
    if (stop_asked_ && now > *stop_asked_ + kShortestFinish) {
      PrintNote("interrupted; `dowse symbolize` can add the names that the capture lacks");
      _exit(kExitError);
    }
    stop_asked_ = stop_asked_.value_or(now);
    line_.Clear();
    ReportProgress("detaching, and completing the capture");
    recording.Stop();
  }

  const CaptureFile& file_;
  bool is_quiet_;
  ProgressLine line_;
  // Ctrl-Z is ignored: it could leave a thread of the program stopped under ptrace.
  SignalQueue signals_{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGTSTP, SIGPIPE, SIGXFSZ};
  std::optional<ProgressMeter> meter_;
  Mailbox mailbox_;
  Status status_;
  std::optional<std::chrono::steady_clock::time_point> stop_asked_;
  bool is_recording_ = false;
  bool has_ended_ = false;
};

}  // namespace

Status Attach(const RecordArguments& arguments) {
  OccupyStandardDescriptors();
  RaiseOwnLimits();
  TuneMallocForOneRecording();
  auto plans = PlansFor(arguments.recording, recording::Use::kAttach);
  DOWSE_TRY(plans.status());
  auto recording = recording::AttachedRecording::SetUp(plans->front(), std::nullopt);
  DOWSE_TRY(recording.status());
  const auto file = OpenOutput(arguments.output, plans->front().rule);
  DOWSE_TRY(file.status());
  Attendant attendant(*file, arguments.quiet);
  const Status status = attendant.Attend(**recording);
  recording->reset();
  if (!status.ok()) file->Discard();
  DOWSE_TRY(status);
  Conclude(*file, arguments.quiet);
  return {};
}

}  // namespace dowse::cli
