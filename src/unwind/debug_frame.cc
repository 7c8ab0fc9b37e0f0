#include "unwind/debug_frame.h"

#include <absl/container/flat_hash_set.h>
#include <elfutils/libdwelf.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "elf/live_code.h"
#include "elf/sections.h"
#include "symbols/debug_search.h"

namespace dowse::unwind {

DebugFrame::DebugFrame(const std::shared_ptr<const elf::Binary>& binary) {
  if (Open(binary)) return;
  const elf::ElfHandle elf = binary->OpenHandle();
  symbols::DebugLink link{binary->build_id(), binary->path(), "", 0};
  if (const char* name = dwelf_elf_gnu_debuglink(elf.get(), &link.crc)) link.name = name;
  if (auto file = symbols::FindDebugFile(link, {}, symbols::Reach::kLocalFiles))
    Open(std::move(file));
}

bool DebugFrame::Open(std::shared_ptr<const elf::Binary> file) {
  elf::ElfHandle elf = file->OpenHandle();
  Elf_Scn* frames = nullptr;
  for (elf::Section& section : elf::SectionsOf(elf.get())) {
    if (section.IsDebug("frame")) {
      frames = section.handle;
    } else if (section.name.find("debug_") != std::string_view::npos) {
      // Otherwise libdw would read and decompress all DWARF. This changes only our copy.
      section.header.sh_type = SHT_NOBITS;
      gelf_update_shdr(section.handle, &section.header);
    }
  }
  if (frames == nullptr) return false;
  file_ = std::move(file);
  elf_ = std::move(elf);
  dwarf_.reset(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
  Elf_Data* data = dwarf_ != nullptr ? elf_getdata(frames, nullptr) : nullptr;
  if (data != nullptr && data->d_buf != nullptr) DropDiscardedEntries(*data);
  return true;
}

// libdw takes the first entry that covers an address, so those of discarded code are made empty.
void DebugFrame::DropDiscardedEntries(Elf_Data& section) {
  elf::LiveCode code(elf_.get());
  const auto* identity = reinterpret_cast<const unsigned char*>(elf_getident(elf_.get(), nullptr));
  absl::flat_hash_set<Dwarf_Off> with_discards;  // Each object file has its own common entries.
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off at = 0;
       dwarf_next_cfi(identity, &section, /*eh_frame_p=*/false, at, &at, &entry) == 0;) {
    struct {
      uint64_t start;
      uint64_t bytes;
    } range{};
    if (dwarf_cfi_cie_p(&entry) || std::cmp_less(entry.fde.end - entry.fde.start, sizeof range))
      continue;
    std::memcpy(&range, entry.fde.start, sizeof range);
    if (with_discards.contains(entry.fde.CIE_pointer)
            ? code.MayBeFunction(range.start, range.start + range.bytes)
            : code.Contains(range.start)) {
      function_starts_.push_back(range.start);
    } else {
      with_discards.insert(entry.fde.CIE_pointer);
      std::memset(const_cast<uint8_t*>(entry.fde.start), 0, sizeof range);
    }
  }
  std::ranges::sort(function_starts_);
}

}  // namespace dowse::unwind
