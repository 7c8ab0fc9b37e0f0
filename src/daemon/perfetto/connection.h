// A producer's connection to Perfetto's tracing service, `traced`.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/status.h"
#include "daemon/perfetto/ipc.pb.h"

namespace dowse::daemon::perfetto {

// As Perfetto's own tools choose it.
std::string ProducerSocketName();

// Fails with kUnavailable if nobody listens. A service that runs as neither root nor our own user
// is refused, since its configs can name any process.
Result<UniqueFd> ConnectToService(const std::string& socket_name);

class Connection {
 public:
  // Registers the data source as soon as the service has answered.
  explicit Connection(UniqueFd socket);

  int fd() const { return socket_.get(); }
  bool is_registered() const { return commands_request_ != 0; }

  // Once this is an error, nothing more is sent or received.
  const Status& status() const { return status_; }
  void Fail(const Status& failure) { status_.Update(failure); }

  // The commands that have arrived. It does not wait.
  std::vector<ipc::Command> Receive();

  // The descriptor that came with a command.
  UniqueFd TakeDescriptor() { return std::move(descriptor_); }

  // The message's type names the method.
  void Call(const google::protobuf::MessageLite& arguments) { Invoke(arguments, false); }

 private:
  uint64_t Invoke(const google::protobuf::MessageLite& arguments, bool wants_reply);
  uint64_t Send(ipc::Frame& frame);
  void ReadSome();
  void Handle(const ipc::Frame& frame, std::vector<ipc::Command>& commands);
  void Register(const ipc::Frame::BindReply& service);

  UniqueFd socket_;
  Status status_;
  std::string unread_;
  UniqueFd descriptor_;
  uint32_t service_ = 0;
  absl::flat_hash_map<std::string, uint32_t> methods_;
  uint64_t last_request_ = 0;
  uint64_t commands_request_ = 0;
};

}  // namespace dowse::daemon::perfetto
