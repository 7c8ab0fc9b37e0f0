#pragma once

#include <gelf.h>

#include <string_view>
#include <vector>

namespace dowse::elf {

struct Section {
  Elf_Scn* handle;
  GElf_Shdr header;
  std::string_view name;

  // Whether it is .debug_NAME, or the older, compressed .zdebug_NAME.
  bool IsDebug(std::string_view kind) const {
    return (name.starts_with(".debug_") || name.starts_with(".zdebug_")) &&
           name.substr(name.find('_') + 1) == kind && header.sh_type != SHT_NOBITS;
  }
};

inline std::vector<Section> SectionsOf(Elf* elf) {
  std::vector<Section> sections;
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return sections;
  for (Elf_Scn* handle = nullptr; (handle = elf_nextscn(elf, handle)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(handle, &header) == nullptr) continue;
    const char* name = elf_strptr(elf, names, header.sh_name);
    sections.push_back({handle, header, name != nullptr ? name : ""});
  }
  return sections;
}

}  // namespace dowse::elf
