#include "agent/hooks/intercept.h"

#include <cstring>

#include "agent/attach/late_hooks.h"
#include "agent/hooks/allocation_paths.h"
#include "agent/hooks/mimalloc.h"
#include "agent/hooks/next_allocator.h"
#include "agent/hooks/old_block_watch.h"
#include "agent/linking/loaded_object.h"

namespace dowse::agent {
namespace {

uintptr_t CallWithAll(const CallArguments& given, void* function) {
  using Function = uintptr_t (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
  return reinterpret_cast<Function>(function)(given[0], given[1], given[2], given[3], given[4],
                                              given[5]);
}

// An allocator's functions call each other, and the outermost hook has accounted for all of it. But
// it may also call the program, which may free some other block.
bool IsInnerCall(const EntryPoint& entry, void* original, uintptr_t caller) {
  if (reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()) >= this_thread.recursion_guard_sp ||
      inherited.executable_code.Contains(caller))
    return false;
  if (!entry.frees()) return true;
  const link_map* from = ModuleAt(caller);
  return from != nullptr && (from == inherited.other_allocator || from == &AgentMap() ||
                             from == ModuleAt(reinterpret_cast<uintptr_t>(original)));
}

class InterceptedCall {
 public:
  InterceptedCall(const EntryPoint& entry, void* original, const CallArguments& arguments)
      : entry_(entry), original_(original), arguments_(arguments) {}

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
    if (entry_.shape == Shape::kAllocate) {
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
  size_t bytes() const {
    const size_t size = arguments_[entry_.size];
    return entry_.count == kNoArgument ? size : ArrayBytes(arguments_[entry_.count], size);
  }

  // These show a block to the watch on old ones, and pass it on.
  void* New(void* given) const { return WatchAllocation(original_, given), given; }
  void* Old(void* freed) const { return WatchFree(original_, freed), freed; }

  void* Call() {
    result_ = CallWithRecursionGuard(reinterpret_cast<uintptr_t>(&arguments_),
                                     reinterpret_cast<uintptr_t>(original_), 0, 0,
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
  uintptr_t result_ = 0;
};

}  // namespace

uintptr_t Intercept(const EntryPoint& entry, void* original, const CallArguments& arguments,
                    const void* caller) {
  if (IsInnerCall(entry, original, reinterpret_cast<uintptr_t>(caller)))
    return CallWithAll(arguments, original);
  if (entry.has_offset) NoteAlignment(arguments[entry.size + 1], arguments[entry.size + 2]);
  ForgetStaleCountdown();
  return InterceptedCall(entry, original, arguments).Run();
}

}  // namespace dowse::agent
