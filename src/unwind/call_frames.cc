#include "unwind/call_frames.h"

#include <dwarf.h>
#include <gelf.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>
#include <utility>

#include "arch/registers.h"
#include "elf/function_starts.h"
#include "elf/runtime.h"
#include "unwind/frame_analysis.h"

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
  if (dwarf_frame_info(frame, nullptr, nullptr, &is_signal) != arch::kReturnColumn ||
      dwarf_frame_cfa(frame, &operations, &count) != 0 || count == 0) {
    return {};
  }

  FrameRule rule{.kind = is_signal ? Kind::kSignal : Kind::kOrdinary};
  if (count == 1 && operations[0].atom == DW_OP_bregx &&
      operations[0].number < arch::kRegisterCount) {
    rule.cfa_register = operations[0].number;
    rule.cfa_offset = static_cast<int64_t>(operations[0].number2);
  } else {
    rule.cfa_expression = CopyOf({operations, count});
  }
  for (unsigned number = 0; number < arch::kRegisterCount; ++number) {
    // NOLINTNEXTLINE(misc-redundant-expression): on some CPUs the two differ.
    if (number == arch::kSp || (number == arch::kReturnColumn && number != arch::kPc)) continue;
    const unsigned column = number == arch::kPc ? arch::kReturnColumn : number;
    std::array<Dwarf_Op, 3> scratch{};
    if (dwarf_frame_register(frame, static_cast<int>(column), scratch.data(), &operations,
                             &count) != 0) {
      return {};
    }
    if (count != 0) {
      rule.saved.push_back(ReduceRegister(number, {operations, count}));
    } else if (column != number && operations == nullptr) {  // It is still in the link register.
      rule.saved.push_back({number, 0, {{DW_OP_regx, column, 0}}});
    } else if (number == arch::kPc) {
      return {.kind = Kind::kRoot};
    }
  }
  return rule;
}

uint64_t LastStartUpTo(const std::vector<uint64_t>& starts, uint64_t address) {
  const auto after = std::ranges::upper_bound(starts, address);
  return after != starts.begin() ? after[-1] : 0;
}

}  // namespace

CallFrames::CallFrames(std::shared_ptr<const elf::Binary> binary) : binary_(std::move(binary)) {}

const FrameRule& CallFrames::FindRule(uint64_t address) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Known>& known = rules_[address];
  if (known == nullptr) known = std::make_unique<Known>(Known{address, Derive(address)});
  RecentAt(address).store(known.get(), std::memory_order_release);
  return known->rule;
}

void CallFrames::Open() {
  if (elf_ != nullptr) return;
  elf_ = binary_->OpenHandle();
  eh_frame_.reset(dwarf_getcfi_elf(elf_.get()));
}

uint64_t CallFrames::FunctionStart(uint64_t address) {
  if (RuleAt(address).kind == Kind::kNoInformation) return 0;
  const std::lock_guard lock(mutex_);
  if (!function_starts_) function_starts_ = elf::ReadFunctionStarts(elf_.get());
  return std::max(LastStartUpTo(*function_starts_, address),
                  debug_frame_ ? LastStartUpTo(debug_frame_->function_starts(), address) : 0);
}

std::optional<arch::Call> CallFrames::CallBefore(uint64_t address) {
  const std::lock_guard lock(mutex_);
  Open();
  arch::CodeBefore code{};
  if (!ReadCode(address - code.size(), std::as_writable_bytes(std::span(code))))
    return std::nullopt;
  return arch::DecodeCallBefore(code, address);
}

uint64_t CallFrames::LocalsAt(uint64_t address) {
  const uint64_t start = FunctionStart(address);
  const std::lock_guard lock(mutex_);
  arch::Prologue code{};
  const auto before = std::span(code).first(std::min<uint64_t>(code.size(), address - start));
  return start != 0 && ReadCode(start, std::as_writable_bytes(before)) ? arch::LocalsIn(code) : 0;
}

bool CallFrames::ReadCode(uint64_t address, std::span<std::byte> code) const {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf_.get(), i, &segment) != nullptr; ++i) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0 ||
        address - segment.p_vaddr >= segment.p_filesz)
      continue;
    const auto offset = static_cast<off_t>(address - segment.p_vaddr + segment.p_offset);
    return pread(binary_->fd(), code.data(), code.size(), offset) == std::ssize(code);
  }
  return false;
}

FrameRule CallFrames::Derive(uint64_t address) {
  Open();
  if (binary_->path().find("libc") != std::string::npos && StartsContext(address + 1))
    return {.kind = Kind::kContextRoot};
  FrameRule rule = Lookup(address);
  if (rule.kind != Kind::kNoInformation) return rule;
  if (HasCodeAt(address + 1, arch::kSignalReturnCode) ||
      HasCodeAt(address, arch::kSignalReturnCode))
    return SignalReturnRule();
  if (elf::IsMuslPath(binary_->path())) return Analyse(address);
  GElf_Ehdr header;
  if (gelf_getehdr(elf_.get(), &header) != nullptr && header.e_entry != 0 &&
      address - header.e_entry < kEntryCodeBytes &&
      binary_->path().find("ld-") != std::string::npos) {
    rule.kind = Kind::kRoot;
  }
  return rule;
}

FrameRule CallFrames::Analyse(uint64_t address) const {
  arch::CodeBefore before{};
  const bool follows_call =
      ReadCode(address + 1 - before.size(), std::as_writable_bytes(std::span(before))) &&
      arch::DecodeCallBefore(before, address + 1);
  return AnalyseFrame(follows_call ? address + 1 : address, follows_call, [this](uint64_t at) {
    std::string code(16, '\0');
    return ReadCode(at, std::as_writable_bytes(std::span(code))) ? code : "";
  });
}

bool CallFrames::HasCodeAt(uint64_t address, std::string_view wanted) const {
  std::string code(wanted.size(), '\0');
  return ReadCode(address, std::as_writable_bytes(std::span(code))) && code == wanted;
}

FrameRule CallFrames::Lookup(uint64_t address) {
  FrameRule rule = Reduce(eh_frame_.get(), address);
  if (rule.kind != Kind::kNoInformation) return rule;
  if (!debug_frame_) debug_frame_.emplace(binary_);
  return Reduce(debug_frame_->table(), address);
}

// makecontext plants the address of a function's first instruction as a return address.
bool CallFrames::StartsContext(uint64_t address) {
  constexpr uint64_t kLandingPadBytes = 4;
  if (!HasCodeAt(address, arch::kContextStartCode) &&
      !HasCodeAt(address + kLandingPadBytes, arch::kContextStartCode))
    return false;
  const FrameRule rule = Lookup(address);
  const int64_t empty_frame = arch::kCallPushesReturnAddress ? -arch::kReturnAddressOffset : 0;
  return rule.kind == Kind::kRoot ||
         (rule.kind == Kind::kOrdinary && rule.cfa_register == arch::kSp &&
          rule.cfa_offset == empty_frame);
}

}  // namespace dowse::unwind
