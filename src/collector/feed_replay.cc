// The part of a Feed that enters records into the books. Every recorded allocation passes here.
#include <cstring>
#include <string_view>

#include "collector/feed.h"

namespace dowse::collector {
namespace {

using wire::RecordKind;

// Lets the caller flush in the middle of a long run.
constexpr int kMostRecordsAtOnce = 4096;
constexpr ptrdiff_t kPrefetchBytes = 192;
constexpr size_t kDeepestPath = wire::kMaxFrames + 3;

std::string_view NameIn(const wire::ThreadRecord& record) {
  return {record.name.data(), strnlen(record.name.data(), record.name.size())};
}

}  // namespace

bool Feed::Replay(Run& run, uint64_t limit) {
  Books& books = ledger_.books;
  if (run.stream == nullptr) {
    books.AdvanceTo(ledger_.clock.Nanoseconds(run.order / 2));
    end_ns_ = books.Close(account_);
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
    books.AdvanceTo(ledger_.clock.Nanoseconds(record.time));
    bool is_sound = true;
    if (record.kind() == RecordKind::kFree) {
      books.Free(account_, record.operand());
    } else if (record.kind() == RecordKind::kRepeat) {
      const auto& repeat = reinterpret_cast<const wire::RepeatRecord&>(record);
      is_sound = repeat.memo_slot < stream.memo.size() &&
                 stream.memo[repeat.memo_slot] != capture::CellId{};
      if (is_sound)
        books.Allocate(account_, record.operand(),
                       wire::SampledSize::Of(repeat.bytes, repeat.interval),
                       stream.memo[repeat.memo_slot]);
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

// Gives no cell if the record makes no sense.
capture::CellId Feed::FollowStack(Stream& stream, const wire::AllocationRecord& record) {
  std::vector<capture::StackId>& path = stream.path;
  if (record.kept_frames >= path.size() || record.memo_slot >= stream.memo.size()) return {};
  path.resize(record.kept_frames + 1);
  StackTree& tree = ledger_.tree;
  const auto* word = reinterpret_cast<const uint32_t*>(&record + 1);
  for (const uint32_t* const end = word + record.word_count; word != end; ++word) {
    auto frame = static_cast<capture::FrameId>(*word);
    if (!tree.HasFrame(*word)) [[unlikely]] {
      if (*word < wire::kRawAddressFlag || ++word == end) return {};
      frame = tree.FrameAt(ledger_.binaries.GeneratedCode(),
                           uint64_t{word[-1] - wire::kRawAddressFlag} << 32U | *word);
    }
    if (path.size() == kDeepestPath) return {};
    path.push_back(tree.Extend(path.back(), frame));
  }
  return stream.memo[record.memo_slot] =
             ledger_.books.CellFor(account_, stream.thread, path.back());
}

bool Feed::ApplyRare(Stream& stream, const wire::RecordHeader& record) {
  Books& books = ledger_.books;
  switch (record.kind()) {
    case RecordKind::kAllocation: {
      const auto& allocation = reinterpret_cast<const wire::AllocationRecord&>(record);
      const capture::CellId cell = FollowStack(stream, allocation);
      if (cell != capture::CellId{})
        books.Allocate(account_, record.operand(), allocation.size, cell);
      return cell != capture::CellId{};
    }
    case RecordKind::kFreeBeforeRealloc:
      stream.reallocated_address = record.operand();
      stream.reallocated = books.FreeForNow(account_, record.operand());
      return true;
    case RecordKind::kReallocFailed:
      if (stream.reallocated && stream.reallocated_address == record.operand()) {
        books.UndoFree(account_, record.operand(), *stream.reallocated);
      }
      stream.reallocated.reset();
      return true;
    case RecordKind::kStackCopy: {
      const auto& copy = reinterpret_cast<const wire::StackCopyRecord&>(record);
      if (stream.thread == capture::ThreadId{}) return false;
      if (copy.address == 0) return true;
      books.Allocate(account_, copy.address, copy.size,
                     books.CellFor(account_, stream.thread, capture::StackId{copy.ticket}));
      return true;
    }
    case RecordKind::kThreadStart:
      stream.thread = StartThread(reinterpret_cast<const wire::ThreadRecord&>(record));
      stream.memo.assign(wire::kMemoSlots, {});
      return true;
    case RecordKind::kThreadName: {
      const auto& renamed = reinterpret_cast<const wire::ThreadRecord&>(record);
      const auto known = threads_.find(renamed.tid);
      if (known != threads_.end() && thread_count_ <= kMaxThreadsPerProcess) {
        NameThread(known->second, renamed.tid, NameIn(renamed));
      }
      return true;
    }
    default:
      return true;
  }
}

capture::ThreadId Feed::StartThread(const wire::ThreadRecord& record) {
  const bool is_past_limit = thread_count_ >= kMaxThreadsPerProcess;
  const int32_t tid = is_past_limit ? 0 : record.tid;
  capture::ThreadId& thread = threads_[tid];
  if (thread == capture::ThreadId{} || (record.is_second_ring == 0 && !is_past_limit)) {
    ++thread_count_;
    thread = capture::ThreadId{++ledger_.thread_count};
    NameThread(thread, tid, is_past_limit ? "[later threads]" : NameIn(record));
  }
  return thread;
}

void Feed::NameThread(capture::ThreadId thread, int32_t tid, std::string_view name) {
  capture::proto::Thread& row = *ledger_.update.add_threads();
  row.set_id(IndexOf(thread));
  row.set_process(IndexOf(account_.process));
  row.set_tid(tid);
  row.set_name(std::string(name));
}

}  // namespace dowse::collector
