#include "collector/rings/ring_reader.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "arch/pages.h"
#include "collector/common/wake_writer.h"
#include "wire/shared_memory.h"

namespace dowse::collector {
namespace {

using wire::RecordKind;

constexpr size_t kLongestOtherRecord = 16 << 10;

bool IsEarly(const wire::RecordHeader& record) {
  const RecordKind kind = record.kind();
  if (kind == RecordKind::kEvent)
    return record.As<wire::EventRecord>().type == wire::EventType::kCodeName;
  return kind == RecordKind::kStackCopy || kind == RecordKind::kAddresses ||
         kind == RecordKind::kModuleLoad || kind == RecordKind::kModuleUnload;
}

bool IsWellFormedModule(const wire::RecordHeader& header) {
  if (header.operand() < sizeof(wire::ModuleRecord)) return false;
  const auto& record = reinterpret_cast<const wire::ModuleRecord&>(header);
  return header.operand() == wire::PaddedLength(sizeof record + record.path_bytes) &&
         record.path_bytes <= wire::kMaxPathBytes &&
         record.build_id_bytes <= record.build_id.size();
}

bool IsFramed(size_t length) {
  return length % 8 == 0 && length >= sizeof(wire::RecordHeader) && length <= kLongestOtherRecord;
}

// Zero if the record makes no sense, or does not fit in `available` bytes.
[[gnu::always_inline]] inline size_t CheckedLength(const wire::RecordHeader& record,
                                                   size_t available) {
  const RecordKind kind = record.kind();
  if (kind == RecordKind::kFree) return sizeof record;
  if (kind < RecordKind::kAllocation) return 0;
  if (kind == RecordKind::kAllocation && available < sizeof(wire::AllocationRecord)) return 0;
  const size_t length = LengthOf(record);
  if (length > available) return 0;
  switch (kind) {
    case RecordKind::kAllocation:
    case RecordKind::kRepeat:
    case RecordKind::kFreeBeforeRealloc:
    case RecordKind::kReallocFailed:
    case RecordKind::kHandover:
      return length;
    case RecordKind::kStackCopy:
      return length % 8 == 0 && length - sizeof(wire::StackCopyRecord) <= wire::kMaxStackCopyBytes
                 ? length
                 : 0;
    case RecordKind::kWalkedStack:
      return length >= sizeof(wire::WalkedStackRecord) &&
                     length == wire::WalkedStackRecord::Length(
                                   reinterpret_cast<const wire::WalkedStackRecord&>(record)
                                       .stack.word_count)
                 ? length
                 : 0;
    case RecordKind::kEvent:
      return length >= sizeof(wire::EventRecord) && IsFramed(length) ? length : 0;
    case RecordKind::kAddresses:
      return length % 8 == 0 && length - sizeof(wire::AddressesRecord) <= 8 * wire::kMaxFrames
                 ? length
                 : 0;
    case RecordKind::kThreadStart:
    case RecordKind::kThreadName:
      return length == sizeof(wire::ThreadRecord) ? length : 0;
    case RecordKind::kModuleLoad:
    case RecordKind::kPatchRequest:
      return IsWellFormedModule(record) ? length : 0;
    case RecordKind::kModuleUnload:
      return length == sizeof(wire::ModuleUnloadRecord) ? length : 0;
    default:  // The pipeline knows which other kinds there are, and how long.
      return IsFramed(length) ? length : 0;
  }
}

// Returns the length of the good records at the start of `copy`.
size_t CheckRecords(std::span<std::byte> copy, uint64_t horizon, Batch& batch,
                    std::vector<wire::RecordHeader*>& early_records) {
  size_t at = 0;
  uint64_t last_time = batch.last_time;
  while (at < copy.size() && copy[at] != std::byte{static_cast<uint8_t>(RecordKind::kPadding)}) {
    auto* record = reinterpret_cast<wire::RecordHeader*>(&copy[at]);
    const size_t available = copy.size() - at;
    const size_t length = available < sizeof *record ? 0 : CheckedLength(*record, available);
    if (length == 0) [[unlikely]] {
      batch.is_corrupt = true;
      break;
    }
    if (record->time > horizon) [[unlikely]] {
      batch.next_time = record->time;
      break;
    }
    if (record->kind() >= RecordKind::kStackCopy && IsEarly(*record)) [[unlikely]] {
      early_records.push_back(record);
    }
    last_time = std::max(last_time, record->time);
    at += length;
  }
  batch.last_time = last_time;
  return at;
}

}  // namespace

// Nothing if the positions make no sense.
std::optional<size_t> RingReader::UnreadBytes(size_t ring_bytes) const {
  const uint64_t head = control_->head.load(wire::kLoadHead);
  if (head - tail_ > ring_bytes || head % 8 != 0 ||
      control_->tail.load(std::memory_order_relaxed) != released_) {
    return std::nullopt;
  }
  return head - tail_;
}

// Reads at most as many bytes as `copy` has, and returns the length of the records in it.
size_t RingReader::CopyFromRing(std::span<const std::byte> ring, std::span<std::byte> copy,
                                uint64_t horizon, Batch& batch,
                                std::vector<wire::RecordHeader*>& early_records) {
  const uint64_t head = tail_ + copy.size();
  size_t kept = 0;
  while (tail_ != head && !batch.is_corrupt && batch.next_time == 0) {
    const size_t offset = tail_ % ring.size();
    const size_t bytes = std::min(head - tail_, ring.size() - offset);
    std::memcpy(&copy[kept], &ring[offset], bytes);
    const size_t good = CheckRecords(copy.subspan(kept, bytes), horizon, batch, early_records);
    kept += good;
    // Short of the end for no other reason, it has met padding, which fills the rest of the lap.
    const bool met_padding = good != bytes && !batch.is_corrupt && batch.next_time == 0;
    if (met_padding && offset + bytes != ring.size()) batch.is_corrupt = true;
    tail_ += met_padding && !batch.is_corrupt ? bytes : good;
  }
  return kept;
}

Batch RingReader::Take(std::span<const std::byte> ring, uint64_t horizon,
                       std::pmr::memory_resource& arena,
                       std::vector<wire::RecordHeader*>& early_records) {
  const std::optional<size_t> unread = UnreadBytes(ring.size());
  auto* const copy =
      static_cast<std::byte*>(arena.allocate(backlog_bytes_ + unread.value_or(0), 8));
  Batch batch;
  size_t kept = 0;
  auto piece = backlog_.begin();
  for (; piece != backlog_.end(); ++piece) {
    std::memcpy(copy + kept, piece->records.data(), piece->records.size());
    const size_t good =
        CheckRecords({copy + kept, piece->records.size()}, horizon, batch, early_records);
    kept += good;
    piece->records = piece->records.subspan(good);
    if (!piece->records.empty()) break;
    piece->memory.reset();
  }
  backlog_.erase(backlog_.begin(), piece);
  backlog_bytes_ -= kept;
  batch.is_corrupt = !unread;
  kept += CopyFromRing(ring, {copy + kept, unread.value_or(0)}, horizon, batch, early_records);
  batch.records = {copy, kept};
  return batch;
}

// It stops short of what makes no sense, and leaves that for `Take` to find.
bool RingReader::Save(std::span<const std::byte> ring) {
  const size_t unread = UnreadBytes(ring.size()).value_or(0);
  if (unread < ring.size() / 16) return false;
  // Once the tail has moved, nothing may fail.
  auto memory = std::make_unique_for_overwrite<std::byte[]>(unread);
  std::vector<wire::RecordHeader*> unheeded;
  unheeded.reserve(unread / sizeof(wire::AddressesRecord));
  Piece& piece = backlog_.emplace_back(Piece{std::move(memory)});
  Batch batch;
  const size_t kept = CopyFromRing(ring, {piece.memory.get(), unread}, UINT64_MAX, batch, unheeded);
  piece.records = {piece.memory.get(), kept};
  backlog_bytes_ += kept;
  if (kept == 0) backlog_.pop_back();
  return true;
}

void RingReader::Release(std::span<std::byte> ring, bool frees_pages) {
  // A page can be freed only while the writer has no right to any of it.
  const uint64_t end = frees_pages ? tail_ & ~(kPageBytes - 1) : tail_;
  for (uint64_t at = released_; frees_pages && at < end;) {
    const size_t offset = at % ring.size();
    const size_t bytes = std::min(end - at, ring.size() - offset);
    madvise(&ring[offset], bytes, MADV_REMOVE);
    at += bytes;
  }
  released_ = end;
  control_->tail.store(end, wire::kStoreTail);
  WakeWriter(*control_);
}

}  // namespace dowse::collector
