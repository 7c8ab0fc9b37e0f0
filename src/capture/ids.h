// What the writer and the readers of a capture both count with.
#pragma once

#include <cstdint>

namespace dowse::capture {

enum class ProcessId : uint32_t {};
enum class ThreadId : uint32_t {};
enum class HeapId : uint32_t { kMalloc, kReplaced = 0xfffe, kMappings = 0xffff };
enum class ModuleId : uint32_t {};
enum class FrameId : uint32_t {};
enum class StackId : uint32_t {};
enum class CellId : uint32_t {};
enum class StringId : uint32_t {};
enum class LabelSetId : uint32_t {};
enum class TopicId : uint32_t {};
enum class LockId : uint32_t {};

// Those two have no name, and count something other than allocated blocks.
constexpr bool HoldsBlocks(HeapId heap) {
  return heap != HeapId::kReplaced && heap != HeapId::kMappings;
}

// A sum of weighted samples.
struct Estimate {
  double value = 0;
  double variance = 0;

  Estimate& operator+=(const Estimate& other) {
    value += other.value;
    variance += other.variance;
    return *this;
  }
  Estimate operator-() const { return {-value, -variance}; }
  bool operator==(const Estimate&) const = default;
};

struct Counters {
  Estimate allocated;
  Estimate allocations;
  Estimate live;
  Estimate temporary;
  double live_blocks = 0;

  Counters& operator+=(const Counters& other) {
    allocated += other.allocated;
    allocations += other.allocations;
    live += other.live;
    temporary += other.temporary;
    live_blocks += other.live_blocks;
    return *this;
  }
};

// The name of the empty stack.
inline constexpr const char* kNoStack = "[no stack]";

// The modules of a snapshot's frames, other than its roots.
inline constexpr const char* kFields = "[field]";
inline constexpr const char* kTypes = "[type]";

// The module of code that is in no file.
inline constexpr const char* kGeneratedCode = "[generated code]";

// The module of Python's frames, and the native function that runs them.
inline constexpr const char* kPythonCode = "[python]";
inline constexpr const char* kPythonEvaluator = "_PyEval_EvalFrameDefault";

inline constexpr uint64_t kTemporaryNanoseconds = 1'000'000;
inline constexpr uint32_t kFirstLifetimeBucket = 64;
inline constexpr uint32_t kBucketCount = 128;

}  // namespace dowse::capture
