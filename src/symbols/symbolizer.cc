#include "symbols/symbolizer.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "symbols/attributes.h"
#include "symbols/inflated_cache.h"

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
constexpr uint64_t kBytesPerRange = 64;

}  // namespace

Symbolizer::Symbolizer(std::shared_ptr<const elf::Binary> binary,
                       std::vector<std::string> debug_directories, Reach reach, Detail detail)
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
  module_ = module;
  void** self = nullptr;
  dwfl_module_info(module, &self, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  *self = this;
  symbols_.Read(module);
  if (detail == Detail::kLines) dwarf_ = dwfl_module_getdwarf(module, &dwarf_bias_);
  if (dwarf_ == nullptr) return;
  held_bytes_ += DecompressedBytes(dwarf_getelf(dwarf_));
  info_ = std::make_unique<DebugInfo>(dwarf_getelf(dwarf_));
  IndexListedUnits();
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
  return OpenInflated(*file).release();
}

bool Symbolizer::has_lines() const {
  Dwarf_Off next = 0;
  return dwarf_ != nullptr &&
         dwarf_nextcu(dwarf_, 0, &next, nullptr, nullptr, nullptr, nullptr) == 0;
}

// .debug_aranges spares opening thousands of units for the sake of a few.
void Symbolizer::IndexListedUnits() {
  Dwarf_Aranges* table = nullptr;
  size_t count = 0;
  if (dwarf_getaranges(dwarf_, &table, &count) != 0) return;
  std::vector<std::tuple<Dwarf_Off, Dwarf_Addr, Dwarf_Word>> ranges(count);
  for (size_t i = 0; i < count; ++i) {
    auto& [unit, start, bytes] = ranges[i];
    dwarf_getarangeinfo(dwarf_onearange(table, i), &start, &bytes, &unit);
  }
  std::ranges::sort(ranges);  // Of units with the same code, both indexes then try the same first.
  for (const auto& [unit, start, bytes] : ranges) {
    if (info_->code.Contains(start)) listed_units_.Add(start, start + bytes, unit);
  }
  listed_units_.Sort();
  held_bytes_ += count * kBytesPerRange;
}

// Clang lists nothing there, so then the units are asked for their ranges.
const RangeIndex<Dwarf_Off>& Symbolizer::AllUnits() {
  if (all_units_) return *all_units_;
  all_units_.emplace();
  Dwarf_CU* handle = nullptr;
  Dwarf_Die die;
  while (dwarf_get_units(dwarf_, handle, &handle, nullptr, nullptr, &die, nullptr) == 0) {
    held_bytes_ += kBytesPerUnit;
    ForEachRange(die, [&](uint64_t low, uint64_t high) {
      if (info_->code.Contains(low)) all_units_->Add(low, high, dwarf_dieoffset(&die));
    });
  }
  all_units_->Sort();
  return *all_units_;
}

CompileUnit* Symbolizer::UnitAt(Dwarf_Off offset) {
  std::unique_ptr<CompileUnit>& unit = units_[offset];
  if (Dwarf_Die die; unit == nullptr && dwarf_offdie(dwarf_, offset, &die) != nullptr) {
    unit = OpenUnit(*info_, die.cu);
    const Dwarf_Off start = offset - dwarf_cuoffset(&die);
    Dwarf_Off next = start;
    dwarf_nextcu(dwarf_, start, &next, nullptr, nullptr, nullptr, nullptr);
    // Its lines and its index take about as much as its DWARF.
    held_bytes_ += next > start ? next - start : 0;
  }
  return unit.get();
}

std::vector<Location> Symbolizer::Describe(uint64_t address) {
  if (!binary_->Unchanged()) return {};
  std::vector<Location> locations;
  const auto describe = [&](Dwarf_Off offset) {
    if (CompileUnit* unit = UnitAt(offset))
      locations = unit->Describe(address - dwarf_bias_, symbols_.NameAt(address));
    return !locations.empty();
  };
  listed_units_.Find(address - dwarf_bias_, describe);
  if (locations.empty() && dwarf_ != nullptr) AllUnits().Find(address - dwarf_bias_, describe);
  if (auto location = locations.empty() ? symbols_.Describe(address) : std::nullopt)
    locations.push_back(*std::move(location));
  return locations;
}

}  // namespace dowse::symbols
