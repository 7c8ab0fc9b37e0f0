#include "agent/hooks/next_allocator.h"

#include <unwind.h>

#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#include "agent/hooks/allocator_libraries.h"
#include "agent/lifecycle.h"
#include "agent/linking/libc.h"
#include "agent/linking/loaded_object.h"
#include "agent/patching/trampolines.h"
#include "agent/sampling/sample_decision.h"
#include "agent/state.h"

// The personality routine of CallWithRecursionGuard: it runs when an exception passes through. A
// cleanup written in C++ would need the C++ runtime.
extern "C" [[gnu::used]] _Unwind_Reason_Code DowseLeaveRecursionGuard(int /*version*/,
                                                                      _Unwind_Action actions) {
  if ((actions & _UA_CLEANUP_PHASE) != 0) dowse::agent::LeaveRecursionGuard();
  return _URC_CONTINUE_UNWIND;
}

namespace dowse::agent {
namespace {

template <auto Member>
constinit void* unguarded = nullptr;

template <auto Member, typename Result, typename... Arguments>
Result Guarded(Arguments... arguments) {
  // NOLINTNEXTLINE(google-readability-casting): the arguments are pointers or integers
  const std::array<uintptr_t, 4> words{(uintptr_t)arguments...};
  // NOLINTNEXTLINE(google-readability-casting)
  return (Result)CallWithRecursionGuard(words[0], words[1], words[2], words[3], unguarded<Member>);
}

template <auto Member, typename Result, typename... Arguments>
void Bind(Result (*&slot)(Arguments...), const char* name) {
  const Definition found = FindNext(name);
  void* function = unguarded<Member> = PastPatch(found.address);
  // Anybody's entry points may call each other, but the known allocators' free does the work
  // itself. glibc's calls reach no hook, unless it is patched. Even then its malloc makes none.
  const bool is_alone = std::is_void_v<Result> || std::strcmp(name, "malloc") == 0;
  const bool is_direct = found.object == LibcMap()
                             ? (function == found.address && !IsMusl()) || is_alone
                             : std::is_void_v<Result> && found.object != nullptr &&
                                   HasExtensions(LoadedObject(*found.object));
  __atomic_store_n(&slot,
                   is_direct ? reinterpret_cast<Result (*)(Arguments...)>(function)
                             : Guarded<Member, Result, Arguments...>,
                   __ATOMIC_RELEASE);
}

bool HasOwnAllocator() {
  const link_map* first = FindDefinition("malloc", &ExecutableMap()).object;
  return inherited.is_preloaded ? first != &AgentMap() : first == &ExecutableMap();
}

void FreeBeforeStart(void* block) {
  EnsureStarted();
  next.free(block);
}

}  // namespace

constinit Allocator next = [] {
  Allocator allocator{};
  allocator.free = FreeBeforeStart;
  return allocator;
}();

void BindAllocator() {
  Bind<&Allocator::malloc>(next.malloc, "malloc");
  Bind<&Allocator::free>(next.free, "free");
  Bind<&Allocator::calloc>(next.calloc, "calloc");
  Bind<&Allocator::realloc>(next.realloc, "realloc");
  Bind<&Allocator::memalign>(next.memalign, "memalign");
  Bind<&Allocator::aligned_alloc>(next.aligned_alloc, "aligned_alloc");
  Bind<&Allocator::posix_memalign>(next.posix_memalign, "posix_memalign");
  Bind<&Allocator::valloc>(next.valloc, "valloc");
  Bind<&Allocator::pvalloc>(next.pvalloc, "pvalloc");
}

void FindAllocator() {
  BindAllocator();
  inherited.has_own_allocator = HasOwnAllocator();
  if (const link_map* object = FindNext("malloc").object; object != LibcMap())
    inherited.other_allocator = object;
  FindNewAndDelete();
  const LoadedObject executable(ExecutableMap());
  if (const Elf64_Phdr* code = wire::elf::CodeSegment(executable.segments())) {
    const uintptr_t start = executable.bias() + code->p_vaddr;
    inherited.executable_code = {start, start + code->p_memsz};
  }
}

[[gnu::noinline]] uintptr_t CallWithRecursionGuard(uintptr_t first, uintptr_t second,
                                                   uintptr_t third, uintptr_t fourth,
                                                   void* function) {
  asm(".cfi_personality 0x1b, DowseLeaveRecursionGuard");
  // This keeps the chain of frame pointers whole, which a sanitizer behind the hook follows.
  asm("" : : "r"(__builtin_frame_address(0)));
  const uint64_t countdown = this_thread.sampler.Interrupt();
  const uintptr_t outer = std::exchange(this_thread.recursion_guard_sp,
                                        reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()));
  using Function = uintptr_t (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t);
  const uintptr_t result = reinterpret_cast<Function>(function)(first, second, third, fourth);
  this_thread.recursion_guard_sp = outer;
  this_thread.sampler.Resume(countdown);
  return result;
}

}  // namespace dowse::agent
