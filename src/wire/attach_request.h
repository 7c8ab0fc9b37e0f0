// How dowse tells the agent of a running process to start or stop recording.
//
// With ptrace, it maps the agent's file into the process and calls that file's entry point on a
// Bootstrap. Without, it signals an agent that is already there, which then fetches its
// AttachRequest from the socket that the signal names.
#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "wire/patches.h"
#include "wire/session.h"

namespace dowse::wire {

// glibc's SIGSETXID. libc keeps it out of masks, waits and handlers, so programs never see it.
inline constexpr int kAgentSignal = 33;

inline constexpr std::string_view kLibraryFileName = "libdowse.so.1";

// How an injected copy is opened. The detour keeps the name apart from any that a program uses.
inline constexpr std::string_view kInjectedPrefix = "/proc/thread-self/fd/../fd/";

// An agent that can be woken by the signal maps a memfd of this name, which changes if the
// signal does. That poses as a timer's, since exec discards those, and its value is the socket's
// id.
inline constexpr std::string_view kReadyMarker = "dowse-ready-2";

// A prepared process asks here, as it starts, whether a daemon wants it.
inline constexpr uint64_t kDaemonSocketId = 0;
inline constexpr std::string_view kDaemonVariable = "DOWSE_DAEMON=";  // Another id, or "off".

// The agent searches this much of a module's variables for pointers to the allocator. The program
// is paused meanwhile, and the middle of a larger segment is some array.
inline constexpr uint64_t kVariableBytesAtEachEnd = 2 << 20;

enum class Verb : uint32_t { kAttach, kDetach };

// The version comes first in an AttachRequest, and these values never change.
enum class Reply : uint32_t {
  kNone,
  kDone,
  kBusy,    // Another collector is recording it.
  kNotNow,  // The thread was interrupted at a bad place.
  kOtherVersion,
  kUnreachable,
  kNotLoaded,
  kSandboxed,
};

struct AttachRequest {
  uint32_t version = kProtocolVersion;
  Verb verb = Verb::kAttach;
  Config config;                // To detach, only its secret matters.
  PatchPlans* plans = nullptr;  // Only a tracer brings any.
};

// The bootstrap's memory begins with the plain mapping of the file. The gate lies this far past the
// page of the entry point, and the stack follows the gate.
inline constexpr uint64_t kGateDistance = 1 << 20;

struct Bootstrap {
  int (*dladdr)(const void*, Dl_info*, void*, void*);  // An old libc's takes two nulls more.
  void* (*dlopen)(const char*, int);
  void* (*dlsym)(void*, const char*);
  const char* (*dlerror)();  // Null if those three are libc's private ones.
  int* (*errno_location)();
  int (*register_atfork)(void (*)(), void (*)(), void (*)(),
                         void*);        // Null if there is one thread.
  Reply (*obey)(const AttachRequest*);  // Of the agent that it has already, if any.
  int64_t dlerror_from_errno;  // Both are in libc's thread-local storage. Zero if not known.
  int file;
  std::array<char, 48> path;
  std::array<char, 16> library{"libdowse.so.1"};
  std::array<char, 24> entry{"dowse_agent_obey"};
  AttachRequest request;

  bool has_begun;   // Until then it only waits for the loader's lock, and may be taken back.
  bool keeps_gate;  // Forks call the mapping from now on, so it has to stay.
  std::array<char, 200> error;
  Reply reply = Reply::kNone;  // Written last.
};

}  // namespace dowse::wire

extern "C" [[gnu::visibility("default")]] dowse::wire::Reply dowse_agent_obey(
    const dowse::wire::AttachRequest* request);
