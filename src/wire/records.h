// The records that travel through a ring.
//
// A record's time is also its sequence number. A free is published before the real free and an
// allocation is timed after the real malloc. So whenever one record must precede another, it has
// the earlier time and was visible before the later time was read: a reader that notes the time,
// then merges what is visible up to that time, never sees an effect before its cause.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "arch/registers.h"
#include "wire/backend.h"
#include "wire/interpreter.h"
#include "wire/session.h"

namespace dowse::wire {

enum class RecordKind : uint8_t {
  // Zero is left out, so that blank memory is not a record.
  kPadding = 1,

  // The operand is the block's address.
  kAllocation,
  kRepeat,
  kFree,
  kFreeBeforeRealloc,
  kReallocFailed,  // Takes back the ring's last kFreeBeforeRealloc.

  // The operand is a full ring, whose writer goes on in this one as if nothing had happened.
  kHandover,

  // The operand is the record's length.
  kStackCopy,
  kWalkedStack,
  kCpuSample,
  kSuppliedSample,
  kCustomAllocation,
  kCustomFree,
  kEvent,
  kMapping,
  kThreadStart,
  kThreadName,
  kModuleLoad,
  kModuleUnload,
  kAddresses,
  kOldFree,
  kLeakHint,
  kInterpretedStack,
  kCode,
  kPatchRequest,
  kLockWait,  // These two are in lock_records.h.
  kLockRelease,
};

constexpr uint64_t MakeTag(RecordKind kind, uint64_t operand) {
  return operand << 8U | static_cast<uint8_t>(kind);
}
constexpr size_t PaddedLength(size_t bytes) { return (bytes + 7) & ~size_t{7}; }

struct RecordHeader {
  uint64_t tag;
  uint64_t time;

  RecordKind kind() const { return static_cast<RecordKind>(tag & 0xffU); }
  uint64_t operand() const { return tag >> 8U; }

  // The record that this begins.
  template <typename Record>
  const Record& As() const {
    return reinterpret_cast<const Record&>(*this);
  }
};

inline constexpr uint64_t kMaxBlockBytes = (uint64_t{1} << 46U) - 1;

// One block of this size can make a peak, so the agent tries to record them all.
inline constexpr uint64_t kLargeBlockBytes = 64 << 10;

struct SampledSize {
  uint64_t packed;

  static SampledSize Of(uint64_t bytes, Interval interval) {
    return {bytes << 16U | static_cast<uint16_t>(interval)};
  }
  uint64_t bytes() const { return packed >> 16U & kMaxBlockBytes; }
  Interval interval() const { return static_cast<Interval>(packed & 0xffffU); }
};

// A deeper stack keeps half of this at each end.
inline constexpr size_t kMaxFrames = 1024;

// Frames are numbered by the collector. The lowest numbers say why a stack has a gap or no root.
enum class Marker : uint32_t {
  kHidden,  // One of the agent's own frames, which is left out.
  kFramesOmitted,
  kNoUnwindInfo,
  kLeftTheStack,
  kStackTooLarge,
  kNoAnswer,
  kBinaryMissing,
  kUnsupportedRule,
  kLast = kUnsupportedRule,
};

// Code outside every module takes two words: this flag with the address's high half, then the low.
inline constexpr uint32_t kRawAddressFlag = 1U << 31U;

inline constexpr size_t kMemoSlots = 512;

// A stack that the agent walked, as a change to the one that the ring gave before. It keeps that
// one's outermost frames. Words with the rest follow the record, outermost first.
struct StackChange {
  uint16_t kept_frames;
  uint16_t word_count;
};

template <typename Record>
constexpr size_t LengthWithWords(size_t words) {
  return PaddedLength(sizeof(Record) + sizeof(uint32_t) * words);
}

struct AllocationRecord {
  RecordHeader header;
  SampledSize size;
  StackChange stack;
  uint32_t memo_slot;  // Stands for this stack from now on.

  static constexpr size_t Length(size_t words) { return LengthWithWords<AllocationRecord>(words); }
};
static_assert(sizeof(AllocationRecord) == 32);

// An allocation from a stack that an earlier kAllocation in this ring described.
struct RepeatRecord {
  RecordHeader header;
  uint32_t bytes;
  Interval interval;
  uint16_t memo_slot;
};
static_assert(sizeof(RepeatRecord) == 24);

inline constexpr size_t kMaxStackCopyBytes = 64 << 10;

enum class CopyPurpose : uint8_t {
  kAllocation,   // Of `size` at `address`.
  kSampleStack,  // See below.
  kRuleRequest,  // The thread waits until RingControl::answered is `ticket`.
};

// Registers, followed by the stack. The collector unwinds it and publishes the rules that it used.
//
// Starting programs send thousands, whose outer parts are mostly the same. So a copy can become its
// ring's *base*, and the next such copy leaves out the outer bytes that it shares with that one.
struct StackCopyRecord {
  RecordHeader header;
  uint64_t address;
  SampledSize size;
  arch::RegisterMask known_registers;
  uint32_t ticket;
  uint32_t unload_count;
  CopyPurpose purpose;
  uint8_t holds_whole_stack;
  uint8_t was_interrupted;  // The innermost frame made no call.
  uint8_t bytes_below_sp;
  uint32_t becomes_base;
  uint32_t shared_bytes;
  arch::RegisterValues registers;
};
static_assert(sizeof(StackCopyRecord) ==
              48 + 2 * sizeof(arch::RegisterMask) + sizeof(arch::RegisterValues));
static_assert(arch::kRedZoneBytes <= UINT8_MAX);

// Rarer records have no stack of their own, but belong to the ring's *sample stack*. That is the
// last one given by either of the next two records, or by a copy for CopyPurpose::kSampleStack.

struct WalkedStackRecord {
  RecordHeader header;
  StackChange stack;
  uint32_t was_interrupted;  // As in a copy.

