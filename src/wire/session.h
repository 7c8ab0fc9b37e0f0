// How an agent joins a recording.
//
// The launcher puts a Config into the environment. Each process image then creates its own shared
// memory, sends it with a Hello over a Unix socket, closes the socket and carries on without
// waiting for an answer, so a stopped collector cannot hold up a program's start.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace dowse::wire {

// Raise this when any layout or meaning in src/wire changes. Config and Hello begin with it, so
// that a mismatch can always be recognised.
inline constexpr uint32_t kProtocolVersion = 7;

inline constexpr std::string_view kConfigVariable = "DOWSE_SESSION=";
inline constexpr std::string_view kPreloadVariable = "LD_PRELOAD=";
inline constexpr std::string_view kAgentFileName = "libdowse-preload.so";

enum class WhenFull : uint8_t { kAdapt, kWait, kDrop, kStop };
enum class ClockKind : uint8_t { kCycleCounter, kMonotonic };

// A mean sampling interval as a 16-bit float, so that every sample can carry its own.
enum class Interval : uint16_t { kExact = 0 };
inline constexpr uint64_t kMaxIntervalBytes = uint64_t{1} << 32;

constexpr uint64_t IntervalBytes(Interval interval) {
  const auto code = static_cast<uint16_t>(interval);
  return static_cast<uint64_t>(code & 0x7ffU) << (code >> 11U);
}

// Keeps 11 significant bits.
constexpr Interval IntervalOf(uint64_t bytes) {
  unsigned exponent = 0;
  for (; bytes > 0x7ff; bytes >>= 1U) ++exponent;
  return static_cast<Interval>(exponent << 11U | bytes);
}

// Which heaps are recorded, and how finely, where that differs between them.
inline constexpr Interval kHeapLeftOut{0xffff};
inline constexpr size_t kMaxHeapChoices = 64;
struct HeapChoice {
  uint16_t name_hash = 0;
  Interval interval{};
};

inline constexpr int32_t kOwnPid = -1;  // For `only_pid`, in a process that is attached to.

struct Config {
  uint32_t version = kProtocolVersion;
  uint32_t ring_bytes = 0;
  uint64_t socket_id = 0;  // Public: abstract socket names are listed in /proc.
  uint64_t secret = 0;     // Proves that a process descends from the launcher.
  uint64_t seed = 0;
  uint64_t ancestor_key = 0;  // Of the image that restored this variable, if any did.
  uint32_t ticks_per_microsecond = 0;
  uint32_t collector_uid = 0;
  int32_t only_pid = 0;      // Zero follows every descendant.
  int32_t launched_pid = 0;  // Of the command that `dowse run` started.
  Interval interval = Interval::kExact;
  uint8_t auto_interval = 0;
  WhenFull when_full = WhenFull::kAdapt;
  ClockKind clock = ClockKind::kMonotonic;
  uint8_t ignores_heap = 0;
  uint8_t leaf_only = 0;
  uint8_t chooses_threads = 0;
  uint32_t cpu_period_ns = 0;       // Zero takes no CPU samples.
  uint32_t longest_wait_us = 0;     // On a full ring. Zero leaves it to the agent.
  uint32_t widens_below_bytes = 0;  // The interval doubles while a ring has less room than this,
  Interval widest_interval = Interval::kExact;  // up to here.
  uint8_t is_always_exact = 0;                  // Sums up the fields above, for the hooks.
  uint8_t finds_leaks = 0;
  uint8_t has_pools = 0;
  uint8_t watches_locks = 0;
  std::array<uint8_t, 6> reserved{};
  uint8_t chooses_heaps = 0;  // The rest is for the program's own heaps.
  uint8_t heap_count = 0;
  Interval other_heaps = Interval::kExact;
  std::array<HeapChoice, kMaxHeapChoices> heaps{};
};
static_assert(sizeof(Config) == 352);

// Why dowse cannot see a process's heap.
enum class Obstacle : uint8_t {
  kNone,
  kStatic,
  kSetuid,
  kOtherArchitecture = 4,  // The numbers are as in the capture.
  kAgentUnreadable,
  kOwnAllocator,
  kNoSharedMemory,
  kAttachedParent = 12,
  kLast = kAttachedParent,
};

enum class HelloKind : uint8_t {
  kNewImage,
  kForked,
  kUnseenExec,  // The sender is about to exec something that the agent cannot enter.
  kUnseenSpawn,
  kExecFailed,  // Withdraws kUnseenExec.
  kAttached,
  kLast = kAttached,
};

// Followed by the command line as NUL-terminated words. Carries a pidfd for the process and, when
// it can be recorded, its shared memory and its executable.
struct Hello {
  uint32_t version = kProtocolVersion;
  HelloKind kind = HelloKind::kNewImage;
  Obstacle obstacle = Obstacle::kNone;
  uint16_t was_running = 0;  // It may hold blocks that were never seen.
  uint64_t secret = 0;
  uint64_t time = 0;
  uint64_t key = 0;  // Names this image. Unlike a pid, it is the same in every namespace.
  uint64_t parent_key = 0;
  int32_t parent_pid = 0;
  int32_t spawned_pid = 0;
};
static_assert(sizeof(Hello) == 48);

inline constexpr size_t kMaxHelloDescriptors = 3;
inline constexpr size_t kMaxCommandBytes = 4096;

inline constexpr std::string_view kHexDigits = "0123456789abcdef";

// Writes two digits per byte.
inline void WriteHex(const void* bytes, size_t size, char* text) {
  for (size_t i = 0; i < size; ++i) {
    const uint8_t byte = static_cast<const uint8_t*>(bytes)[i];
    text[2 * i] = kHexDigits[byte >> 4U];
    text[2 * i + 1] = kHexDigits[byte & 15U];
  }
}

// Returns the number of digits, which leave out the unused heap choices.
inline size_t WriteConfig(const Config& config, char* text) {
  const size_t bytes = offsetof(Config, heaps) + config.heap_count * sizeof(HeapChoice);
  WriteHex(&config, bytes, text);
  return 2 * bytes;
}

inline bool ReadConfig(std::string_view text, Config& config) {
  if (text.size() < 2 * offsetof(Config, heaps) || text.size() > 2 * sizeof config) return false;
  auto* bytes = reinterpret_cast<uint8_t*>(&config);
  for (size_t i = 0; i < text.size(); ++i) {
    const size_t digit = kHexDigits.find(text[i]);
    if (digit == std::string_view::npos) return false;
    bytes[i / 2] = static_cast<uint8_t>(bytes[i / 2] << 4U | digit);
  }
  return config.version == kProtocolVersion && config.heap_count <= kMaxHeapChoices;
}

// Lets a word stand for an id.
constexpr uint64_t HashOf(const char* word) {
  uint64_t id = 0;
  for (; *word != '\0'; ++word) id = (id ^ static_cast<uint8_t>(*word)) * 0x100000001b3;
  return id;
}

constexpr uint16_t HeapHashOf(const char* name) { return HashOf(name) >> 32U; }

struct SocketAddress {
  explicit SocketAddress(uint64_t socket_id) {
    constexpr std::string_view kPrefix = "dowse-";
    char* name = address.sun_path + 1;  // The leading NUL makes the name abstract.
    for (const char letter : kPrefix) *name++ = letter;
    WriteHex(&socket_id, sizeof socket_id, name);
    length = offsetof(sockaddr_un, sun_path) + 1 + kPrefix.size() + 2 * sizeof socket_id;
  }

  sockaddr_un address{AF_UNIX, {}};
  socklen_t length;
};

}  // namespace dowse::wire
