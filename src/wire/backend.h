// How libdowse, which programs ship, reaches the agent, which comes with dowse.
//
// The two may be of different releases. So nothing in this file is ever changed; things may only be
// added at an end, and a newer libdowse checks `size` before it uses an addition.
#pragma once

#include <cstddef>
#include <cstdint>

#include "arch/registers.h"

namespace dowse::wire {

enum class EventType : uint8_t {
  kMisuse,
  kSpan,               // first, second: start and end, in ticks.
  kMark,               // first: start. second: duration.
  kLog,                // first: severity. group: domain.
  kMetadata,           // name: key. message: value.
  kFilePart,           // first: number. second: offset, or a FileEnd. payload: bytes.
  kCounterDefinition,  // first: index. second: whether it is a double. message: description.
  kCounterValues,      // payload: pairs of index and value.
  kHeapDefinition,     // first: index.
  kCodeName,           // first: address. second: size. message: name.
  kLabel,              // first: depth. name: key. message: value.
  kLabelEnd,           // first: depth.
};

inline constexpr uint64_t kFileComplete = UINT64_MAX;
inline constexpr uint64_t kFileFailed = UINT64_MAX - 1;
inline constexpr size_t kMaxPayloadBytes = 4096;
inline constexpr uint32_t kMaxCounters = 4096;
inline constexpr uint32_t kMaxHeaps = 256;

struct Event {
  EventType type;
  uint64_t first = 0;
  uint64_t second = 0;
  const char* group = "";  // A null group or name is counted as a flaw.
  const char* name = "";
  const char* message = nullptr;
  const void* payload = nullptr;
  size_t payload_bytes = 0;
};

struct Client {
  int* recording_flag;
  void (*send_definitions)();  // Called once or more for each recording, before any other event.
};

using Backtrace = size_t (*)(uintptr_t*, size_t, void*);

struct Backend {
  size_t size;
  void (*connect)(const Client*);
  uint64_t (*ticks)();
  void (*span)(uint64_t start, const char* group, const char* name, const char* message);
  void (*event)(const Event&);
  void (*sample)(int64_t time, int64_t duration, const uintptr_t* stack, size_t depth);
  void (*allocate)(uint32_t heap, uint64_t id, size_t size, Backtrace, void* context,
                   arch::HookFrame frame);
  void (*free)(uint32_t heap, uint64_t id);
  uint32_t (*begin_label)(const char* key, const char* value);
  void (*end_label)(uint32_t label);
};

}  // namespace dowse::wire

extern "C" [[gnu::visibility("default")]] const dowse::wire::Backend* dowse_agent_backend();
