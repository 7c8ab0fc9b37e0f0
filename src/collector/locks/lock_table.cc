#include "collector/locks/lock_table.h"

namespace dowse::collector {

capture::LockId LockTable::IdOf(uint64_t address, capture::proto::Lock::Kind kind) {
  if (known_.size() >= 4 * kMostSingleLocks) known_.clear();
  Known& known = known_[address];
  // The address may have passed to another site's block.
  const Block* block = known.block != 0 ? heap_.blocks.Find(known.block) : nullptr;
  // From outside, a lock of another libc's is only a futex.
  const bool is_futex = kind == capture::proto::Lock::FUTEX;
  if (known.id != capture::LockId{} && (is_futex || !known.is_futex) &&
      (known.block == 0 || (block != nullptr && block->cell == known.block_cell)))
    return known.id;

  known = {.is_futex = is_futex};
  capture::proto::Lock row;
  row.set_process(IndexOf(heap_.process));
  row.set_kind(kind);
  modules_.Refresh();
  if (modules_.Find(pid_, address)) {
    const unwind::Mapping* module = modules_.At(address);
    if (const auto variable =
            names_.VariableAt(capture::ModuleId{module->module}, address - module->bias)) {
      row.set_variable(variable->name);
      row.set_offset(variable->offset);
    }
  } else if (std::tie(block, known.block) = heap_.blocks.Around(address); block != nullptr) {
    row.set_block_cell(IndexOf(known.block_cell = block->cell));
    row.set_offset(address - known.block);
  }
  if (single_count_ < kMostSingleLocks) {
    ++single_count_;
    row.set_address(address);
    return known.id = event_log_.AddLock(row);
  }
  row.clear_offset();
  capture::LockId& shared = shared_[{row.variable(), row.block_cell()}];
  if (shared == capture::LockId{}) shared = event_log_.AddLock(row);
  return known.id = shared;
}

void LockTable::StartOver() {
  modules_.Forget();
  known_.clear();
  shared_.clear();
  single_count_ = 0;
}

}  // namespace dowse::collector
