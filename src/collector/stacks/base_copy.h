// A ring's base: the last stack copy that later ones may leave their outer part to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "arch/registers.h"
#include "capture/ids.h"
#include "unwind/machine.h"
#include "wire/records.h"

namespace dowse::collector {

inline unwind::StackCopy StackIn(const wire::StackCopyRecord& record) {
  return {
      record.registers[arch::kSp] - record.bytes_below_sp,
      {reinterpret_cast<const std::byte*>(&record + 1), record.header.operand() - sizeof record}};
}

class BaseCopy {
 public:
  struct Step {
    arch::FrameRegisters at;
    capture::FrameId frame;
  };

  // Makes the record the base, and gives its whole stack, which lasts until the next call. Nothing
  // if the record makes no sense.
  std::optional<unwind::StackCopy> Apply(const wire::StackCopyRecord& record);

  // If the last base was unwound through this very frame, and nothing beyond it has changed, gives
  // the steps from the root to it. Ask for frames innermost first.
  std::span<const Step> StepsTo(const arch::FrameRegisters& at);

  // The base has been unwound: first by `inner`, innermost first, and then by `met` known steps.
  void SetSteps(std::span<const Step> inner, size_t met);
  void ForgetSteps() { steps_.clear(); }

  uint64_t held_bytes() const { return bytes_.capacity() + steps_.capacity() * sizeof(Step); }

 private:
  std::vector<std::byte> bytes_;  // The stack is at its end.
  size_t size_ = 0;
  uint64_t end_ = 0;
  uint32_t unload_count_ = 0;
  std::vector<Step> steps_;  // Outermost first.
};

}  // namespace dowse::collector
