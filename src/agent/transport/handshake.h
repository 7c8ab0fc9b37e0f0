// The agent's end of the handshake that src/wire/session.h describes.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "agent/system.h"
#include "wire/session.h"

namespace dowse::agent {

// A short-lived connection. It never blocks, and is only made to a socket of the expected user.
class CollectorSocket {
 public:
  explicit CollectorSocket(const wire::Config& config);

  int fd() const { return socket_.get(); }
  bool was_refused() const { return was_refused_; }
  bool connected() const { return connected_; }
  int32_t collector_pid() const { return collector_pid_; }

  // Descriptors after the first negative one are left out.
  bool Send(wire::Hello hello, char* const* command, std::initializer_list<int> descriptors) const;

 private:
  ScopedDescriptor socket_;
  uint64_t secret_;
  int32_t collector_pid_ = 0;
  bool connected_ = false;
  bool was_refused_ = false;
};

// A sealed memfd with room for every ring, or a negative error.
long CreateSharedMemory(uint32_t rings, uint32_t ring_bytes);

// The shared file is sparse, but a size past RLIMIT_FSIZE would still raise SIGXFSZ.
uint32_t RingsAllowed(uint32_t ring_bytes);

}  // namespace dowse::agent
