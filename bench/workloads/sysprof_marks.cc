// Prints the cost of a timed mark in Sysprof's own collector library. A second thread plays the
// profiler: it hands over a ring as large as dowse's, and drains it.
#include <sys/mman.h>
#include <sys/socket.h>
#include <sysprof-capture.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <string>

#include "bursts.h"

namespace {

constexpr uint32_t kHeaderBytes = 4096;
constexpr uint32_t kBodyBytes = 1 << 20;

struct Ring {
  std::atomic<uint32_t> head;
  std::atomic<uint32_t> tail;
  uint32_t offset;
  uint32_t size;
};

Ring& HandOverRing(int socket) {
  const int file = memfd_create("ring", 0);
  if (ftruncate(file, kHeaderBytes + kBodyBytes) != 0) abort();
  Ring& ring = *static_cast<Ring*>(
      mmap(nullptr, kHeaderBytes + kBodyBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  ring.offset = kHeaderBytes;
  ring.size = kBodyBytes;
  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof file)> control{};
  const msghdr message{nullptr, 0, &part, 1, control.data(), control.size(), 0};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  *rights = {CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  sendmsg(socket, &message, 0);
  return ring;
}

int Drain(Ring& ring) {
  const char* body = reinterpret_cast<char*>(&ring) + kHeaderBytes;
  int frames = 0;
  uint32_t head = ring.head;
  for (const uint32_t tail = ring.tail; head != tail; ++frames) {
    head = (head + *reinterpret_cast<const uint16_t*>(body + head)) % kBodyBytes;
  }
  ring.head = head;
  return frames;
}

}  // namespace

int main() {
  std::array<int, 2> sockets{};
  socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data());
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far
  setenv("SYSPROF_CONTROL_FD", std::to_string(sockets[1]).c_str(), 1);
  Ring& ring = HandOverRing(sockets[0]);
  int frames = 0;
  std::jthread reader([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); usleep(5000)) frames += Drain(ring);
  });
  TimeInBursts([] {
    const int64_t start = SYSPROF_CAPTURE_CURRENT_TIME;
    sysprof_collector_mark(start, SYSPROF_CAPTURE_CURRENT_TIME - start, "bench", "step", "message");
  });
  reader = {};
  // A dropped mark would look cheap.
  return frames + Drain(ring) >= kBursts * kCallsPerBurst * 0.99 ? 0 : 1;
}
