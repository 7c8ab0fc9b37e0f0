#include "cli/launch/signal_witness.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cstring>
#include <tuple>

#include "wire/packets.h"

namespace dowse::cli {
namespace {

constexpr int kPatienceMilliseconds = 200;
constexpr int kWatchMilliseconds = 50;

struct Message {
  int signal = 0;     // Was this received? The answer repeats the number, negated for no.
  pid_t command = 0;  // If not zero, continue dowse whenever this process is not stopped.
};

bool IsReadable(int fd, int milliseconds) {
  pollfd request{fd, POLLIN, 0};
  return poll(&request, 1, milliseconds) > 0;
}

bool IsStopped(pid_t pid) {
  const std::string text = ReadFile(fmt::format("/proc/{}/stat", pid));
  const std::string_view state = std::string_view(text).substr(text.rfind(')') + 1);
  return state.starts_with(" T") || state.starts_with(" t");
}

sigset_t SetOf(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

[[noreturn]] void Witness(int socket, pid_t dowse) {
  // `pkill dowse` must not look like a signal to the group.
  prctl(PR_SET_NAME, "signal-witness");
  std::memset(program_invocation_name, 0, ReadFile("/proc/self/cmdline").size());
  dup2(socket, STDIN_FILENO);
  closefrom(STDOUT_FILENO);
  for (Message message;;) {
    while (message.command != 0 && !IsReadable(STDIN_FILENO, kWatchMilliseconds)) {
      if (!IsStopped(message.command) && IsStopped(dowse))
        sigqueue(dowse, SIGCONT, {.sival_int = SignalWitness::kWakeUp});
    }
    if (wire::ReceivePacket(STDIN_FILENO, &message, sizeof message) != sizeof message) _exit(0);
    if (message.signal == 0) continue;
    const sigset_t set = SetOf(message.signal);
    const timespec no_wait{};
    const int answer = sigtimedwait(&set, nullptr, &no_wait) > 0 ? message.signal : -message.signal;
    send(STDIN_FILENO, &answer, sizeof answer, MSG_NOSIGNAL);
  }
}

}  // namespace

SignalState SignalState::TakeOver() {
  SignalState state;
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &state.mask_);
  const struct sigaction standard {};  // If it is ignored, the kernel discards exit statuses.
  sigaction(SIGCHLD, &standard, &state.on_child_);
  return state;
}

void SignalState::Restore() const {
  sigaction(SIGCHLD, &on_child_, nullptr);
  pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
}

SignalWitness::SignalWitness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  socket_ = UniqueFd(ends[0]);
  const UniqueFd far_end(ends[1]);
  const pid_t dowse = getpid();
  const pid_t go_between = fork();
  if (go_between == 0) {
    if (fork() == 0) Witness(far_end.get(), dowse);
    _exit(0);
  }
  if (go_between > 0) waitpid(go_between, nullptr, 0);
}

// The kernel signals a group's newest member first, so the witness has it by the time we do.
bool SignalWitness::GroupReceived(int signal) {
  const Message question{.signal = signal};
  send(socket_.get(), &question, sizeof question, MSG_NOSIGNAL | MSG_DONTWAIT);
  int answer = 0;
  while (IsReadable(socket_.get(), kPatienceMilliseconds) &&
         wire::ReceivePacket(socket_.get(), &answer, sizeof answer) > 0) {
    if (answer == signal || answer == -signal) break;
  }
  return answer == signal;
}

void SignalWitness::StopAlongWith(pid_t command, int signal) {
  if (!IsStopped(command)) return;
  Message message{.command = command};
  send(socket_.get(), &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
  const sigset_t set = SetOf(signal);
  std::ignore = raise(signal);
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  message = {};
  send(socket_.get(), &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

}  // namespace dowse::cli
