#include "elf/exports.h"

#include "elf/sections.h"

namespace dowse::elf {

std::optional<Export> FindExport(const Binary& binary, std::string_view name) {
  const ElfHandle elf = binary.OpenHandle();
  for (const Section& section : SectionsOf(elf.get())) {
    if (section.header.sh_type != SHT_DYNSYM) continue;
    Elf_Data* symbols = elf_getdata(section.handle, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
      const char* text = elf_strptr(elf.get(), section.header.sh_link, symbol.st_name);
      if (symbol.st_shndx != SHN_UNDEF && text != nullptr && text == name)
        return Export{symbol.st_value, symbol.st_size};
    }
  }
  return std::nullopt;
}

}  // namespace dowse::elf
