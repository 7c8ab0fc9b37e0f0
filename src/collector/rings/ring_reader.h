// The collector's end of a ring. The program may overwrite any of it at any moment, so records are
// first copied and then checked, and only the copy is used.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "wire/ring.h"

namespace dowse::collector {

// Of a record that has been checked.
inline size_t LengthOf(const wire::RecordHeader& record) {
  if (record.kind() == wire::RecordKind::kAllocation) {
    return wire::AllocationRecord::Length(
        reinterpret_cast<const wire::AllocationRecord&>(record).stack.word_count);
  }
  if (record.kind() == wire::RecordKind::kRepeat) return sizeof(wire::RepeatRecord);
  return record.kind() < wire::RecordKind::kStackCopy ? sizeof record : record.operand();
}

struct Batch {
  std::span<std::byte> records;  // Whole, and without padding.
  uint64_t last_time = 0;
  uint64_t next_time = 0;  // Of a record past the horizon, which stays in the ring; else zero.
  bool is_corrupt = false;
};

class RingReader {
 public:
  explicit RingReader(wire::RingControl& control) : control_(&control) {}

  bool HasNews() const {
    return control_->head.load(std::memory_order_relaxed) != tail_ || backlog_bytes_ != 0;
  }

  // Copies the records up to `horizon` into `arena`. Stacks to unwind and news of code, which need
  // work before their turn comes, are also added to `early_records`.
  Batch Take(std::span<const std::byte> ring, uint64_t horizon, std::pmr::memory_resource& arena,
             std::vector<wire::RecordHeader*>& early_records);

  // Moves the ring's records into a private backlog, which `Take` reads first. False if there are
  // too few to be worth it.
  bool Save(std::span<const std::byte> ring);
  size_t backlog_bytes() const { return backlog_bytes_; }

  // Gives the space of what was taken back to the writer. With `frees_pages` the memory goes back
  // to the system as well.
  void Release(std::span<std::byte> ring, bool frees_pages);

  void Mute(bool is_muted) {
    control_->is_muted.store(is_muted ? 1 : 0, std::memory_order_relaxed);
  }

  uint64_t dropped() const { return control_->dropped.load(std::memory_order_relaxed); }

 private:
  struct Piece {
    std::unique_ptr<std::byte[]> memory;
    std::span<std::byte> records;
  };

  std::optional<size_t> UnreadBytes(size_t ring_bytes) const;
  size_t CopyFromRing(std::span<const std::byte> ring, std::span<std::byte> copy, uint64_t horizon,
                      Batch& batch, std::vector<wire::RecordHeader*>& early_records);

  wire::RingControl* control_;
  uint64_t tail_ = 0;
  uint64_t released_ = 0;
  std::vector<Piece> backlog_;
  size_t backlog_bytes_ = 0;
};

}  // namespace dowse::collector
