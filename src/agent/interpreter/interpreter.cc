#include "agent/interpreter/interpreter.h"

#include "agent/interpreter/python_allocator.h"
#include "agent/interpreter/python_frames.h"
#include "agent/interpreter/python_runtime.h"
#include "agent/linking/loader.h"
#include "agent/start_values.h"

namespace dowse::agent {
namespace {

constinit std::atomic<uint32_t> tid_offset = 0;

// Whoever finds another at work leaves the work to that one.
template <typename Work>
void UnlessBusy(Work work) {
  if (session.is_hooking_interpreter.exchange(true)) return;
  work();
  session.is_hooking_interpreter = false;
}

// A process has one interpreter at a time, as far as dowse is concerned.
void AdoptIfFirst(const link_map& map) {
  if (cpython.IsLoaded()) return;
  const PythonRuntime found = PythonIn(map);
  if (found.module == nullptr) return;
  inherited.has_interpreter = false;
  cpython = found;
  // glibc describes this field for debuggers by its size, count and offset.
  if (const Elf64_Sym* field = LoadedObject(*LibcMap()).Find("_thread_db_pthread_tid", true))
    tid_offset = static_cast<const uint32_t*>(LoadedObject(*LibcMap()).AddressOf(*field))[2];
}

void Hook(bool with_allocator) {
  if (cpython.layout != nullptr && cpython.IsLoaded()) {
    NoteWhetherShutDown();
    HookCodeFrees();
    DescribeInterpreter(session.shared->header.interpreter);
    inherited.has_interpreter = true;
    if (with_allocator && inherited.config.ignores_heap == 0 && !inherited.has_own_allocator)
      HookPythonAllocator();
  } else {
    DescribeInterpreter(session.shared->header.interpreter);
  }
}

}  // namespace

void HookInterpreter() {
  UnlessBusy([] {
    if (cpython.module != nullptr) Discard(&session.codes, sizeof session.codes);
    ForEachObject(AdoptIfFirst);
    // One that has yet to start may still change its allocator.
    Hook(/*with_allocator=*/inherited.was_attached);
  });
}

void UnhookInterpreter() {
  if (!HasInterpreter() || !cpython.IsLoaded()) return;
  UnlessBusy([] {
    UnhookPythonAllocator();
    UnhookCodeFrees();
  });
}

void DescribeInterpreter(wire::InterpreterFacts& facts) {
  if (cpython.module == nullptr) return;
  facts.version = cpython.version;
  facts.tid_offset = tid_offset.load();
  facts.runtime = cpython.runtime;
  facts.code_type = cpython.code_type;
  if (cpython.layout != nullptr) {
    facts.layout = cpython.layout - python::kLayouts.data() + 1;
  } else {
    const char* choice = FindVariable(InitialEnvironment(), "PYTHONMALLOC=");
    facts.hides_objects = choice == nullptr || !Sets(choice, "malloc");
  }
}

// The runtime's structure has no condition variables but the two of that lock.
bool IsInterpretersLock(const void* condition) {
  return reinterpret_cast<uintptr_t>(condition) - cpython.runtime < cpython.runtime_bytes;
}

bool NoteMapping(uintptr_t caller, size_t bytes, int flags) {
  constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;
  if ((flags & (kAnonymous | MAP_SHARED)) != kAnonymous || !IsRecording() || !MayCallKernel())
    return false;
  const link_map* module = ModuleAt(caller);
  if (module == nullptr) return false;
  const bool is_known = module == cpython.module && cpython.IsLoaded();
  if (is_known) NoteWhetherShutDown();
  // Frames are mapped too, in small pieces, and at times for every call.
  const bool is_due = bytes >= wire::kLargeBlockBytes || !session.has_hooked_allocator;
  if (is_known ? is_due : !cpython.IsLoaded() && !CameWithProgram(*module)) {
    UnlessBusy([module, bytes] {
      AdoptIfFirst(*module);
      if (module == cpython.module) Hook(/*with_allocator=*/true);
      // mimalloc maps its memory before Python has chosen an allocator, but no frame runs as early.
      if (module == cpython.module && bytes < wire::kLargeBlockBytes)
        session.has_hooked_allocator = true;
    });
    if (!IsRecording()) UnhookInterpreter();
  }
  return module == cpython.module && HasInterpreter() && IsForSampledPools(bytes);
}

}  // namespace dowse::agent
