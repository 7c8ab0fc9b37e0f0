// Programs declare these weak, and act otherwise when they find them. So the agent exports them as
// __mRan_*, which nobody asks for, and renames the symbols when they are wanted. The two spellings
// have the same hash, so the loader's table stays right.
#include "agent/hooks/leak_sanitizer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "agent/linking/loaded_object.h"
#include "agent/linking/page_protections.h"
#include "agent/transport/backpressure.h"
#include "agent/transport/scoped_writer.h"
#include "arch/elf.h"

namespace dowse::agent {
namespace {

static_assert('l' * 33 + 's' == 'm' * 33 + 'R');

struct Spellings {
  const char* wanted;
  const char* exported;
};

// All of them, since a program that finds one may call another without a test.
constexpr auto kInterface = std::to_array<Spellings>({
    {"__lsan_ignore_object", "__mRan_ignore_object"},
    {"__lsan_disable", "__mRan_disable"},
    {"__lsan_enable", "__mRan_enable"},
    {"__lsan_register_root_region", "__mRan_register_root_region"},
    {"__lsan_unregister_root_region", "__mRan_unregister_root_region"},
    {"__lsan_do_leak_check", "__mRan_do_leak_check"},
    {"__lsan_do_recoverable_leak_check", "__mRan_do_recoverable_leak_check"},
});

// A symbol's name is an offset from the table of strings, which the agent's constants follow.
bool Rename(const LoadedObject& agent, const Spellings& name, PageProtections& memory) {
  const Elf64_Sym* symbol = agent.FindFunction(name.exported);
  if (symbol == nullptr) return false;
  Elf64_Sym renamed = *symbol;
  renamed.st_name = reinterpret_cast<uintptr_t>(name.wanted) - agent.strings();
  const auto address = reinterpret_cast<uintptr_t>(symbol);
  return memory.Replace(agent, address, Load(address), Load(reinterpret_cast<uintptr_t>(&renamed)));
}

// The loader has left these null.
void FillWeakSlots(const LoadedObject& object, std::span<const Elf64_Rela> relocations,
                   PageProtections& memory) {
  for (const Elf64_Rela& relocation : relocations) {
    const uintptr_t slot = object.bias() + relocation.r_offset;
    if (!arch::StoresSymbolAddress(relocation) || slot % sizeof slot != 0 ||
        ELF64_ST_BIND(object.SymbolOf(relocation).st_info) != STB_WEAK)
      continue;
    for (const Spellings& name : kInterface) {
      if (std::strcmp(object.NameOf(relocation), name.wanted) != 0) continue;
      const void* function = FindDefinition(name.wanted, &AgentMap()).address;
      memory.Replace(object, slot, 0, reinterpret_cast<uintptr_t>(function));
    }
  }
}

void RecordLeakHint(wire::LeakHint hint, const void* address = nullptr) {
  const ScopedWriter writer;
  if (writer.get() == nullptr) return;
  WriteRecord(*writer.get(), wire::RecordKind::kLeakHint,
              wire::LeakHintRecord{.address = reinterpret_cast<uintptr_t>(address), .hint = hint});
}

}  // namespace

void OfferLeakSanitizerInterface() {
  if (std::ranges::any_of(kInterface, [](const Spellings& name) {
        return FindDefinition(name.wanted, &ExecutableMap()).object != nullptr;
      }))
    return;
  PageProtections memory;
  const LoadedObject agent(AgentMap());
  for (const Spellings& name : kInterface) {
    if (!Rename(agent, name, memory)) return;
  }
  for (const link_map* map = inherited.last_permanent_module; map != nullptr; map = map->l_prev) {
    const LoadedObject object(*map);
    FillWeakSlots(object, object.relocations(), memory);
    FillWeakSlots(object, object.call_relocations(), memory);
  }
}

}  // namespace dowse::agent

using dowse::agent::RecordLeakHint;
using dowse::wire::LeakHint;

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

DOWSE_EXPORT void __mRan_ignore_object(const void* inside) {
  RecordLeakHint(LeakHint::kIgnoreBlock, inside);
}
DOWSE_EXPORT void __mRan_disable() { RecordLeakHint(LeakHint::kDisable); }
DOWSE_EXPORT void __mRan_enable() { RecordLeakHint(LeakHint::kEnable); }

// The scan takes all that the program has mapped for roots anyway.
DOWSE_EXPORT void __mRan_register_root_region(const void* /*start*/, size_t /*bytes*/) {}
DOWSE_EXPORT void __mRan_unregister_root_region(const void* /*start*/, size_t /*bytes*/) {}

// As with detect_leaks=0. The scan comes at the exit, and its result goes to the capture.
DOWSE_EXPORT void __mRan_do_leak_check() {}
DOWSE_EXPORT int __mRan_do_recoverable_leak_check() { return 0; }

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
