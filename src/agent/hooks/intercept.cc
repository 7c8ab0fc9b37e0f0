#include "agent/hooks/intercept.h"

#include <cstring>

#include "agent/attach/late_hooks.h"
#include "agent/hooks/allocation_paths.h"
#include "agent/hooks/mimalloc.h"
#include "agent/hooks/next_allocator.h"
#include "agent/hooks/old_block_watch.h"
#include "agent/linking/loaded_object.h"
#include "agent/patching/site_hooks.h"

namespace dowse::agent {
namespace {

using wire::EntryPoint;
using wire::Shape;

uintptr_t CallWithAll(const CallArguments& given, void* function) {
  using Function = uintptr_t (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
  return reinterpret_cast<Function>(function)(given[0], given[1], given[2], given[3], given[4],
                                              given[5]);
}

// An allocator's functions call each other, and the outermost hook has accounted for all of it. But
// it may also call the program, which may free some other block.
bool IsInnerCall(const EntryPoint& entry, void* original, const void* caller) {
  if (!IsAllocatorsOwnCall(caller)) return false;
  if (!entry.frees() || IsInBuiltInAllocator(reinterpret_cast<uintptr_t>(caller))) return true;
  const link_map* from = ModuleAt(reinterpret_cast<uintptr_t>(caller));
  return from != nullptr &&
         (from == inherited.other_allocator || from == &AgentMap() ||
          from == ModuleAt(OutOfTrampoline(reinterpret_cast<uintptr_t>(original))));
}

class InterceptedCall {
 public:
  InterceptedCall(const EntryPoint& entry, void* original, const CallArguments& arguments,
                  arch::SavedRegisters* registers)
      : entry_(entry), original_(original), arguments_(arguments), registers_(registers) {}

  uintptr_t Run() {
    if (entry_.frees()) {
      RunFreeing();
    } else {
      RunAllocating();
    }
    return result_;
  }

 private:
  void RunAllocating() {
    const auto call = [this](size_t /*bytes*/) { return New(Call()); };
    if (entry_.shape == Shape::kAllocate || entry_.shape == Shape::kAllocatePair) {
      Allocate(bytes(), call);
    } else if (entry_.shape == Shape::kMalloc) {
      Allocate<Contents::kUndefined>(bytes(), call);
    } else if (entry_.shape == Shape::kAllocateInto) {
      Allocate(bytes(), [this](size_t /*bytes*/) { return New(CallInto()); });
    } else if (entry_.shape == Shape::kBookkeeping) {
      Call();
    } else {
      RunThenMeasure();
    }
  }

  void RunThenMeasure() {
    void* given = entry_.shape == Shape::kTextInto ? CallInto() : Call();
    const bool is_text = entry_.shape != Shape::kAllocateSomehow;
    if (given == nullptr || (entry_.shape == Shape::kPath && given == block())) return;
    Allocate(is_text ? std::strlen(static_cast<char*>(given)) + 1
                     : Mimalloc(original_).UsableBytes(given),
             [&](size_t /*bytes*/) { return New(given); });
  }

  void RunFreeing() {
    switch (entry_.shape) {
      case Shape::kReallocate:
        Reallocate(Old(block()), bytes(),
                   [this](void* /*old*/, size_t /*bytes*/) { return New(Call()); });
        return;
      case Shape::kReallocateOrFree:
        return Release(Old(block()), [this](void* /*old*/) {
          Allocate(bytes(), [this](size_t /*bytes*/) { return New(Call()); });
        });
      case Shape::kReallocateInto:
        Reallocate(Old(block() != nullptr ? *static_cast<void**>(block()) : nullptr), bytes(),
                   [this](void* /*old*/, size_t /*bytes*/) { return New(CallInto()); });
        return;
      case Shape::kResize:
        Reallocate(Old(block()), bytes(), [this](void* old, size_t wanted) {
          Call();
          return result_ >= wanted ? New(old) : nullptr;
        });
        return;
      case Shape::kDestroyHeap:
        Mimalloc(original_).ReleaseHeap(block());
        break;
      case Shape::kDestroyHeaps:
        Mimalloc(original_).ReleaseHeapsOf(block());
        break;
      default:
        if (entry_.shape == Shape::kRelease || Mimalloc(original_).Owns(block()))
          return Release(Old(block()), [this](void* /*block*/) { Call(); });
    }
    Call();
  }

  void* block() const { return reinterpret_cast<void*>(arguments_[entry_.block]); }
  size_t bytes() const { return BytesOf(entry_, arguments_); }

  // These show a block to the watch on old ones, and pass it on.
  void* New(void* given) const { return WatchAllocation(usable_size_, given), given; }
  void* Old(void* freed) const { return WatchFree(usable_size_, freed), freed; }

  void* Call() {
    const auto function = reinterpret_cast<uintptr_t>(original_);
    result_ = registers_ != nullptr
                  ? CallWithRecursionGuard(reinterpret_cast<uintptr_t>(registers_), function, 0, 0,
                                           reinterpret_cast<void*>(DowseCallWithRegisters))
                  : CallWithRecursionGuard(reinterpret_cast<uintptr_t>(&arguments_), function, 0, 0,
                                           reinterpret_cast<void*>(CallWithAll));
    return reinterpret_cast<void*>(result_);
  }

  // For a function that returns an error number, and stores the block through its first argument.
  void* CallInto() {
    Call();
    return static_cast<int>(result_) == 0 ? *reinterpret_cast<void**>(arguments_[0]) : nullptr;
  }

  const EntryPoint& entry_;
  void* original_;
  const CallArguments& arguments_;
  arch::SavedRegisters* registers_;
  const UsableSize usable_size_ = UsableSizeFor(original_);
  uintptr_t result_ = 0;
};

}  // namespace

uintptr_t Intercept(const EntryPoint& entry, void* original, const CallArguments& arguments,
                    const void* caller, arch::SavedRegisters* registers) {
  if (IsInnerCall(entry, original, caller))
    return registers != nullptr ? DowseCallWithRegisters(*registers, original, 0, 0)
                                : CallWithAll(arguments, original);
  if (entry.has_offset) NoteAlignment(arguments[entry.size + 1], arguments[entry.size + 2]);
  ForgetStaleCountdown();
  return InterceptedCall(entry, original, arguments, registers).Run();
}

}  // namespace dowse::agent
