// The part of a Pipeline that enters records into the aggregator. Every recorded allocation passes here.
#include <cstring>
#include <string_view>

#include "collector/processes/pipeline.h"

namespace dowse::collector {
namespace {

using wire::RecordKind;

static_assert(IndexOf(wire::Marker::kLast) == capture::proto::CUT_UNSUPPORTED_RULE);

// Lets the caller flush in the middle of a long run.
constexpr int kMostRecordsAtOnce = 4096;
constexpr ptrdiff_t kPrefetchBytes = 192;
constexpr size_t kDeepestPath = wire::kMaxFrames + 3;

std::string_view NameIn(const wire::ThreadRecord& record) {
  return {record.name.data(), strnlen(record.name.data(), record.name.size())};
}

}  // namespace

bool Pipeline::Replay(Run& run, uint64_t limit) {
  Aggregator& aggregator = ledger_.aggregator;
  if (run.stream == nullptr) {
    aggregator.AdvanceTo(ledger_.clock.Nanoseconds(run.order / 2));
    Close();
    return false;
  }
  Stream& stream = *run.stream;
  const std::byte* next = run.next;
  for (int left = kMostRecordsAtOnce;; --left) {
    const auto& record = *reinterpret_cast<const wire::RecordHeader*>(next);
    // In a large heap, nearly every block is a cache miss.
    for (const auto* end = next + std::min(kPrefetchBytes, run.end - next); run.prefetched < end;) {
      const auto& coming = *reinterpret_cast<const wire::RecordHeader*>(run.prefetched);
      if (coming.kind() <= RecordKind::kFree) account_.blocks.Prefetch(coming.operand());
      run.prefetched += LengthOf(coming);
    }
    aggregator.AdvanceTo(ledger_.clock.Nanoseconds(record.time));
    bool is_sound = true;
    if (record.kind() == RecordKind::kFree) {
      aggregator.Free(account_, record.operand());
    } else if (record.kind() == RecordKind::kRepeat) {
      const auto& repeat = reinterpret_cast<const wire::RepeatRecord&>(record);
      is_sound = repeat.memo_slot < stream.memo.size() &&
                 stream.memo[repeat.memo_slot].cell != capture::CellId{};
      if (is_sound) {
        Memorized& known = stream.memo[repeat.memo_slot];
        const Owner& owner = stream.thread->owner;
        if (known.labels != owner.labels) [[unlikely]] {
          known = {known.stack, owner.labels, aggregator.CellFor(account_, owner, known.stack)};
        }
        aggregator.Allocate(account_, record.operand(),
                       wire::SampledSize::Of(repeat.bytes, repeat.interval), known.cell);
      }
    } else {
      is_sound = ApplyRare(stream, record);
    }
    if (!is_sound) [[unlikely]] {
      NoteCorruption();
      return false;
    }
    next += LengthOf(record);
    if (next == run.end) return false;
    const uint64_t order = OrderOf(*reinterpret_cast<const wire::RecordHeader*>(next));
    if (order > limit || left == 0) {
      run.next = next;
      run.order = order;
      return true;
    }
  }
}

// From here on, false means that the record makes no sense.
bool Pipeline::FollowStack(Stream& stream, wire::StackChange change, const void* words) {
  std::vector<capture::StackId>& path = stream.path;
  if (change.kept_frames >= path.size()) return false;
  path.resize(change.kept_frames + 1);
  capture::StackTree& tree = ledger_.tree;
  const auto* word = static_cast<const uint32_t*>(words);
  for (const uint32_t* const end = word + change.word_count; word != end; ++word) {
    capture::FrameId frame{};
    if (agent_frames_.Has(*word)) [[likely]] {
      frame = agent_frames_.FrameOf(*word);
    } else {
      if (*word < wire::kRawAddressFlag || ++word == end) return false;
      frame = generated_code_.FrameAt(uint64_t{word[-1] - wire::kRawAddressFlag} << 32U | *word);
    }
    if (path.size() == kDeepestPath) return false;
    path.push_back(tree.Extend(path.back(), frame));
  }
  return true;
}

bool Pipeline::ApplyWalked(Stream& stream, const wire::AllocationRecord& record) {
  if (record.memo_slot >= wire::kMemoSlots || !FollowStack(stream, record.stack, &record + 1))
    return false;
  const capture::StackId stack = stream.path.back();
  const Owner& owner = stream.thread->owner;
  const capture::CellId cell = ledger_.aggregator.CellFor(account_, owner, stack);
  stream.memo.resize(wire::kMemoSlots);
  stream.memo[record.memo_slot] = {stack, owner.labels, cell};
  ledger_.aggregator.Allocate(account_, record.header.operand(), record.size, cell);
  return true;
}

bool Pipeline::ApplyWalked(Stream& stream, const wire::WalkedStackRecord& record) {
  if (!FollowStack(stream, record.stack, &record + 1)) return false;
  const capture::StackId stack = stream.path.back();
  const bool is_in_agent =
      record.was_interrupted != 0 && stream.path.size() > 1 && stream.path.end()[-2] == stack;
  stream.sample_stack =
      is_in_agent
          ? ledger_.tree.Extend(stack, capture::StackTree::FrameOf(capture::proto::CUT_IN_AGENT))
          : stack;
  return true;
}

bool Pipeline::ApplyCopy(Stream& stream, const wire::StackCopyRecord& record) {
  Aggregator& aggregator = ledger_.aggregator;
  switch (record.purpose) {
    case wire::CopyPurpose::kAllocation:
      aggregator.Allocate(account_, record.address, record.size,
                     aggregator.CellFor(account_, stream.thread->owner, resolved_[&record.header]));
      return true;
    case wire::CopyPurpose::kSampleStack:
      stream.sample_stack = resolved_[&record.header];
      return true;
    case wire::CopyPurpose::kRuleRequest:
      return true;
  }
  return false;
}

bool Pipeline::ApplyRare(Stream& stream, const wire::RecordHeader& record) {
  Aggregator& aggregator = ledger_.aggregator;
  if (record.kind() == RecordKind::kHandover) {
    if (record.operand() >= streams_.size()) return false;
    std::swap(stream, streams_[record.operand()]);
    return true;
  }
  if (stream.thread == nullptr && record.kind() != RecordKind::kThreadStart) return false;
  switch (record.kind()) {
    case RecordKind::kAllocation:
      return ApplyWalked(stream, reinterpret_cast<const wire::AllocationRecord&>(record));
    case RecordKind::kWalkedStack:
      return ApplyWalked(stream, reinterpret_cast<const wire::WalkedStackRecord&>(record));
    case RecordKind::kCpuSample:
      BookCpuSample(stream, reinterpret_cast<const wire::CpuSampleRecord&>(record).cpu_ns);
      return true;
    case RecordKind::kSuppliedSample: {
      const auto& sample = reinterpret_cast<const wire::SuppliedSampleRecord&>(record);
      ledger_.event_log.AddSample(
          aggregator.CellFor(account_, stream.thread->owner, stream.sample_stack),
          capture::proto::Samples::SUPPLIED, ledger_.clock.FromMonotonic(sample.monotonic_ns),
          sample.duration_ns);
      return true;
    }
    case RecordKind::kCustomAllocation: {
      const auto& block = reinterpret_cast<const wire::CustomAllocationRecord&>(record);
      if (ProcessHeap* account = events_.AccountOf(block.heap)) {
        aggregator.Allocate(*account, block.id, block.size,
                       aggregator.CellFor(*account, stream.thread->owner, stream.sample_stack));
      }
      return true;
    }
    case RecordKind::kCustomFree: {
      const auto& block = reinterpret_cast<const wire::CustomFreeRecord&>(record);
      if (ProcessHeap* account = events_.AccountOf(block.heap);
          account != nullptr && !aggregator.Free(*account, block.id))
        ++unmatched_frees_;
      return true;
    }
    case RecordKind::kMapping:
      return mappings_.Apply(reinterpret_cast<const wire::MappingRecord&>(record),
                             stream.thread->owner, stream.sample_stack);
    case RecordKind::kEvent:
      events_.Take(reinterpret_cast<const wire::EventRecord&>(record), *stream.thread);
      return true;
    case RecordKind::kFreeBeforeRealloc:
      stream.reallocated_time = record.time;
      stream.reallocated_address = record.operand();
      stream.reallocated = aggregator.FreeForNow(account_, record.operand());
      return true;
    case RecordKind::kReallocFailed:
      if (stream.reallocated && stream.reallocated_address == record.operand()) {
        aggregator.UndoFree(account_, record.operand(), *stream.reallocated);
      }
      stream.reallocated.reset();
      return true;
    case RecordKind::kStackCopy:
      return ApplyCopy(stream, reinterpret_cast<const wire::StackCopyRecord&>(record));
    case RecordKind::kAddresses:
      stream.sample_stack = resolved_[&record];
      return true;
    case RecordKind::kThreadStart: {
      const auto& start = reinterpret_cast<const wire::ThreadRecord&>(record);
      stream.thread = threads_.Introduce(start.tid, NameIn(start), start.is_second_ring != 0);
      stream.memo.clear();
      return true;
    }
    case RecordKind::kThreadName: {
      const auto& renamed = reinterpret_cast<const wire::ThreadRecord&>(record);
      threads_.Rename(renamed.tid, NameIn(renamed));
      return true;
    }
    default:
      return true;
  }
}

}  // namespace dowse::collector
