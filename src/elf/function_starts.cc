#include "elf/function_starts.h"

#include <gelf.h>

#include <algorithm>
#include <span>

namespace dowse::elf {

// libdw does not say where an entry begins, but the index in front of the entries does.
std::vector<uint64_t> ReadFunctionStarts(Elf* elf) {
  constexpr int32_t kUsualEncodings = 0x3b031b01;  // Version 1, with a table of 32-bit offsets.
  constexpr size_t kHeaderWords = 3;
  std::vector<uint64_t> starts;
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    const Elf_Data* data = segment.p_type == PT_GNU_EH_FRAME
                               ? elf_getdata_rawchunk(elf, static_cast<int64_t>(segment.p_offset),
                                                      segment.p_filesz, ELF_T_SWORD)
                               : nullptr;
    if (data == nullptr) continue;
    const std::span words(static_cast<const int32_t*>(data->d_buf), data->d_size / sizeof(int32_t));
    for (size_t at = kHeaderWords; at < words.size() && words[0] == kUsualEncodings; at += 2)
      starts.push_back(segment.p_vaddr + words[at]);
  }
  std::ranges::sort(starts);
  return starts;
}

}  // namespace dowse::elf
