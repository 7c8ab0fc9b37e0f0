#include "ptrace/helper.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <ctime>

#include "process/facts.h"
#include "process/pidfd.h"
#include "wire/packets.h"

namespace dowse::ptrace {
namespace {

constexpr int kLookMilliseconds = 10;
constexpr int kHangSeconds = 30;
constexpr size_t kMostMessageBytes = 64 << 10;

// A stop discards a SIGCONT that is pending, and its timer with it, so there are several. The last
// alarm is for a helper that is stopped even so, or that hangs after dowse has gone.
struct Alarm {
  int signal;
  timespec delay;
  timer_t timer;
};
std::array<Alarm, 4> alarms{{{SIGCONT, {0, 10'000'000}},
                             {SIGCONT, {0, 40'000'000}},
                             {SIGCONT, {0, 160'000'000}},
                             {SIGKILL, {10, 0}}}};
pid_t parent_pid = 0;

void PutOffAlarms(int signal) {
  const int saved_errno = errno;
  for (const Alarm& alarm : alarms) {
    const itimerspec once{{}, alarm.delay};
    if (alarm.signal == SIGCONT || signal == 0 || getppid() == parent_pid)
      timer_settime(alarm.timer, 0, &once, nullptr);
  }
  errno = saved_errno;
}

Status IsolateFromSignals(pid_t parent) {
  parent_pid = parent;
  sigset_t blocked;
  sigfillset(&blocked);
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  for (Alarm& alarm : alarms) {
    sigevent event{};
    event.sigev_signo = alarm.signal;
    event.sigev_notify = SIGEV_SIGNAL;
    if (timer_create(CLOCK_MONOTONIC, &event, &alarm.timer) != 0)
      return SystemError("dowse cannot make a timer (see ulimit -i)");
  }
  struct sigaction action {};
  action.sa_handler = PutOffAlarms;
  action.sa_flags = SA_RESTART;
  sigaction(SIGCONT, &action, nullptr);
  sigdelset(&blocked, SIGCONT);
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  PutOffAlarms(0);
  // Last, because until the timers run only the group's SIGCONT would continue it.
  setpgid(0, 0);
  return {};
}

// A status code, and then the bytes or the error's text.
bool SendOn(int socket, const Message& message) {
  std::string bytes = static_cast<char>(message.status.code()) +
                      (message.status.ok() ? message.bytes : MessageOf(message.status));
  iovec part{bytes.data(), bytes.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &part, .msg_iovlen = 1};
  if (const int fd = message.descriptor.get(); fd >= 0) {
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    *CMSG_FIRSTHDR(&header) = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(CMSG_FIRSTHDR(&header)), &fd, sizeof fd);
  }
  return sendmsg(socket, &header, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

std::optional<Message> ReceiveOn(int socket) {
  std::string bytes(kMostMessageBytes, '\0');
  iovec part{bytes.data(), bytes.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
  const ssize_t size = wire::ReceivePacket(socket, header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size <= 0) return std::nullopt;
  int fd = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header))
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  const std::string text = bytes.substr(1, size - 1);
  return Message{Status(static_cast<absl::StatusCode>(bytes[0]), text), text, UniqueFd(fd)};
}

}  // namespace

bool Parent::IsRunning() {
  if (getppid() != pid_) return false;
  // A thread under strace is stopped too, but never for long.
  if (const auto now = std::chrono::steady_clock::now(); now >= next_look_) {
    next_look_ = now + std::chrono::milliseconds(kLookMilliseconds);
    const char state = process::StatusFile(pid_).state();
    looks_stopped_ = state == 'T' || state == 't' ? looks_stopped_ + 1 : 0;
  }
  return looks_stopped_ < 2;
}

bool Parent::Await(short events) {
  pollfd wait{socket_.get(), events, 0};
  while (poll(&wait, 1, kLookMilliseconds) <= 0) {
    if (!IsRunning()) return false;
  }
  return true;
}

bool Parent::Send(const Message& message) {
  return Await(POLLOUT) && SendOn(socket_.get(), message);
}

bool Parent::AwaitMessage() { return Await(POLLIN) && ReceiveOn(socket_.get()); }

Helper::Helper(const std::function<void(Parent&)>& work) {
  std::array<int, 2> ends{-1, -1};
  const bool has_socket = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0;
  socket_ = UniqueFd(ends[0]);
  UniqueFd its_end(ends[1]);
  const pid_t own_pid = getpid();
  pid_ = has_socket ? fork() : -1;
  if (pid_ < 0) {
    failure_ = SystemError("dowse cannot start its helper process");
  } else if (pid_ > 0) {
    pidfd_ = process::OpenPidfd(pid_);
  } else {
    socket_ = {};
    Parent parent(own_pid, std::move(its_end));
    Status status = IsolateFromSignals(own_pid);
    if (status.ok()) status = Attempt([&] { work(parent); });
    if (!status.ok()) parent.Send({status});
    _exit(0);
  }
}

Helper::~Helper() {
  if (!pidfd_.valid()) return;
  shutdown(socket_.get(), SHUT_RDWR);
  if (!Await(-1)) Await(-1);
  // Under `dowse run`, the supervisor may have been first.
  waitpid(pid_, nullptr, WNOHANG);
}

// Until it has ended, or the socket has something. One that hangs is killed, which it is safe from.
bool Helper::Await(int socket) {
  std::array<pollfd, 2> waits{{{pidfd_.get(), POLLIN, 0}, {socket, POLLIN, 0}}};
  // Counted in steps, so that the time for which dowse is stopped does not count.
  for (int left = kHangSeconds; left != 0; --left) {
    if (poll(waits.data(), waits.size(), 1000) > 0) return true;
  }
  syscall(SYS_pidfd_send_signal, pidfd_.get(), SIGKILL, nullptr, 0);
  return false;
}

Message Helper::Receive() {
  if (!failure_.ok()) return {failure_};
  if (!Await(socket_.get())) return {HelperHung()};
  if (auto message = ReceiveOn(socket_.get())) return *std::move(message);
  return {absl::CancelledError("dowse's helper process ended early. Try again")};
}

void Helper::Send(const Message& message) { SendOn(socket_.get(), message); }

}  // namespace dowse::ptrace
