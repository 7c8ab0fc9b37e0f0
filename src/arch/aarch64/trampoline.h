// arch/trampoline.h for AArch64.
//
//     function:  b trampoline            trampoline:  autiasp, if the function has just signed x30
//                ...                                  mov x17, x5
//                                                     ldr x5, site
//                                                     ldr x16, [x5]
//                                                     br x16              to a hook, or to `pass`
//                                        pass:        mov x5, x17
//                                        moved:       paciasp, likewise
//                                                     the instruction that the branch replaced
//                                                     b function + 4
//
// So a hook gets the site as its sixth argument. Any call may change x16 and x17. Each instruction
// of a trampoline runs on the stack of some instruction of the function, and therefore has that
// one's unwind rule.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "arch/instructions.h"

namespace dowse::arch {

inline constexpr size_t kJumpBytes = 4;
inline constexpr uint64_t kJumpReach = 120 << 20;  // Leaves 8 MiB for the allocator's own size.
inline constexpr size_t kTrampolineBytes = 64;
inline constexpr size_t kPassOffset = 20;
inline constexpr size_t kMovedOffset = 24;
inline constexpr uint32_t kNoOperation = 0xd503201f;

inline uint64_t JumpCode(uint64_t from, uint64_t to) {
  return 0x14000000U | Field(static_cast<uint32_t>(to - from), 2, 26);
}

constexpr bool CanStoreAtOnce(uint64_t address) { return address % 4 == 0; }
constexpr uint64_t WordAround(uint64_t address) { return address & ~uint64_t{7}; }

// The start of a function, rewritten to run elsewhere.
struct MovedCode {
  struct Step {
    uint8_t original;
    uint8_t moved;
  };
  static constexpr size_t kLiteralOffset = 24;  // From the code.

  std::array<uint8_t, 8> original;
  std::array<uint32_t, 4> code;  // Its branches are as if each stood at the function's address.
  int64_t literal;               // An address that it loads, from the function's.
  uint32_t undo;                 // Of what the function has done before the jump.
  std::array<Step, 2> steps;     // Where each instruction begins.
  uint8_t original_bytes;
  uint8_t code_bytes;
  uint8_t step_count;
  bool forges_return;
};

// False if something is out of reach from there.
inline bool WriteTrampoline(uint8_t* place, uint64_t function, const MovedCode& moved,
                            const void* site) {
  constexpr size_t kSiteOffset = kTrampolineBytes - 8;
  std::array<uint32_t, 10> code{moved.undo, 0xaa0503f1, 0x58000005 | (kSiteOffset - 8) / 4 << 5U,
                                0xf94000b0, 0xd61f0200, 0xaa1103e5};
  const auto is_near = [](int64_t distance) { return distance == distance << 36 >> 36; };
  const auto start = reinterpret_cast<uint64_t>(place);
  bool is_sound = is_near(static_cast<int64_t>(start - function));
  for (size_t i = 0, at = kMovedOffset; i < moved.code.size(); ++i, at += 4) {
    uint32_t& word = code[at / 4] = moved.code[i];
    if (word >> 26U != 5) continue;
    const uint64_t target = function + 4 * SignedField(word, 0, 26);
    is_sound &= is_near(static_cast<int64_t>(target - start - at));
    word = JumpCode(start + at, target);
  }
  const uint64_t literal = function + moved.literal;
  std::memcpy(place, code.data(), sizeof code);
  std::memcpy(place + kMovedOffset + MovedCode::kLiteralOffset, &literal, sizeof literal);
  std::memcpy(place + kSiteOffset, &site, sizeof site);
  return is_sound;
}

// No call is imitated, so it would not matter.
inline bool HasShadowStack() { return false; }

inline constexpr size_t kRegisterArguments = 6;
inline constexpr size_t kStackArgumentWords = 8;

// All that a call may change. The agent has no SVE code.
struct alignas(16) SavedRegisters {
  std::array<uintptr_t, kRegisterArguments> arguments;
  std::array<uintptr_t, 10> others;
  uintptr_t platform;
  uintptr_t result;  // A copy of the first register after a call.
  std::array<uintptr_t, 64> vectors;
};
static_assert(sizeof(SavedRegisters) == 656);

}  // namespace dowse::arch

// A compiler that has seen a function's body relies on the registers that it leaves alone. So this
// defines, under the names given:
//
//     void hook();  calls handler(site, SavedRegisters&, frame_record), and returns with those
//     uintptr_t call(SavedRegisters&, function, stack_arguments, word_count);
// clang-format off
#define DOWSE_DEFINE_SAVING_HOOK(hook, handler, call)                                            \
  asm(".macro dowse_each_register one, base\n"                                                   \
      "  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"                    \
      "    \\one x\\number, [\\base, 8 * \\number]\n"                                            \
      "  .endr\n"                                                                                \
      "  \\one x18, [\\base, 128]\n"                                                             \
      "  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20,"\
      " 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31\n"                                            \
      "    \\one q\\number, [\\base, 144 + 16 * \\number]\n"                                     \
      "  .endr\n"                                                                                \
      ".endm\n"                                                                                  \
      ".macro dowse_function name\n"                                                             \
      "  .p2align 4\n .globl \\name\n .hidden \\name\n .type \\name, %function\n"                \
      "\\name:\n .cfi_startproc\n hint 34\n"                                                     \
      "  stp x29, x30, [sp, -16]!\n .cfi_def_cfa_offset 16\n"                                    \
      "  .cfi_offset x29, -16\n .cfi_offset x30, -8\n mov x29, sp\n .cfi_def_cfa_register x29\n" \
      ".endm\n"                                                                                  \
      ".macro dowse_return name\n"                                                               \
      "  mov sp, x29\n ldp x29, x30, [sp], 16\n"                                                 \
      "  .cfi_def_cfa sp, 0\n .cfi_restore x29\n .cfi_restore x30\n ret\n .cfi_endproc\n"        \
      "  .size \\name, . - \\name\n"                                                             \
      ".endm\n"                                                                                  \
      ".pushsection .text\n"                                                                     \
      "dowse_function " #hook "\n"                                                               \
      "  mov x16, x5\n mov x5, x17\n sub sp, sp, 656\n dowse_each_register str, sp\n"            \
      "  mov x0, x16\n mov x1, sp\n mov x2, x29\n bl " #handler "\n"                             \
      "  dowse_each_register ldr, sp\n"                                                          \
      "dowse_return " #hook "\n"                                                                 \
      "dowse_function " #call "\n"                                                               \
      "  sub sp, sp, 80\n str x0, [x29, -8]\n mov x17, x0\n mov x16, x1\n b 2f\n"                \
      "1: ldr x4, [x2, x3, lsl 3]\n str x4, [sp, x3, lsl 3]\n"                                   \
      "2: subs x3, x3, 1\n b.pl 1b\n"                                                            \
      "  dowse_each_register ldr, x17\n blr x16\n"                                               \
      "  ldr x17, [x29, -8]\n dowse_each_register str, x17\n str x0, [x17, 136]\n"               \
      "dowse_return " #call "\n"                                                                 \
      ".popsection\n")
// clang-format on
