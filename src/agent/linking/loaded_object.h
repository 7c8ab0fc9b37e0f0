// Reads the dynamic loader's view of a library. dlsym and dl_iterate_phdr would do much of this,
// but they lock, and dlsym allocates before the real allocator is known.
#pragma once

#include <elf.h>
#include <link.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "wire/elf_reader.h"

namespace dowse::agent {

class LoadedObject {
 public:
  explicit LoadedObject(const link_map& map);

  // A function that this object defines, or null.
  Elf64_Sym* FindFunction(const char* name) const { return Find(name, /*is_variable=*/false); }
  Elf64_Sym* Find(const char* name, bool is_variable) const;
  // Another version's symbol for the same function, which older programs are bound to. Or null.
  Elf64_Sym* FindTwin(const Elf64_Sym& function) const;
  void* AddressOf(const Elf64_Sym& symbol) const;
  bool Imports(const char* name) const;
  bool is_new() const;  // Its relocation has not ended, and in the loading thread not begun.
  bool is_relocated() const;

  std::span<const Elf64_Phdr> segments() const;
  std::pair<uintptr_t, uintptr_t> extent() const;
  std::span<const uintptr_t> relro_words() const;  // Read-only once it has been relocated.
  std::span<const uint8_t> build_id() const;
  std::span<const Elf64_Rela> relocations() const;
  std::span<const Elf64_Rela> call_relocations() const;
  const Elf64_Sym& SymbolOf(const Elf64_Rela& relocation) const {
    return SymbolAt(ELF64_R_SYM(relocation.r_info));
  }
  const char* NameOf(const Elf64_Rela& relocation) const;
  std::string_view library_name() const;
  uintptr_t strings() const { return dynamic_.strings; }
  uintptr_t bias() const { return map_->l_addr; }

 private:
  Elf64_Sym* Matching(size_t index, const char* name, bool is_variable) const;
  Elf64_Sym& SymbolAt(size_t index) const {
    return reinterpret_cast<Elf64_Sym*>(dynamic_.symbols)[index];
  }
  const char* StringAt(size_t offset) const {
    return reinterpret_cast<const char*>(dynamic_.strings + offset);
  }

  const link_map* map_;
  wire::elf::DynamicSection dynamic_;
};

const link_map& ExecutableMap();
const link_map& AgentMap();
const link_map* LibcMap();
const link_map* LoaderMap();
const link_map* ModuleAt(uintptr_t address);

// Whether ModuleAt depends on module_index.h.
bool NeedsModuleIndex();

// The variable that the program and its libraries are bound to, or null.
const void* FindGlobal(const char* name);

// True in the library that `dowse run` preloads.
bool ExportsHooks();
const link_map* FirstBehindHooks();

struct Definition {
  void* address = nullptr;
  const link_map* object = nullptr;
};

// The first definition in load order, starting at `first`.
Definition FindDefinition(const char* name, const link_map* first);

// What the program would have called without the agent.
inline Definition FindNext(const char* name) { return FindDefinition(name, FirstBehindHooks()); }

}  // namespace dowse::agent
