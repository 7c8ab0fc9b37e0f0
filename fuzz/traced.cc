// Whatever comes from traced's socket: its frames, and the configs in them.
#include <sys/socket.h>

#include <array>
#include <string>

#include "daemon/perfetto/connection.h"
#include "recording/perfetto_config.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(data, data + std::min<size_t>(size, 16384));
  std::array<int, 2> ends{};
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
  const dowse::UniqueFd service(ends[0]);
  dowse::daemon::perfetto::Connection connection{dowse::UniqueFd(ends[1])};
  dowse::WriteAll(service.get(), bytes);
  connection.Receive();
  dowse::recording::ReadHeapprofdConfig(bytes).IgnoreError();
  return 0;
}
