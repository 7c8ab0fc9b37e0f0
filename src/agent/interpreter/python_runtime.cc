#include "agent/interpreter/python_runtime.h"

#include <cstring>

#include "agent/linking/loaded_object.h"
#include "agent/state.h"
#include "python/structures.h"

namespace dowse::agent {
namespace {

constinit std::atomic<bool> is_shut_down = false;

struct TrustedMemory {
  static const std::byte* View(uintptr_t address, size_t /*bytes*/) {
    return reinterpret_cast<const std::byte*>(address);
  }
};

// A program that embeds it may have its own copy of a variable, which is then the one in use.
uintptr_t VariableOf(const link_map& map, const char* name) {
  for (const link_map* holder : {&ExecutableMap(), &map}) {
    const LoadedObject object(*holder);
    if (const Elf64_Sym* symbol = object.Find(name, /*is_variable=*/true))
      return reinterpret_cast<uintptr_t>(object.AddressOf(*symbol));
  }
  return 0;
}

// As PY_VERSION_HEX. Before 3.11 there is no such variable, but each version added a function.
uint32_t VersionOf(const link_map& map) {
  if (const uintptr_t variable = VariableOf(map, "Py_Version")) return Load<uint32_t>(variable);
  const LoadedObject object(map);
  if (object.FindFunction("PyIter_Send") != nullptr) return 0x030a00f0;
  return object.FindFunction("PyCMethod_New") != nullptr ? 0x030900f0 : 0x000100f0;
}

// Options such as --with-trace-refs move every field.
bool Fits(const python::Layout& layout, const PythonRuntime& found) {
  const auto* name = Load<const char*>(found.code_type + layout.type_name());
  return Load(found.code_type + layout.type_basic_size()) == layout.code.bytes &&
         found.Owns(name) && std::strcmp(name, "code") == 0 &&
         (layout.minor < 13 ||
          std::strncmp(reinterpret_cast<const char*>(found.runtime), "xdebugpy", 8) == 0);
}

}  // namespace

constinit PythonRuntime cpython;

bool PythonRuntime::IsLoaded() const {
  return is_permanent || Owns(reinterpret_cast<void*>(this_thread_state));
}

bool PythonRuntime::Owns(const void* address) const {
  return module != nullptr && ModuleAt(reinterpret_cast<uintptr_t>(address)) == module;
}

void NoteWhetherShutDown() {
  if (!cpython.is_permanent && cpython.layout != nullptr)
    is_shut_down = Load(cpython.finalizing) != 0;
}

bool IsShutDown() { return is_shut_down; }

PythonRuntime PythonIn(const link_map& map) {
  constexpr uint32_t kReleaseLevel = 0xf0;
  constexpr uint32_t kCandidate = 0xc0;  // Until then, layouts change.
  const LoadedObject object(map);
  const Elf64_Sym* getter = object.FindFunction("PyGILState_GetThisThreadState");
  if (getter == nullptr) return {};
  PythonRuntime found{
      .module = &map,
      .this_thread_state = reinterpret_cast<uintptr_t (*)()>(object.AddressOf(*getter))};
  // The loader knows a library by its addresses only once it has relocated it.
  if (!found.IsLoaded()) return {};
  const uint32_t version = VersionOf(map);
  found.version = version >> 16U;
  found.is_permanent = CameWithProgram(map);
  found.runtime = VariableOf(map, "_PyRuntime");
  if (const Elf64_Sym* symbol = object.Find("_PyRuntime", /*is_variable=*/true))
    found.runtime_bytes = symbol->st_size;
  found.code_type = VariableOf(map, "PyCode_Type");
  if (found.runtime == 0 || found.code_type == 0 || (version & kReleaseLevel) < kCandidate)
    return found;
  const bool is_free_threaded = object.FindFunction("_Py_MergeZeroLocalRefcount") != nullptr;
  for (const python::Layout& layout : python::kLayouts) {
    if (found.version != 0x0300 + layout.minor || is_free_threaded != layout.is_free_threaded ||
        !Fits(layout, found))
      continue;
    TrustedMemory memory;
    found.layout = &layout;
    found.finalizing = found.runtime + python::ListsOf(layout, memory, found.runtime).finalizing;
  }
  return found;
}

}  // namespace dowse::agent
