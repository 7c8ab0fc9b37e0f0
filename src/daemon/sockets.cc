#include "daemon/sockets.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstdlib>

#include "wire/listening.h"

namespace dowse::daemon {
namespace {

constexpr int kFirstPassedDescriptor = 3;
constexpr const char* kSystemPath = "/run/dowse.sock";

std::string OwnPath() {
  if (geteuid() == 0) return kSystemPath;
  const std::string directory = EnvironmentVariable("XDG_RUNTIME_DIR");
  return directory.empty() ? fmt::format("/tmp/dowse-{}.sock", geteuid())
                           : directory + "/dowse.sock";
}

// `call` is bind or connect. Invalid, with errno set, on failure.
UniqueFd SocketAt(const std::string& path, decltype(&connect) call) {
  sockaddr_un address{AF_UNIX, {}};
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  errno = ENAMETOOLONG;
  const bool fits = path.copy(address.sun_path, sizeof address.sun_path - 1) == path.size();
  return fits && call(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0
             ? std::move(fd)
             : UniqueFd();
}

Result<ControlSocket> TakePassedSocket() {
  int type = 0;
  sockaddr_un address{};
  socklen_t type_length = sizeof type;
  socklen_t address_length = sizeof address;
  UniqueFd fd(kFirstPassedDescriptor);
  if (EnvironmentVariable("LISTEN_FDS") != "1" ||
      getsockopt(fd.get(), SOL_SOCKET, SO_TYPE, &type, &type_length) != 0 || type != SOCK_STREAM ||
      getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &address_length) != 0 ||
      address.sun_family != AF_UNIX)
    return Error("the service manager must pass one Unix stream socket; use ListenStream=PATH");
  fcntl(fd.get(), F_SETFD, FD_CLOEXEC);
  return ControlSocket{std::move(fd)};
}

}  // namespace

Result<ControlSocket> OpenControlSocket(const std::optional<std::string>& path) {
  if (EnvironmentVariable("LISTEN_PID") == std::to_string(getpid())) return TakePassedSocket();
  ControlSocket control{.path = path.value_or(OwnPath())};
  if (SocketAt(control.path, connect).valid())
    return Error("a daemon is listening on {} already; choose another --socket", control.path);
  if (struct stat status{}; errno == ECONNREFUSED && lstat(control.path.c_str(), &status) == 0 &&
                            S_ISSOCK(status.st_mode))
    unlink(control.path.c_str());
  control.fd = SocketAt(control.path, bind);
  if (!control.fd.valid() || chmod(control.path.c_str(), geteuid() == 0 ? 0666 : 0600) != 0 ||
      listen(control.fd.get(), SOMAXCONN) != 0)
    return SystemError("cannot listen on {}", control.path);
  return control;
}

Result<Json> Ask(const std::optional<std::string>& path, const Request& request) {
  std::string tried = path.value_or(OwnPath());
  UniqueFd fd = SocketAt(tried, connect);
  if (!fd.valid() && !path) fd = SocketAt(tried = kSystemPath, connect);
  if (!fd.valid())
    return Error("{}; start one with `dowse daemon`, or give --socket",
                 MessageOf(SystemError("no daemon answers on {}", tried)));
  if (const auto peer = wire::PeerOf(fd.get());
      !path && peer && peer->uid != 0 && peer->uid != geteuid())
    return Error("{} belongs to another user; remove it, or give --socket", tried);

  // A daemon that refuses us early has still left its reason.
  const std::string line = Encode(request);
  send(fd.get(), line.data(), line.size(), MSG_NOSIGNAL);
  std::string text;
  // Only `list` is answered at once; the others wait for processes.
  const timeval patience{request.verb == "list" ? 10 : 600, 0};
  setsockopt(fd.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  if (!ReadUpTo(fd.get(), SIZE_MAX, text) && errno == EAGAIN)
    return absl::DeadlineExceededError(
        fmt::format("the daemon on {} has not answered in {} s; see whether it is stopped", tried,
                    patience.tv_sec));
  Json reply = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!reply.is_object()) return Error("the daemon on {} ended without an answer", tried);
  if (reply.contains("error")) return Error("{}", reply["error"].get<std::string>());
  return reply;
}

}  // namespace dowse::daemon
