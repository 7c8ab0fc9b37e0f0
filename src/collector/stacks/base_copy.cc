#include "collector/stacks/base_copy.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace dowse::collector {

std::optional<unwind::StackCopy> BaseCopy::Apply(const wire::StackCopyRecord& record) {
  const unwind::StackCopy sent = StackIn(record);
  const size_t shared = record.shared_bytes;
  const size_t size = sent.bytes.size() + shared;
  if (shared > size_ || size > wire::kMaxStackCopyBytes ||
      (shared != 0 && sent.start + size != end_))
    return std::nullopt;
  if (size > bytes_.size()) bytes_.insert(bytes_.begin(), std::bit_ceil(size) - bytes_.size(), {});
  const std::span whole = std::span(bytes_).last(size);
  std::copy_n(sent.bytes.data(), sent.bytes.size(), whole.data());
  size_ = size;
  end_ = sent.start + size;

  if (std::exchange(unload_count_, record.unload_count) != record.unload_count || shared == 0)
    steps_.clear();
  while (!steps_.empty() && steps_.back().at.sp < end_ - shared) steps_.pop_back();
  return unwind::StackCopy{sent.start, whole};
}

std::span<const BaseCopy::Step> BaseCopy::StepsTo(const arch::FrameRegisters& at) {
  while (!steps_.empty() && steps_.back().at.sp < at.sp) steps_.pop_back();
  if (steps_.empty()) return {};
  const arch::FrameRegisters& known = steps_.back().at;
  const bool is_same = known.sp == at.sp && known.pc == at.pc && known.fp == at.fp;
  return is_same ? std::span<const Step>(steps_) : std::span<const Step>();
}

void BaseCopy::SetSteps(std::span<const Step> inner, size_t met) {
  steps_.resize(met);
  // The innermost frame made no call, and may keep words below its stack pointer.
  if (!inner.empty()) steps_.insert(steps_.end(), inner.rbegin(), inner.rend() - 1);
}

}  // namespace dowse::collector
