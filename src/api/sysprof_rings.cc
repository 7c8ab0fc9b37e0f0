// Sysprof's own client has a ring for each thread. Here a writer borrows one for each frame, by its
// CPU, which also works in signal handlers and costs nothing when threads come and go.
#include "api/sysprof_rings.h"

#include <dowse/dowse.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>

#include "arch/system_call.h"
#include "wire/shared_memory.h"

namespace dowse::api {
namespace {

namespace layout = wire::sysprof;
using arch::SystemCall;

constexpr int64_t kLongestRingRequest = 2'000'000'000;
constexpr int64_t kLongestWaitForRoom = 100'000'000;
constexpr int64_t kLongestWaitForOrder = 2'000'000;

struct alignas(64) Slot {
  std::atomic<bool> is_busy;
  layout::RingHeader* header;
  char* body;
  uint32_t body_bytes;
  uint32_t written;
  bool has_stalled;  // A wait timed out, and the reader has not moved since.
  uint32_t stalled_at;
};

// A forked child finds this zeroed, and so asks for rings of its own.
struct Pool {
  SysprofProcess process;
  std::atomic<bool> was_refused;
  std::atomic<uint64_t> dropped;
  std::array<Slot, 256> slots;
};

Pool* pool = nullptr;
int control_socket = -1;
ino_t control_inode = 0;

ino_t SocketInode(int fd) {
  struct stat status {};
  return SystemCall(SYS_fstat, fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// Repeats a call on the socket, which may or may not be a blocking one.
template <typename Call>
long Retry(short events, int64_t deadline, Call call) {
  for (;;) {
    const long result = call();
    if ((result != -EAGAIN && result != -EINTR) || dowse_now() > deadline) return result;
    pollfd wait{control_socket, events, 0};
    timespec patience{0, 50'000'000};
    SystemCall(SYS_ppoll, &wait, 1, &patience, nullptr, 0);
  }
}

int RequestRing() {
  // The program may have closed the socket and used its number again.
  if (SocketInode(control_socket) != control_inode) return -1;
  const int64_t deadline = dowse_now() + kLongestRingRequest;
  const long sent = Retry(POLLOUT, deadline, [] {
    return SystemCall(SYS_sendto, control_socket, layout::kRingRequest.data(),
                      layout::kRingRequest.size(), MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0);
  });
  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr reply{nullptr, 0, &part, 1, control.data(), control.size(), 0};
  const auto receive = [&] {
    return SystemCall(SYS_recvmsg, control_socket, &reply, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  };
  int fd = -1;
  if (sent <= 0 || Retry(POLLIN, deadline, receive) != 1) return fd;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&reply);
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS)
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  return fd;
}

bool Furnish(Slot& slot) {
  if (pool->was_refused) return false;
  const int fd = RequestRing();
  const long bytes = SystemCall(SYS_lseek, fd, 0, SEEK_END);
  const long start =
      SystemCall(SYS_mmap, nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  SystemCall(SYS_close, fd);
  auto* header = reinterpret_cast<layout::RingHeader*>(start);
  if (start < 0 || header->body_offset < sizeof *header || header->body_bytes == 0 ||
      long{header->body_offset} + header->body_bytes != bytes) {
    pool->was_refused = true;
    return false;
  }
  slot.header = header;
  slot.body = reinterpret_cast<char*>(header) + header->body_offset;
  slot.body_bytes = header->body_bytes;
  return true;
}

bool TryToBorrow(Slot& slot) { return !slot.is_busy.exchange(true, std::memory_order_acquire); }

// Sysprof reads its rings in the order in which it made them, so strict frames use the first.
Slot* Borrow(SysprofOrder order, int cpu) {
  if (order == SysprofOrder::kStrict) {
    const int64_t deadline = dowse_now() + kLongestWaitForOrder;
    do {
      if (TryToBorrow(pool->slots[0])) return pool->slots.data();
    } while (SystemCall(SYS_sched_yield) == 0 && dowse_now() < deadline);
  }
  for (size_t step = 0; step < pool->slots.size(); ++step) {
    Slot& slot = pool->slots[(cpu + 1 + step) % pool->slots.size()];
    if (TryToBorrow(slot)) return &slot;
  }
  return nullptr;
}

bool AwaitRoom(Slot& slot, size_t bytes) {
  constexpr timespec kNap{0, 200'000};
  for (int64_t deadline = 0;; SystemCall(SYS_nanosleep, &kNap, nullptr)) {
    const uint32_t read = slot.header->read.load(std::memory_order_acquire);
    slot.has_stalled = slot.has_stalled && read == slot.stalled_at;
    if ((slot.written + slot.body_bytes - read) % slot.body_bytes + bytes < slot.body_bytes)
      return true;
    if (deadline == 0) deadline = dowse_now() + kLongestWaitForRoom;
    slot.has_stalled |= dowse_now() > deadline;
    slot.stalled_at = read;
    if (slot.has_stalled) return false;
  }
}

void Append(Slot& slot, std::string_view bytes) {
  char* body = slot.body;
  const size_t first = std::min<size_t>(bytes.size(), slot.body_bytes - slot.written);
  std::copy_n(bytes.data(), first, body + slot.written);
  std::copy_n(bytes.data() + first, bytes.size() - first, body);
  slot.written = (slot.written + bytes.size()) % slot.body_bytes;
}

bool Put(Slot& slot, layout::Header header, std::initializer_list<std::string_view> parts) {
  constexpr std::array<char, 8> kZeros{};
  size_t bytes = sizeof header;
  for (const std::string_view part : parts) bytes += part.size();
  const size_t padding = 8 - bytes % 8;  // At least one, which ends any text.
  header.bytes = bytes + padding;
  if (!AwaitRoom(slot, header.bytes)) return false;
  Append(slot, BytesOf(header));
  for (const std::string_view part : parts) Append(slot, part);
  Append(slot, {kZeros.data(), padding});
  slot.header->written.store(slot.written, std::memory_order_release);
  return true;
}

void ReportDrops(Slot& slot, layout::Header header) {
  const uint64_t dropped = pool->dropped.exchange(0);
  std::array<char, 20> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), dropped).ptr;
  header.type = layout::Type::kLog;
  header.time_ns = dowse_now();
  const layout::Log log{layout::kLogLevels[DOWSE_WARNING], {}, layout::Field<32>("dowse")};
  if (dropped != 0 &&
      !Put(slot, header, {BytesOf(log), {digits.data(), end}, " events found Sysprof's ring full"}))
    pool->dropped += dropped;
}

}  // namespace

bool OpenSysprofRings(int socket) {
  control_socket = socket;
  control_inode = SocketInode(socket);
  if (control_inode == 0) return false;
  const long start = SystemCall(SYS_mmap, nullptr, sizeof(Pool), PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pool = reinterpret_cast<Pool*>(start);
  return start >= 0 && SystemCall(SYS_madvise, start, sizeof(Pool), MADV_WIPEONFORK) == 0;
}

SysprofProcess& ThisSysprofProcess() {
  if (pool->process.pid.load(std::memory_order_relaxed) == 0)
    pool->process.pid = static_cast<int32_t>(SystemCall(SYS_getpid));
  return pool->process;
}

void WriteSysprofFrame(layout::Type type, int64_t time_ns, SysprofOrder order,
                       std::initializer_list<std::string_view> parts) {
  const int cpu = std::max(sched_getcpu(), 0);
  const layout::Header header{0, static_cast<int16_t>(cpu), ThisSysprofProcess().pid, time_ns,
                              type};
  Slot* slot = Borrow(order, cpu);
  if (slot == nullptr) {
    ++pool->dropped;
    return;
  }
  if ((slot->header == nullptr && !Furnish(*slot)) || !Put(*slot, header, parts)) {
    ++pool->dropped;
  } else if (pool->dropped.load(std::memory_order_relaxed) != 0) {
    ReportDrops(*slot, header);
  }
  slot->is_busy.store(false, std::memory_order_release);
}

}  // namespace dowse::api
