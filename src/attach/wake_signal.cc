#include "attach/wake_signal.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

#include "arch/cpu.h"
#include "arch/signal_frame.h"
#include "base/text.h"
#include "process/facts.h"
#include "process/mappings.h"
#include "process/threads.h"
#include "wire/listening.h"
#include "wire/packets.h"

namespace dowse::attach {
namespace {

constexpr int kPatienceMilliseconds = 2000;

bool AwaitInput(int socket, const Target& target) {
  std::array<pollfd, 2> waits{{{socket, POLLIN, 0}, {target.pidfd.get(), POLLIN, 0}}};
  return poll(waits.data(), waits.size(), kPatienceMilliseconds) > 0 && waits[0].revents != 0;
}

UniqueFd AcceptFrom(int listener, const Target& target) {
  constexpr int kMostStrangers = 64;
  for (int left = kMostStrangers; left != 0 && AwaitInput(listener, target); --left) {
    UniqueFd connection(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (const auto peer = wire::PeerOf(connection.get()); peer && peer->pid == target.pid)
      return connection;
  }
  return {};
}

}  // namespace

bool IsPrepared(pid_t pid) {
  const std::string marker = fmt::format("/memfd:{} (deleted)", wire::kReadyMarker);
  const pid_t tid = process::LiveThreadOf(pid);
  const std::vector<process::Region> regions = process::RegionsOf(tid);
  return std::ranges::count(regions, marker, &process::Region::path) != 0 &&
         (process::StatusFile(tid).Number("SigCgt", 16) >> (wire::kAgentSignal - 1) & 1U) != 0;
}

Status ExplainIfUnwakeable(pid_t pid, Status refusal) {
  const auto is_library = [](const process::Region& region) {
    return BaseName(region.path).starts_with("libdowse.so");
  };
  if (MessageOf(refusal).find("LD_PRELOAD") == std::string::npos ||
      std::ranges::none_of(process::RegionsOf(process::LiveThreadOf(pid)), is_library))
    return refusal;
  return absl::PermissionDeniedError(fmt::format(
      "it has libdowse.so.1, but {}. Attach by ptrace, as root, or start a daemon before the "
      "program",
      arch::kCanRestartWaits
          ? "cannot be woken. It is in a sandbox, has DOWSE_DAEMON=off or loaded the library late, "
            "or its glibc is after 2.43, or before 2.34 without libpthread"
          : fmt::format("on {} no program can be woken", arch::kName)));
}

Result<wire::Reply> Wake(const Target& target, const wire::AttachRequest& request) {
  const pid_t tid = process::LiveThreadOf(target.pid);
  if (process::StatusFile(tid).state() == 'T')
    return Error("it is stopped, and cannot answer a signal. Continue it first");
  if (process::NamespaceOf(tid, "net") != process::NamespaceOf(getpid(), "net"))
    return Error("it is in another network namespace. Run dowse there, or allow ptrace");

  uint64_t socket_id = 0;
  arc4random_buf(&socket_id, sizeof socket_id);
  const UniqueFd listener(socket(AF_UNIX, wire::kSocketType, 0));
  if (!wire::Listen(listener.get(), socket_id)) return SystemError("cannot open a socket");
  siginfo_t signal{};
  signal.si_signo = wire::kAgentSignal;
  signal.si_code = SI_TIMER;
  signal.si_ptr = reinterpret_cast<void*>(socket_id);
  if (!IsPrepared(target.pid))
    return absl::UnavailableError("it is not prepared. Start it with libdowse.so.1 in LD_PRELOAD");
  if (syscall(SYS_pidfd_send_signal, target.pidfd.get(), signal.si_signo, &signal, 0) != 0)
    return errno == ESRCH ? Gone() : SystemError("cannot signal it");

  const UniqueFd connection = AcceptFrom(listener.get(), target);
  if (!connection.valid())
    return Error(
        "its agent does not answer. It may block all signals, be in a sandbox or have no "
        "descriptor left");
  send(connection.get(), &request, sizeof request, MSG_NOSIGNAL);
  wire::Reply reply = wire::Reply::kNotNow;
  if (AwaitInput(connection.get(), target))
    wire::ReceivePacket(connection.get(), &reply, sizeof reply, MSG_DONTWAIT);
  return reply;
}

}  // namespace dowse::attach
