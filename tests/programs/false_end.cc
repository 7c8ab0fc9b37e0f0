// Preloaded into dowse. Each packet is first answered with 0, as Linux may do if the peer closes.
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

[[gnu::constructor]] static void SpareChildren() {
  unsetenv("LD_PRELOAD");  // NOLINT(concurrency-mt-unsafe): there is one thread
}

static bool FeignsEnd(int socket) {
  static thread_local bool has_feigned;
  int type = 0;
  socklen_t length = sizeof type;
  char byte = 0;
  if (getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &length) != 0 || type != SOCK_SEQPACKET ||
      syscall(SYS_recvfrom, socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT, nullptr, nullptr) <= 0)
    return false;
  return has_feigned = !has_feigned;
}

extern "C" ssize_t recvmsg(int socket, msghdr* message, int flags) {
  if (!FeignsEnd(socket)) return syscall(SYS_recvmsg, socket, message, flags);
  message->msg_controllen = 0;
  return 0;
}

extern "C" ssize_t recv(int socket, void* buffer, size_t bytes, int flags) {
  return FeignsEnd(socket) ? 0
                           : syscall(SYS_recvfrom, socket, buffer, bytes, flags, nullptr, nullptr);
}
