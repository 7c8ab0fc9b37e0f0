#include "elf/live_code.h"

#include <gelf.h>

#include <algorithm>

#include "elf/sections.h"

namespace dowse::elf {

LiveCode::LiveCode(Elf* elf) : elf_(elf) {
  for (const Section& section : SectionsOf(elf)) {
    const GElf_Shdr& header = section.header;
    if ((header.sh_flags & SHF_EXECINSTR) != 0)
      sections_.emplace_back(header.sh_addr, header.sh_addr + header.sh_size);
  }
}

bool LiveCode::Contains(uint64_t address) const {
  return std::ranges::any_of(sections_, [address](const Range& section) {
    return section.first <= address && address < section.second;
  });
}

std::vector<LiveCode::Range> LiveCode::ReadFunctions() const {
  std::vector<Range> functions;
  for (const Section& section : SectionsOf(elf_)) {
    if (section.header.sh_type != SHT_SYMTAB) continue;
    Elf_Data* symbols = elf_getdata(section.handle, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
      if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
          symbol.st_size != 0)
        functions.emplace_back(symbol.st_value, symbol.st_value + symbol.st_size);
    }
  }
  std::ranges::sort(functions);
  return functions;
}

bool LiveCode::MayBeFunction(uint64_t start, uint64_t end) {
  if (!Contains(start)) return false;
  if (!functions_) functions_ = ReadFunctions();
  if (std::ranges::binary_search(*functions_, Range(start, end))) return true;
  const auto after = std::ranges::lower_bound(*functions_, Range(end, 0));
  return after == functions_->begin() || after[-1].second <= start;
}

}  // namespace dowse::elf
