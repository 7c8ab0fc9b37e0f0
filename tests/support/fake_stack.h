// A thread's stack in an array, with the rules that the collector would publish for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "agent/stacks/stack_walker.h"

namespace dowse::testing {

// A place where a call is made, in a function with this kind of frame.
enum class Site : uint8_t {
  kRoot,
  kSmall,
  kOtherSmall,  // Looks just the same, but for its address.
  kLarge,
  kSavesFp,  // Uses the frame pointer as an ordinary register.
  kFramed,
  kOtherFramed,
  kRealigned,
  kSignal,     // The trampoline, whose caller was interrupted.
  kGenerated,  // Outside every module, with a frame pointer.
  kNeedsCopy,
  kUnpublished,
};

struct Call {
  Site site;
  uint8_t extra_words = 0;  // As from alloca, in the kinds of frame that allow it.
};
using Calls = std::vector<Call>;  // Outermost first.

// What the collector learns of a stack, outermost first: frame numbers, markers and raw addresses.
using Frames = std::vector<uint64_t>;

uintptr_t AddressOf(Site site);
Frames FramesOf(const Calls& calls);

class FakeStack {
 public:
  FakeStack();

  // Makes these calls, and returns the registers in the last. As on a real stack, what earlier
  // calls left behind stays in the locals.
  arch::FrameRegisters Enter(const Calls& calls);

  // Retires every rule, as an unload does, and publishes them again with higher frame numbers.
  void Reload(uint32_t added_to_frames);

  std::span<uintptr_t> words() const { return {memory_.get() + kGuardWords, kWords}; }
  agent::StackBounds bounds() const;
  agent::WalkInputs inputs() const;

 private:
  static constexpr size_t kGuardWords = 1 << 13;
  static constexpr size_t kWords = 1 << 15;
  struct Unmap {
    void operator()(uintptr_t* memory) const;
  };

  std::unique_ptr<uintptr_t, Unmap> memory_;
  uint32_t unload_count_ = 0;
};

// A thread's walker, together with what the collector remembers of its records.
class FakeRecorder {
 public:
  explicit FakeRecorder(const FakeStack& stack);

  // Both give nothing if the walk does not finish.
  Frames Walk(arch::FrameRegisters leaf, bool must_finish = false);
  Frames RepeatOrWalk(arch::FrameRegisters leaf);  // As for an allocation.

  agent::StackWalker& walker() { return *walker_; }
  wire::StackChange last_change() const { return last_change_; }
  size_t repeats() const { return repeats_; }

 private:
  Frames Receive();

  const FakeStack& stack_;
  std::unique_ptr<agent::StackWalker> walker_ = std::make_unique<agent::StackWalker>();
  Frames last_;
  wire::StackChange last_change_{};
  std::vector<Frames> memo_ = std::vector<Frames>(wire::kMemoSlots);
  size_t repeats_ = 0;
};

}  // namespace dowse::testing
