#include "elf/runtime.h"

#include <gelf.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "elf/sections.h"

namespace dowse::elf {
namespace {

constexpr auto kAllocatorSymbols =
    std::to_array<std::string_view>({"je_malloc", "je_mallocx", "_rjem_malloc", "_rjem_mallocx",
                                     "mi_malloc", "mi_malloc_aligned", "tc_malloc"});

bool DefinesAllocator(Elf* elf, const GElf_Shdr& header, Elf_Data* symbols) {
  bool found = false;
  GElf_Sym symbol;
  for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
    if (symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
    const char* text = elf_strptr(elf, header.sh_link, symbol.st_name);
    if (text == nullptr) continue;
    // CPython carries mimalloc without using it by default.
    if (std::strcmp(text, "PyObject_Malloc") == 0) return false;
    found |= std::ranges::find(kAllocatorSymbols, text) != kAllocatorSymbols.end();
  }
  return found;
}

// For stripped executables. The message is in two parts so that dowse does not match itself.
bool HoldsJemallocMessages(const Elf_Data* constants) {
  if (constants == nullptr || constants->d_buf == nullptr) return false;
  const std::string message = fmt::format("<{}>: Error in munmap()", "jemalloc");
  return memmem(constants->d_buf, constants->d_size, message.data(), message.size()) != nullptr;
}

}  // namespace

Runtime DetectRuntime(const Binary& executable, bool looks_for_allocator) {
  const ElfHandle elf = executable.OpenHandle();
  bool has_allocator = false;
  for (const auto& [section, header, name] : SectionsOf(elf.get())) {
    if (name == ".go.buildinfo" || name == ".note.go.buildid") return Runtime::kGo;
    if (!looks_for_allocator) continue;
    if (header.sh_type == SHT_SYMTAB) {
      has_allocator |= DefinesAllocator(elf.get(), header, elf_getdata(section, nullptr));
    } else if (name == ".rodata") {
      has_allocator |= HoldsJemallocMessages(elf_getdata(section, nullptr));
    }
  }
  return has_allocator ? Runtime::kBuiltInAllocator : Runtime::kOrdinary;
}

}  // namespace dowse::elf
