#include "agent/interpreter/python_allocator.h"

#include <algorithm>
#include <optional>

#include "agent/interpreter/python_hooks.h"
#include "agent/interpreter/python_runtime.h"
#include "agent/linking/loaded_object.h"
#include "agent/state.h"

namespace dowse::agent {
namespace {

using Kind = PythonDomain::Kind;

enum class Domain : int { kRaw, kMem, kObject };
constexpr std::array kPooledDomains{Domain::kMem, Domain::kObject};

template <typename Function>
bool IsPythons(Function* function) {
  return cpython.Owns(reinterpret_cast<const void*>(function));
}

bool IsHook(const PythonAllocator& allocator) {
  return ModuleAt(reinterpret_cast<uintptr_t>(allocator.malloc)) == &AgentMap();
}

// A place that holds a PythonAllocator. Before 3.12, the outermost has no known address.
class Slot {
 public:
  // From 3.12 on, the functions for this take a lock, and may give up the GIL to wait for it.
  static std::optional<Slot> Outermost(Domain domain) {
    if (cpython.layout->minor < 12) return Slot(domain, nullptr);
    // The three tables are followed by those of the debugging hooks, each with its letter first.
    constexpr size_t kDebugBytes = 8 + sizeof(PythonAllocator);
    for (uintptr_t at = cpython.runtime + 3 * sizeof(PythonAllocator);
         at < cpython.runtime + kSmallestPageBytes; at += sizeof at) {
      if (Load(at) == 'r' && Load(at + kDebugBytes) == 'm' && Load(at + 2 * kDebugBytes) == 'o')
        return Slot(domain, reinterpret_cast<PythonAllocator*>(at) - 3 + static_cast<int>(domain));
    }
    return std::nullopt;
  }

  // tracemalloc's context is the allocator behind it, and a debugging hook's has a letter in front.
  Slot Innermost() const {
    constexpr int kMostLayers = 4;
    Slot slot = *this;
    for (int left = kMostLayers; left != 0; --left) {
      const PythonAllocator outer = slot.Get();
      if (!IsPythons(outer.malloc) || !cpython.Owns(outer.context)) break;
      const auto context = reinterpret_cast<uintptr_t>(outer.context);
      const bool has_letter = Load(context) - 'a' < 26;
      auto* inner = reinterpret_cast<PythonAllocator*>(context + (has_letter ? sizeof context : 0));
      if (!cpython.Owns(&inner->free) ||
          !(IsHook(*inner) || (IsPythons(inner->malloc) && IsPythons(inner->free))))
        break;
      slot.place_ = inner;
    }
    return slot;
  }

  PythonAllocator Get() const {
    PythonAllocator allocator{};
    if (place_ != nullptr) return *place_;
    Call("PyMem_GetAllocator", allocator);
    return allocator;
  }

  // No block may be recorded before its free can be.
  void SetFunctions(PythonAllocator to) const {
    PythonAllocator present = Get();
    PythonAllocator& table = place_ != nullptr ? *place_ : present;
    __atomic_store_n(&table.free, to.free, __ATOMIC_RELEASE);
    __atomic_store_n(&table.realloc, to.realloc, __ATOMIC_RELEASE);
    if (place_ == nullptr) Call("PyMem_SetAllocator", table);
    __atomic_store_n(&table.calloc, to.calloc, __ATOMIC_RELEASE);
    __atomic_store_n(&table.malloc, to.malloc, __ATOMIC_RELEASE);
    if (place_ == nullptr) Call("PyMem_SetAllocator", table);
  }

 private:
  Slot(Domain domain, PythonAllocator* place) : domain_(domain), place_(place) {}

  void Call(const char* name, PythonAllocator& allocator) const {
    const LoadedObject object(*cpython.module);
    if (const Elf64_Sym* symbol = object.FindFunction(name))
      reinterpret_cast<void (*)(Domain, PythonAllocator*)>(object.AddressOf(*symbol))(domain_,
                                                                                      &allocator);
  }

  Domain domain_;
  PythonAllocator* place_;
};

bool IsPlain(const PythonAllocator& allocator) {
  return allocator.context == nullptr && IsPythons(allocator.malloc);
}

}  // namespace

void HookPythonAllocator() {
  const auto raw_slot = Slot::Outermost(Domain::kRaw);
  if (!raw_slot) return;
  const PythonAllocator raw = raw_slot->Innermost().Get();
  const std::array slots{Slot::Outermost(kPooledDomains[0])->Innermost(),
                         Slot::Outermost(kPooledDomains[1])->Innermost()};
  std::array found{slots[0].Get(), slots[1].Get()};
  const std::array is_ours{IsHook(found[0]), IsHook(found[1])};
  for (size_t index = 0; index < slots.size(); ++index) {
    if (is_ours[index]) found[index] = python_domains[index].next;
  }
  for (size_t index = 0; index < slots.size(); ++index) {
    PythonDomain& domain = python_domains[index];
    // Another tool has come on top, and calls the hooks that it found.
    if (domain.is_hooked && !is_ours[index] && !IsPlain(found[index])) continue;
    // That is PYTHONMALLOC=malloc.
    domain.is_hooked = found[index].malloc != raw.malloc;
    if (!domain.is_hooked) continue;
    // pymalloc has the same functions for both domains, and mimalloc has not.
    if (!IsPlain(raw) || !IsPlain(found[0]) || !IsPlain(found[1])) {
      domain.kind = Kind::kForeign;
    } else {
      domain.kind = found[0].malloc == found[1].malloc ? Kind::kPymalloc : Kind::kMimalloc;
    }
    domain.most_pooled_bytes = domain.kind == Kind::kPymalloc ? 512 : SIZE_MAX;
    domain.next = found[index];
    const PythonAllocator hooks =
        PythonHooks(index, inherited.was_attached || domain.kind == Kind::kForeign);
    if (slots[index].Get().malloc != hooks.malloc) slots[index].SetFunctions(hooks);
    // Only pymalloc tells the size of a block from before an attach.
    if (domain.kind != Kind::kPymalloc) session.shared->header.samples_old_frees = 0;
  }
}

void UnhookPythonAllocator() {
  for (size_t index = 0; index < kPooledDomains.size(); ++index) {
    PythonDomain& domain = python_domains[index];
    if (!domain.is_hooked) continue;
    const Slot slot = Slot::Outermost(kPooledDomains[index])->Innermost();
    if (IsHook(slot.Get())) {
      slot.SetFunctions(domain.next);
    } else if (!IsPlain(slot.Get())) {
      continue;
    }
    domain.is_hooked = false;
  }
}

bool IsForSampledPools(size_t bytes) {
  const PythonDomain& objects = python_domains[1];
  const bool has_mimalloc = objects.kind == Kind::kMimalloc || cpython.layout->is_free_threaded;
  return objects.is_hooked && (has_mimalloc || bytes == 256 << 10 || bytes == 1 << 20);
}

}  // namespace dowse::agent