  static constexpr size_t Length(size_t words) { return LengthWithWords<WalkedStackRecord>(words); }
};
static_assert(sizeof(WalkedStackRecord) == 24);

// Followed by addresses, innermost first.
struct AddressesRecord {
  RecordHeader header;
  uint32_t was_interrupted;  // As in a copy. Otherwise the program supplied them.
  uint32_t reserved;
};
static_assert(sizeof(AddressesRecord) == 24);

// What the interpreter runs under the ring's stacks from now on, as a change to the last such
// record. The new frames follow, outermost first.
struct InterpretedStackRecord {
  RecordHeader header;
  uint32_t kept_frames;
  uint32_t is_cut;  // There were more than kMaxInterpretedFrames.
};
static_assert(sizeof(InterpretedStackRecord) == 24);

// Followed by a piece of a code object. The parts come in order and on one ring. After the last,
// `address` means this code on all rings.
struct CodeRecord {
  RecordHeader header;
  uint64_t address;
  int32_t first_line;
  int32_t first_position;  // A frame before it has not begun, and its caller is at work.
  uint16_t piece_bytes;
  CodePart part;
  uint8_t letter_bytes;
  uint16_t is_first;
  uint16_t is_last;
};
static_assert(sizeof(CodeRecord) == 40);

// These four belong to the sample stack.
struct CpuSampleRecord {
  RecordHeader header;
  uint64_t cpu_ns;  // Since the thread's last sample.
};
static_assert(sizeof(CpuSampleRecord) == 24);

struct SuppliedSampleRecord {
  RecordHeader header;
  uint64_t monotonic_ns;
  uint64_t duration_ns;
};
static_assert(sizeof(SuppliedSampleRecord) == 32);

// The free of a block from before the attach, sampled by its usable size.
struct OldFreeRecord {
  RecordHeader header;
  SampledSize size;
};
static_assert(sizeof(OldFreeRecord) == 24);

// A heap that the user has named as a pool has this number, plus its place among those.
inline constexpr uint32_t kFirstPoolHeap = kMaxHeaps + 1;

// In a heap that the program has registered, or in a pool.
struct CustomAllocationRecord {
  RecordHeader header;
  uint64_t id;
  SampledSize size;
  uint32_t heap;
  uint32_t reserved;
};
static_assert(sizeof(CustomAllocationRecord) == 40);

struct CustomFreeRecord {
  RecordHeader header;
  uint64_t id;
  uint32_t heap;
  uint32_t reserved;
};
static_assert(sizeof(CustomFreeRecord) == 32);

enum class MappingKind : uint32_t {
  kGone,
  kOwn,  // Belongs to the sample stack.
  kAllocators,
  kPools,  // An interpreter's, for its objects.
  kBreak   // The program's own sbrk.
};

// Written after the call. By then another thread may have mapped what this one gave up, so kGone
// spares whatever was recorded after `since`.
struct MappingRecord {
  RecordHeader header;
  uint64_t start;
  uint64_t bytes;
  uint64_t since;
  MappingKind kind;
};
static_assert(sizeof(MappingRecord) == 48);

// What the program has called of LeakSanitizer's interface.
enum class LeakHint : uint64_t {
  kIgnoreBlock,  // The one that `address` is in.
  kDisable,      // The thread's new blocks are ignored, until it has enabled as often.
  kEnable,
};

struct LeakHintRecord {
  RecordHeader header;
  uint64_t address;
  LeakHint hint;
};
static_assert(sizeof(LeakHintRecord) == 32);

inline constexpr size_t kMaxGroupBytes = 64;
inline constexpr size_t kMaxNameBytes = 128;
inline constexpr size_t kMaxMessageBytes = 4000;
inline constexpr size_t kMaxLabelDepth = 16;

// A wire::Event. The payload follows, and then group, name and message, each ended by a NUL.
struct EventRecord {
  RecordHeader header;
  uint64_t first;
  uint64_t second;
  uint16_t payload_bytes;
  uint16_t cpu;
  EventType type;
  uint8_t is_flawed;  // Some text was null or too long.
};
static_assert(sizeof(EventRecord) == 40);

// kThreadStart hands the ring to a thread; kThreadName renames any thread of the process.
struct ThreadRecord {
  RecordHeader header;
  int32_t tid;
  uint32_t is_second_ring;  // The thread has been announced on another.
  std::array<char, 16> name;
};
static_assert(sizeof(ThreadRecord) == 40);

inline constexpr size_t kMaxPathBytes = 4096;

// A kModuleLoad or a kPatchRequest, followed by the path.
struct ModuleRecord {
  RecordHeader header;
  uint64_t start;
  uint64_t end;
  uint64_t bias;
  uint16_t path_bytes;
  uint8_t build_id_bytes;
  uint8_t is_permanent;
  uint8_t is_executable;
  uint8_t is_agent;
  uint16_t ticket;  // For the answer to a request. Zero if the agent does not wait for one.
  std::array<uint8_t, 32> build_id;
};
static_assert(sizeof(ModuleRecord) == 80);

struct ModuleUnloadRecord {
  RecordHeader header;
  uint64_t address;  // Anywhere in the module.
};
static_assert(sizeof(ModuleUnloadRecord) == 24);

}  // namespace dowse::wire
