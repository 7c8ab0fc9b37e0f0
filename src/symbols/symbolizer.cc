#include "symbols/symbolizer.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>

#include <cstring>
#include <utility>

#include "symbols/attributes.h"

namespace dowse::symbols {
namespace {

// libdw asks for a module's own debug file first, and once it has that, for the one from dwz.
std::string WantedBuildId(Dwfl_Module* module, const elf::Binary& binary) {
  Dwarf_Addr bias = 0;
  dwfl_module_info(module, nullptr, nullptr, nullptr, &bias, nullptr, nullptr, nullptr);
  if (bias == static_cast<Dwarf_Addr>(-1)) return binary.build_id();
  const char* name = nullptr;
  const void* id = nullptr;
  const ssize_t size =
      dwelf_dwarf_gnu_debugaltlink(dwfl_module_getdwarf(module, &bias), &name, &id);
  return size > 0 ? std::string(static_cast<const char*>(id), size) : "";
}

std::unique_ptr<CompileUnit> OpenUnit(DebugInfo& info, Dwarf_CU* handle) {
  Dwarf_Die unit{};
  Dwarf_Die split{};
  uint8_t type = 0;
  dwarf_cu_info(handle, nullptr, &type, &unit, &split, nullptr, nullptr, nullptr);
  return std::make_unique<CompileUnit>(
      info, unit, type == DW_UT_skeleton && split.addr != nullptr ? split : unit);
}

// Sections are mapped from the file, except those that libdw had to decompress.
uint64_t DecompressedBytes(Elf* elf) {
  size_t size = 0;
  const auto start = reinterpret_cast<uintptr_t>(elf_rawfile(elf, &size));
  uint64_t bytes = 0;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    const Elf_Data* data = elf_getdata(section, nullptr);
    if (data != nullptr && data->d_buf != nullptr &&
        reinterpret_cast<uintptr_t>(data->d_buf) - start >= size)
      bytes += data->d_size;
  }
  return bytes;
}

constexpr uint64_t kBytesPerUnit = 1024;

}  // namespace

Symbolizer::Symbolizer(std::shared_ptr<const elf::Binary> binary,
                       std::vector<std::string> debug_directories, Reach reach)
    : binary_(std::move(binary)), debug_directories_(std::move(debug_directories)), reach_(reach) {
  static constexpr Dwfl_Callbacks kCallbacks{nullptr, OpenDebugFile, dwfl_offline_section_address,
                                             nullptr};
  if (!binary_->Unchanged()) return;
  session_.reset(dwfl_begin(&kCallbacks));
  UniqueFd fd(fcntl(binary_->fd(), F_DUPFD_CLOEXEC, 0));
  const char* path = binary_->path().c_str();
  Dwfl_Module* module =
      dwfl_report_elf(session_.get(), path, path, fd.get(), 0, /*add_p_vaddr=*/true);
  dwfl_report_end(session_.get(), nullptr, nullptr);
  if (module == nullptr) return;
  fd.release();
  void** self = nullptr;
  dwfl_module_info(module, &self, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  *self = this;
  symbols_.Read(module);
  IndexUnits(module);
}

int Symbolizer::OpenDebugFile(Dwfl_Module* module, void** self, const char* /*module_name*/,
                              Dwarf_Addr /*base*/, const char* from, const char* name,
                              GElf_Word crc, char** found_path) {
  Symbolizer& symbolizer = *static_cast<Symbolizer*>(*self);
  const DebugLink link{WantedBuildId(module, *symbolizer.binary_), from != nullptr ? from : "",
                       name != nullptr ? name : "", crc};
  const auto file = FindDebugFile(link, symbolizer.debug_directories_, symbolizer.reach_);
  if (file == nullptr) {
    symbolizer.missing_build_id_ = link.build_id;
    errno = 0;  // Otherwise libdw takes it for a failure, and does not go on to other symbols.
    return -1;
  }
  *found_path = strdup(file->path().c_str());
  return fcntl(file->fd(), F_DUPFD_CLOEXEC, 0);
}

// Clang writes no .debug_aranges, so the units are asked for their ranges.
void Symbolizer::IndexUnits(Dwfl_Module* module) {
  Dwarf* dwarf = dwfl_module_getdwarf(module, &dwarf_bias_);
  if (dwarf == nullptr) return;
  held_bytes_ += DecompressedBytes(dwarf_getelf(dwarf));
  info_ = std::make_unique<DebugInfo>(dwarf_getelf(dwarf));
  Dwarf_CU* handle = nullptr;
  Dwarf_Die die;
  while (dwarf_get_units(dwarf, handle, &handle, nullptr, nullptr, &die, nullptr) == 0) {
    const Dwarf_Off start = dwarf_dieoffset(&die) - dwarf_cuoffset(&die);
    Dwarf_Off next = start;
    dwarf_nextcu(dwarf, start, &next, nullptr, nullptr, nullptr, nullptr);
    Unit& unit = units_.emplace_back(Unit{handle, next > start ? next - start : 0, nullptr});
    held_bytes_ += kBytesPerUnit;
    ForEachRange(die, [&](uint64_t low, uint64_t high) {
      if (info_->code.Contains(low)) unit_ranges_.Add(low, high, &unit);
    });
  }
  unit_ranges_.Sort();
}

std::vector<Location> Symbolizer::Describe(uint64_t address) {
  if (!binary_->Unchanged()) return {};
  const std::string symbol = symbols_.NameAt(address);
  std::vector<Location> locations;
  unit_ranges_.Find(address - dwarf_bias_, [&](Unit* unit) {
    if (unit->contents == nullptr) {
      unit->contents = OpenUnit(*info_, unit->handle);
      held_bytes_ += unit->bytes;  // Its lines and its index take about as much as its DWARF.
    }
    locations = unit->contents->Describe(address - dwarf_bias_, symbol);
    return !locations.empty();
  });
  if (auto location = locations.empty() ? symbols_.Describe(address) : std::nullopt)
    locations.push_back(*std::move(location));
  return locations;
}

}  // namespace dowse::symbols
