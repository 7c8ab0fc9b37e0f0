#include "daemon/perfetto/connection.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "wire/listening.h"

namespace dowse::daemon::perfetto {
namespace {

constexpr const char* kSourceName = "android.heapprofd";
constexpr uint32_t kMostFrameBytes = 128 << 10;
constexpr timeval kLongestSend{10, 0};

}  // namespace

std::string ProducerSocketName() {
  if (const char* name = secure_getenv("PERFETTO_PRODUCER_SOCK_NAME")) return name;
  return access("/run/perfetto", F_OK) == 0 ? "/run/perfetto/traced-producer.sock"
                                            : "/tmp/perfetto-producer";
}

Result<UniqueFd> ConnectToService(const std::string& socket_name) {
  sockaddr_un address{AF_UNIX, {}};
  const size_t length = socket_name.copy(address.sun_path, sizeof address.sun_path - 1);
  if (length != socket_name.size())
    return Error("the name {} is too long for a socket", socket_name);
  if (socket_name.starts_with('@')) address.sun_path[0] = '\0';
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &kLongestSend, sizeof kLongestSend);
  if (connect(fd.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + length) != 0)
    return absl::UnavailableError(SystemError("no traced answers on {}", socket_name).message());
  const uid_t user = wire::PeerOf(fd.get()).value_or(ucred{.uid = UINT32_MAX}).uid;
  if (user != 0 && user != geteuid()) {
    return Error("the traced on {} runs as user {}, and only root's or our own may name processes",
                 socket_name, user);
  }
  return fd;
}

Connection::Connection(UniqueFd socket) : socket_(std::move(socket)) {
  ipc::Frame frame;
  frame.mutable_bind()->set_service("ProducerPort");
  Send(frame);
}

uint64_t Connection::Send(ipc::Frame& frame) {
  frame.set_request(++last_request_);
  const auto length = static_cast<uint32_t>(frame.ByteSizeLong());
  std::string bytes(reinterpret_cast<const char*>(&length), sizeof length);
  frame.AppendToString(&bytes);
  for (std::string_view rest = bytes; status_.ok() && !rest.empty();) {
    const ssize_t sent = send(fd(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) Fail(SystemError("cannot write to traced"));
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return last_request_;
}

uint64_t Connection::Invoke(const google::protobuf::MessageLite& arguments, bool wants_reply) {
  const std::string type = arguments.GetTypeName();
  const std::string method = type.substr(type.rfind('.') + 1);
  if (!methods_.contains(method)) Fail(Error("traced has no method {}", method));
  ipc::Frame frame;
  ipc::Frame::Invoke& call = *frame.mutable_invoke();
  call.set_service(service_);
  call.set_method(methods_[method]);
  call.set_arguments(arguments.SerializeAsString());
  call.set_drop_reply(!wants_reply);
  return Send(frame);
}

void Connection::ReadSome() {
  std::array<char, 16384> bytes;
  iovec part{bytes.data(), bytes.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{nullptr, 0, &part, 1, control.data(), CMSG_LEN(sizeof(int)), 0};
  const ssize_t got = recvmsg(fd(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (got <= 0) return Fail(Error("traced has gone"));
  unread_.append(bytes.data(), got);
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message);
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    descriptor_ = UniqueFd(number);
  }
}

std::vector<ipc::Command> Connection::Receive() {
  std::vector<ipc::Command> commands;
  if (status_.ok()) ReadSome();
  std::string_view rest = unread_;
  for (uint32_t length = 0; status_.ok() && rest.size() >= sizeof length;) {
    std::memcpy(&length, rest.data(), sizeof length);
    if (length <= kMostFrameBytes && rest.size() < sizeof length + length) break;
    ipc::Frame frame;
    if (length > kMostFrameBytes ||
        !frame.ParseFromArray(rest.data() + sizeof length, static_cast<int>(length))) {
      Fail(Error("what answers on traced's socket does not speak its protocol"));
      break;
    }
    rest.remove_prefix(sizeof length + length);
    Handle(frame, commands);
  }
  unread_ = std::string(rest);
  return commands;
}

void Connection::Handle(const ipc::Frame& frame, std::vector<ipc::Command>& commands) {
  if (frame.has_failure()) return Fail(Error("traced says: {:.200}", frame.failure().text()));
  if (frame.has_bind_reply() && !is_registered()) return Register(frame.bind_reply());
  if (!is_registered() || frame.request() != commands_request_) return;
  if (!frame.invoke_reply().success() ||
      !commands.emplace_back().ParseFromString(frame.invoke_reply().reply()))
    Fail(Error("traced has refused this producer"));
}

void Connection::Register(const ipc::Frame::BindReply& service) {
  if (!service.success()) return Fail(Error("that is not traced's socket for producers"));
  service_ = service.service();
  for (const auto& method : service.methods()) methods_[method.name()] = method.id();
  ipc::InitializeConnection hello;
  hello.set_producer(kSourceName);
  Call(hello);
  commands_request_ = Invoke(ipc::GetAsyncCommand(), /*wants_reply=*/true);
  ipc::RegisterDataSource registration;
  registration.mutable_source()->set_name(kSourceName);
  registration.mutable_source()->set_tells_of_start(true);
  registration.mutable_source()->set_tells_of_stop(true);
  Call(registration);
}

}  // namespace dowse::daemon::perfetto
