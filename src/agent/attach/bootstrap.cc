// The entry point of libdowse's file. dowse runs it from a plain mapping of that file, on a thread
// that it has borrowed, so it may use no data and call nothing by name.
#include <atomic>
#include <utility>

#include "agent/system.h"
#include "arch/system_call.h"
#include "wire/attach_request.h"
#include "wire/shared_memory.h"

namespace arch = dowse::arch;
namespace wire = dowse::wire;

extern "C" [[gnu::visibility("hidden")]] void DowseBootstrap(wire::Bootstrap& given);

namespace {

// Other ways to sleep would overwrite what the kernel remembers of the thread's own wait.
[[gnu::always_inline]] inline void Sleep(long nanoseconds) {
  volatile timespec time;
  time.tv_sec = 0;
  time.tv_nsec = nanoseconds;
  arch::SystemCall(SYS_ppoll, nullptr, 0, const_cast<timespec*>(&time), nullptr, 0);
}

// Holds our pid while it is shut.
[[gnu::always_inline]] inline std::atomic<long>& Gate() {
  const uintptr_t page =
      reinterpret_cast<uintptr_t>(DowseBootstrap) & ~(arch::kSmallestPageBytes - 1);
  return *reinterpret_cast<std::atomic<long>*>(page + wire::kGateDistance);
}

// A child that was forked in the middle of our dlopen could never load a library itself.
void WaitAtGate() {
  for (int left = 10'000; left != 0 && Gate() != 0 && Gate() == arch::SystemCall(SYS_getpid);
       --left)
    Sleep(100'000);
}

[[gnu::always_inline]] inline void* FindOrLoadAgent(wire::Bootstrap& given) {
  constexpr int kAsIfPublic = INT32_MIN;
  const bool is_private = given.dlerror == nullptr;
  const int flags = RTLD_NOW | (is_private ? kAsIfPublic : 0);
  if (void* obey = is_private ? nullptr : given.dlsym(RTLD_DEFAULT, given.entry.data()))
    return obey;
  void* library = given.dlopen(given.library.data(), flags | RTLD_NOLOAD);
  if (library == nullptr && given.request.verb == wire::Verb::kAttach) {
    Gate() = arch::SystemCall(SYS_getpid);
    given.keeps_gate = given.register_atfork != nullptr;
    if (given.keeps_gate) given.register_atfork(WaitAtGate, nullptr, nullptr, nullptr);
    library = given.dlopen(given.path.data(), flags);
  }
  return library != nullptr ? given.dlsym(library, given.entry.data()) : nullptr;
}

// The thread may have an error from the loader that it has yet to read.
[[gnu::always_inline]] inline void* LoadKeepingError(wire::Bootstrap& given) {
  if (given.dlerror == nullptr) return FindOrLoadAgent(given);
  void* unknown = nullptr;
  void*& error_state =
      given.dlerror_from_errno == 0
          ? unknown
          : *reinterpret_cast<void**>(reinterpret_cast<char*>(given.errno_location()) +
                                      given.dlerror_from_errno);
  void* const programs_state = std::exchange(error_state, nullptr);
  void* obey = FindOrLoadAgent(given);
  const volatile char* error = given.dlerror();
  for (size_t i = 0; error != nullptr && error[i] != '\0' && i + 1 < given.error.size(); ++i)
    given.error[i] = error[i];
  given.dlerror();
  error_state = programs_state;
  return obey;
}

}  // namespace

extern "C" [[gnu::used]] void DowseBootstrap(wire::Bootstrap& given) {
  const int programs_errno = *given.errno_location();
  Dl_info unused;
  const bool has_agent =
      given.dladdr(reinterpret_cast<void*>(given.obey), &unused, nullptr, nullptr) != 0;
  given.has_begun = true;
  const auto obey =
      has_agent ? given.obey : reinterpret_cast<decltype(given.obey)>(LoadKeepingError(given));
  arch::SystemCall(SYS_close, given.file);
  const wire::Reply reply = obey != nullptr ? obey(&given.request) : wire::Reply::kNotLoaded;
  Gate() = 0;
  *given.errno_location() = programs_errno;
  std::atomic_ref(given.reply).store(reply, std::memory_order_release);

  // The tracer takes the thread back from here. If it has died, returning restores the thread too.
  Sleep(40'000'000);
}
