#include "inspect/own_suppressions.h"

#include <gelf.h>

#include <cstring>

#include "arch/constant_function.h"
#include "elf/binary.h"

namespace dowse::inspect {
namespace {

constexpr std::string_view kSuppressionsFunction = "__lsan_default_suppressions";
constexpr size_t kMostFunctionBytes = 64;
constexpr size_t kMostOwnSuppressionBytes = 256 << 10;

uint64_t EntryPointOf(pid_t tid) {
  const std::string bytes = ReadFile(fmt::format("/proc/{}/auxv", tid));
  for (size_t at = 0; at + sizeof(Elf64_auxv_t) <= bytes.size(); at += sizeof(Elf64_auxv_t)) {
    Elf64_auxv_t entry;
    std::memcpy(&entry, &bytes[at], sizeof entry);
    if (entry.a_type == AT_ENTRY) return entry.a_un.a_val;
  }
  return 0;
}

// Zero if no symbol table of the executable has it.
uint64_t FindInExecutable(pid_t tid) {
  const std::string path = fmt::format("/proc/{}/exe", tid);
  const auto binary = elf::Binary::Open(OpenRegularFile(path), path);
  if (binary == nullptr) return 0;
  const elf::ElfHandle elf = binary->OpenHandle();
  GElf_Ehdr file;
  if (gelf_getehdr(elf.get(), &file) == nullptr) return 0;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr ||
        (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
      continue;
    Elf_Data* symbols = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int index = 0; gelf_getsym(symbols, index, &symbol) != nullptr; ++index) {
      if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
      const char* name = elf_strptr(elf.get(), header.sh_link, symbol.st_name);
      if (name != nullptr && name == kSuppressionsFunction)
        return symbol.st_value + EntryPointOf(tid) - file.e_entry;
    }
  }
  return 0;
}

std::string TextReturnedBy(const process::Memory& memory, uint64_t function) {
  const auto address =
      arch::ConstantReturnedBy(memory.ReadUpTo(function, kMostFunctionBytes), function,
                               [&](uint64_t word) { return memory.Read<uint64_t>(word); });
  if (!address) return "";
  const std::string bytes = memory.ReadUpTo(*address, kMostOwnSuppressionBytes);
  const size_t end = bytes.find('\0');
  // Half a pattern would match more than the whole one.
  return bytes.substr(0, end != std::string::npos ? end : bytes.rfind('\n') + 1);
}

}  // namespace

std::string ReadOwnSuppressions(const Target& target, std::span<const unwind::Mapping> modules) {
  if (const uint64_t function = FindInExecutable(target.tid); function != 0)
    return TextReturnedBy(target.memory, function);
  for (const unwind::Mapping& module : modules) {
    if (!module.is_permanent) continue;
    const auto image = process::LoadedImage::At(target.memory, module.start);
    const auto function =
        image ? image->FindFunction(target.memory, std::string(kSuppressionsFunction))
              : std::nullopt;
    // A real sanitizer has an empty one of its own.
    std::string text = function ? TextReturnedBy(target.memory, function->start) : "";
    if (!text.empty()) return text;
  }
  return "";
}

}  // namespace dowse::inspect
