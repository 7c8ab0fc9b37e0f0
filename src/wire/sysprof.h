// Sysprof's frames, as its files and its rings hold them, and its control protocol.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace dowse::wire::sysprof {

// Its value is a stream socket. The answer to a request is one byte, with a ring's descriptor.
inline constexpr std::string_view kControlVariable = "SYSPROF_CONTROL_FD";
inline constexpr std::string_view kRingRequest("CreatRing\0", 10);

// On the first page; the body follows. Frames straddle its end, and equal positions mean empty.
struct RingHeader {
  std::atomic<uint32_t> read;
  std::atomic<uint32_t> written;
  uint32_t body_offset;
  uint32_t body_bytes;
};

inline constexpr uint32_t kMagic = 0xFDCA975E;

struct FileHeader {
  uint32_t magic = kMagic;
  uint8_t version = 1;
  uint8_t flags = 1;  // The lowest bit means little-endian.
  uint16_t padding = 0;
  std::array<char, 64> utc_time{};
  int64_t start_ns = 0;  // All times are CLOCK_MONOTONIC.
  int64_t end_ns = 0;
  std::array<uint8_t, 168> reserved{};
};
static_assert(sizeof(FileHeader) == 256);

enum class Type : uint8_t {
  kSample = 2,
  kMap,
  kProcess,
  kFork,
  kExit,
  kJitMap,
  kCounterDefinitions,
  kCounterValues,
  kMark,
  kMetadata,
  kLog,
  kFileChunk,
  kAllocation,
  kOverlay,
  kRingEnd = 0xff,
};

inline constexpr size_t kMostFrameBytes = 65528;

struct Header {
  uint16_t bytes = 0;  // Of the whole frame; a multiple of eight.
  int16_t cpu = -1;
  int32_t pid = -1;
  int64_t time_ns = 0;
  Type type{};
  std::array<uint8_t, 7> padding{};
};
static_assert(sizeof(Header) == 24);

// Each of these follows a header. The comments say what follows it in turn.

struct Sample {  // Addresses, innermost first.
  static constexpr Type kType = Type::kSample;
  uint16_t depth;
  uint16_t padding;
  int32_t tid;
};

struct Map {  // The path, and perhaps "@" and a build id in hex as a second string.
  static constexpr Type kType = Type::kMap;
  uint64_t start;
  uint64_t end;
  uint64_t offset;
  uint64_t inode;
};

struct JitMap {  // Unaligned pairs of an address and a string.
  static constexpr Type kType = Type::kJitMap;
  uint32_t count;
};

struct CounterDefinitions {  // Counters.
  static constexpr Type kType = Type::kCounterDefinitions;
  uint16_t count;
  std::array<uint16_t, 3> padding;
};

struct Counter {
  std::array<char, 32> group;
  std::array<char, 32> name;
  std::array<char, 52> description;
  uint32_t id : 24;
  uint32_t is_double : 8;
  int64_t first_value;
};
static_assert(sizeof(Counter) == 128);

struct CounterValues {  // Groups.
  static constexpr Type kType = Type::kCounterValues;
  uint16_t count;
  std::array<uint16_t, 3> padding;
};

struct CounterGroup {
  std::array<uint32_t, 8> ids;  // Zero is unused.
  std::array<int64_t, 8> values;
};

struct Mark {  // The message.
  static constexpr Type kType = Type::kMark;
  int64_t duration_ns;
  std::array<char, 24> group;
  std::array<char, 40> name;
};

struct Metadata {  // The value.
  static constexpr Type kType = Type::kMetadata;
  std::array<char, 40> key;
};

struct Log {  // The message.
  static constexpr Type kType = Type::kLog;
  uint16_t level;
  std::array<uint16_t, 3> padding;
  std::array<char, 32> domain;
};

struct FileChunk {  // The bytes.
  static constexpr Type kType = Type::kFileChunk;
  uint16_t flags;  // The lowest bit marks the last chunk.
  uint16_t bytes;
  std::array<char, 256> path;
};

struct Allocation {  // Addresses, innermost first.
  static constexpr Type kType = Type::kAllocation;
  uint64_t address;
  int64_t bytes;  // Not positive for a free.
  int32_t tid;
  uint16_t depth;
  uint16_t padding;
};

// Addresses from here on only say whether kernel or user code follows.
inline constexpr uint64_t kFirstContextMarker = ~uint64_t{4094};
inline constexpr uint64_t kUserContext = ~uint64_t{511};
inline constexpr uint64_t kJitAddresses = uint64_t{0xe} << 60U;

// GLib's levels for our severities. In GLib it is "error" that is fatal, and "critical" that is
// not.
inline constexpr std::array<uint16_t, 5> kLogLevels = {128, 64, 16, 8, 4};

// Leaves room for the NUL, and cuts no character in two.
template <size_t Size>
constexpr std::array<char, Size> Field(std::string_view text) {
  size_t length = text.size() < Size ? text.size() : Size - 1;
  while (length != 0 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;
  std::array<char, Size> field{};
  for (size_t i = 0; i < length; ++i) field[i] = text[i];
  return field;
}

}  // namespace dowse::wire::sysprof
