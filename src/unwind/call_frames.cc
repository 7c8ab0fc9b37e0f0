#include "unwind/call_frames.h"

#include <dwarf.h>
#include <gelf.h>

#include <array>
#include <cstdlib>
#include <span>
#include <utility>

namespace dowse::unwind {
namespace {

using Kind = FrameRule::Kind;

// The loader's entry code has no unwind information, and calls the constructors.
constexpr uint64_t kEntryCodeBytes = 96;

std::vector<Operation> CopyOf(std::span<const Dwarf_Op> operations) {
  std::vector<Operation> copy;
  for (const Dwarf_Op& operation : operations) {
    copy.push_back({operation.atom, operation.number, operation.number2});
  }
  return copy;
}

// libdw describes where a register is, unless the description ends by saying that it is the value.
FrameRule::Saved ReduceRegister(unsigned number, std::span<const Dwarf_Op> place) {
  if (place[0].atom == DW_OP_call_frame_cfa) {
    if (place.size() == 1) return {number, 0, {}};
    if (place.size() == 2 && place[1].atom == DW_OP_plus_uconst) {
      return {number, static_cast<int64_t>(place[1].number), {}};
    }
    // libdw puts the CFA under every expression, used or not.
    if (place[1].atom >= DW_OP_breg0 && place[1].atom <= DW_OP_breg31 && place.size() == 2) {
      place = place.subspan(1);
    }
  }
  std::vector<Operation> expression = CopyOf(place);
  if (expression.back().code == DW_OP_stack_value && expression.size() > 1) {
    expression.pop_back();
  } else if (expression.back().code != DW_OP_regx) {
    expression.push_back({DW_OP_deref, 0, 0});
  }
  return {number, 0, std::move(expression)};
}

FrameRule Reduce(Dwarf_CFI* table, uint64_t address) {
  Dwarf_Frame* frame = nullptr;
  if (table == nullptr || dwarf_cfi_addrframe(table, address, &frame) != 0) return {};
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> owner(frame, std::free);
  bool is_signal = false;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_frame_info(frame, nullptr, nullptr, &is_signal) != kPc ||
      dwarf_frame_cfa(frame, &operations, &count) != 0 || count == 0) {
    return {};
  }

  FrameRule rule{.kind = is_signal ? Kind::kSignal : Kind::kOrdinary};
  if (count == 1 && operations[0].atom == DW_OP_bregx && operations[0].number < kRegisterCount) {
    rule.cfa_register = operations[0].number;
    rule.cfa_offset = static_cast<int64_t>(operations[0].number2);
  } else {
    rule.cfa_expression = CopyOf({operations, count});
  }
  for (unsigned number = 0; number < kRegisterCount; ++number) {
    if (number == kSp) continue;
    std::array<Dwarf_Op, 3> scratch{};
    if (dwarf_frame_register(frame, static_cast<int>(number), scratch.data(), &operations,
                             &count) != 0) {
      return {};
    }
    if (count != 0) {
      rule.saved.push_back(ReduceRegister(number, {operations, count}));
    } else if (number == kPc) {
      return {.kind = Kind::kRoot};
    }
  }
  return rule;
}

bool HasDebugFrame(Elf* elf) {
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return false;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    const char* name = elf_strptr(elf, names, header.sh_name);
    if (name != nullptr && std::string_view(name).ends_with("debug_frame")) return true;
  }
  return false;
}

}  // namespace

CallFrames::CallFrames(std::shared_ptr<const elf::Binary> binary) : binary_(std::move(binary)) {}

const FrameRule& CallFrames::RuleAt(uint64_t address) {
  {
    const std::shared_lock lock(mutex_);
    if (const auto found = rules_.find(address); found != rules_.end()) return *found->second;
  }
  const std::lock_guard lock(mutex_);
  std::unique_ptr<FrameRule>& rule = rules_[address];
  if (rule == nullptr) rule = std::make_unique<FrameRule>(Derive(address));
  return *rule;
}

FrameRule CallFrames::Derive(uint64_t address) {
  if (elf_ == nullptr) {
    elf_ = binary_->OpenHandle();
    eh_frame_.reset(dwarf_getcfi_elf(elf_.get()));
  }
  if (binary_->path().find("libc") != std::string::npos && StartsContext(address + 1))
    return {.kind = Kind::kContextRoot};
  FrameRule rule = Lookup(address);
  GElf_Ehdr header;
  if (rule.kind == Kind::kNoInformation && gelf_getehdr(elf_.get(), &header) != nullptr &&
      header.e_entry != 0 && address - header.e_entry < kEntryCodeBytes &&
      binary_->path().find("ld-") != std::string::npos) {
    rule.kind = Kind::kRoot;
  }
  return rule;
}

FrameRule CallFrames::Lookup(uint64_t address) {
  FrameRule rule = Reduce(eh_frame_.get(), address);
  if (rule.kind != Kind::kNoInformation) return rule;
  if (!std::exchange(tried_debug_frame_, true) && HasDebugFrame(elf_.get())) {
    dwarf_.reset(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
  }
  return Reduce(dwarf_getcfi(dwarf_.get()), address);
}

// makecontext plants the address of a function's first instruction as a return address.
bool CallFrames::StartsContext(uint64_t address) {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf_.get(), i, &segment) != nullptr; ++i) {
    if (segment.p_type != PT_LOAD || address - segment.p_vaddr >= segment.p_filesz) continue;
    std::array<char, kContextStartCode.size()> code{};
    const auto offset = static_cast<off_t>(address - segment.p_vaddr + segment.p_offset);
    if (pread(binary_->fd(), code.data(), code.size(), offset) <= 0 ||
        std::string_view(code.data(), code.size()) != kContextStartCode) {
      return false;
    }
    const FrameRule rule = Lookup(address);
    return rule.kind == Kind::kRoot || (rule.cfa_register == kSp && rule.cfa_offset == 8);
  }
  return false;
}

}  // namespace dowse::unwind
