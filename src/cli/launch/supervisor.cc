#include "cli/launch/supervisor.h"

#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "cli/messages.h"
#include "cli/recording_steps.h"

namespace dowse::cli {
namespace {

using namespace std::chrono_literals;
using Time = std::chrono::steady_clock::time_point;

constexpr auto kWaitForDescendants = 2s;

Time Now() { return std::chrono::steady_clock::now(); }
bool AsksToStop(int signal) { return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU; }
bool AsksToEnd(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

class Supervisor {
 public:
  Supervisor(pid_t command, SignalWitness& witness, const Supervision& supervision)
      : command_(command), witness_(witness), supervision_(supervision) {
    if (supervision.duration_ns)
      duration_end_ = Now() + std::chrono::nanoseconds(*supervision.duration_ns);
  }

  int Run() {
    while (!exit_status_ || !has_finished_) {
      const bool has_descendants = ReapAll();
      if (exit_status_ && !has_descendants) {
        Finish(capture::proto::ENDING_RUNNING);
      } else if (Now() >= duration_end_) {
        Finish(capture::proto::ENDING_DETACHED);
      } else if (Now() >= patience_end_ && !is_finishing_) {
        PrintNote(
            "the command has ended, but descendants of it are still running and are left so. To "
            "record them to their end, use --wait-children");
        Finish(capture::proto::ENDING_RUNNING);
      }
      if (!exit_status_ || !has_finished_) AwaitSignal();
    }
    return *exit_status_;
  }

 private:
  // Returns whether any child is left. Orphaned descendants become our children.
  bool ReapAll() {
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
      if (WIFSTOPPED(status)) {
        if (pid == command_ && !exit_status_) FollowStop(WSTOPSIG(status));
        continue;
      }
      supervision_.on_reaped(pid, status);
      if (pid != command_ || exit_status_) continue;
      exit_status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
      witness_.Dismiss();
      if (!supervision_.waits_for_descendants) patience_end_ = Now() + kWaitForDescendants;
    }
    return pid == 0;
  }

  // A shell must see its job stop. But if someone merely pauses the command, we go on recording.
  void FollowStop(int signal) {
    if (signal != SIGSTOP || std::exchange(was_asked_to_stop_, false) ||
        tcgetpgrp(STDERR_FILENO) == getpgrp()) {
      witness_.StopAlongWith(command_, signal);
    }
  }

  void AwaitSignal() {
    const Time deadline = is_finishing_ ? Time::max() : std::min(duration_end_, patience_end_);
    const auto wait = std::clamp<std::chrono::nanoseconds>(deadline - Now(), 0s, 1h).count();
    const timespec timeout{wait / std::nano::den, wait % std::nano::den};
    sigset_t all;
    sigfillset(&all);
    siginfo_t signal{};
    if (sigtimedwait(&all, &signal, &timeout) <= 0 || signal.si_signo == SIGCHLD) return;
    if (!exit_status_) return Forward(signal);
    if (!AsksToEnd(signal.si_signo)) return;
    patience_end_ = Now();
    if (is_finishing_ && Now() > finish_start_ + kShortestFinish) {
      PrintNote("interrupted; `dowse symbolize` can add the names that the capture lacks");
      _exit(*exit_status_);
    }
  }

  void Forward(const siginfo_t& signal) {
    const int number = signal.si_signo;
    const bool is_queued = signal.si_code == SI_QUEUE;
    const pid_t sender = signal.si_code <= 0 ? signal.si_pid : 0;
    if (sender == getpid() ||
        (is_queued && number == SIGCONT && signal.si_int == SignalWitness::kWakeUp))
      return;
    if (AsksToStop(number) || number == SIGCONT) was_asked_to_stop_ = number != SIGCONT;
    if (witness_.GroupReceived(number) && getpgid(command_) == getpgrp()) return;
    // A command that signals its parent, to say that it is ready, means whoever started us.
    const pid_t receiver = sender == command_ ? getppid() : command_;
    if (receiver == 0) return;
    if (is_queued) {
      sigqueue(receiver, number, signal.si_value);
    } else {
      kill(receiver, number);
    }
  }

  void Finish(capture::proto::Ending ending) {
    if (std::exchange(is_finishing_, true)) return;
    finish_start_ = Now();
    const auto finish = [this, ending, supervisor = pthread_self()] {
      if (const Status status = Attempt([&] { supervision_.finish(ending); }); !status.ok())
        PrintError(status);
      has_finished_ = true;
      pthread_kill(supervisor, SIGCHLD);
    };
    if (!Attempt([&] { finisher_ = std::jthread(finish); }).ok()) finish();
  }

  pid_t command_;
  SignalWitness& witness_;
  const Supervision& supervision_;
  std::optional<int> exit_status_;
  Time duration_end_ = Time::max();
  Time patience_end_ = Time::max();
  Time finish_start_;
  bool was_asked_to_stop_ = false;
  bool is_finishing_ = false;
  std::atomic<bool> has_finished_ = false;
  std::jthread finisher_;
};

}  // namespace

int Supervise(pid_t command, SignalWitness& witness, const Supervision& supervision) {
  return Supervisor(command, witness, supervision).Run();
}

}  // namespace dowse::cli
