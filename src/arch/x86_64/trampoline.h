// arch/trampoline.h for x86-64.
//
//     function:  jmp trampoline          trampoline:  mov %r9, -8(%rsp)
//                ...                                  movabs $site, %r9
//                                                     jmp *(%r9)          to a hook, or to `pass`
//                                        pass:        mov -8(%rsp), %r9
//                                        moved:       the instructions that the jump replaced
//                                                     jmp function + their length
//
// So a hook gets the site as its sixth argument. Each instruction of a trampoline runs on the stack
// of some instruction of the function, and therefore has that one's unwind rule.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace dowse::arch {

inline constexpr size_t kJumpBytes = 5;
inline constexpr uint64_t kJumpReach = 1 << 30;  // Leaves as much for the module's own size.
inline constexpr size_t kTrampolineBytes = 96;
inline constexpr size_t kPassOffset = 18;
inline constexpr size_t kMovedOffset = 23;

// In the low bytes of the word.
inline uint64_t JumpCode(uint64_t from, uint64_t to) {
  return uint64_t{static_cast<uint32_t>(to - from - kJumpBytes)} << 8U | 0xe9U;
}

// A running thread sees one store within a cache line either whole or not at all.
constexpr bool CanStoreAtOnce(uint64_t address) { return address % 64 + kJumpBytes <= 64; }
constexpr uint64_t WordAround(uint64_t address) { return std::min(address, (address | 63U) - 7); }

// The start of a function, rewritten to run elsewhere.
struct MovedCode {
  struct Step {
    uint8_t original;
    uint8_t moved;
  };

  std::array<uint8_t, 20> original;
  std::array<uint8_t, 48> code;
  std::array<Step, 7> steps;         // Where each instruction begins.
  std::array<uint8_t, 5> distances;  // Where the code has one, valid at the function's address.
  uint8_t original_bytes;
  uint8_t code_bytes;
  uint8_t step_count;
  uint8_t distance_count;
  bool forges_return;  // It imitates a call, which a shadow stack would not allow.
};

// False if something is out of reach from there.
inline bool WriteTrampoline(uint8_t* place, uint64_t function, const MovedCode& moved,
                            const void* site) {
  constexpr std::array<uint8_t, kMovedOffset> kStart{0x4c, 0x89, 0x4c, 0x24, 0xf8, 0x49, 0xb9, 0,
                                                     0,    0,    0,    0,    0,    0,    0,    0x41,
                                                     0xff, 0x21, 0x4c, 0x8b, 0x4c, 0x24, 0xf8};
  std::memcpy(place, kStart.data(), kStart.size());
  std::memcpy(place + 7, &site, sizeof site);
  uint8_t* code = place + kMovedOffset;
  std::memcpy(code, moved.code.data(), moved.code.size());
  const auto shift = static_cast<int64_t>(function - reinterpret_cast<uint64_t>(code));
  for (const uint8_t at : std::span(moved.distances).first(moved.distance_count)) {
    int32_t distance = 0;
    std::memcpy(&distance, code + at, sizeof distance);
    if (__builtin_add_overflow(distance, shift, &distance)) return false;
    std::memcpy(code + at, &distance, sizeof distance);
  }
  return shift > INT32_MIN / 4 * 3 && shift < INT32_MAX / 4 * 3;
}

// The instruction does nothing without one.
inline bool HasShadowStack() {
  uint64_t pointer = 0;
  asm volatile("rdsspq %0" : "+r"(pointer));
  return pointer != 0;
}

inline constexpr size_t kRegisterArguments = 6;
inline constexpr size_t kStackArgumentWords = 8;

// All that a call may change. The agent has no AVX code, so the vectors' upper parts stay put.
struct SavedRegisters {
  std::array<uintptr_t, kRegisterArguments> arguments;
  uintptr_t result;
  std::array<uintptr_t, 3> others;
  std::array<uintptr_t, 32> vectors;
};
static_assert(sizeof(SavedRegisters) == 336);

}  // namespace dowse::arch

// A compiler that has seen a function's body relies on the registers that it leaves alone, and may
// not align the stack for it. So this defines, under the names given:
//
//     void hook();  calls handler(site, SavedRegisters&, frame_record), and returns with those
//     registers uintptr_t call(SavedRegisters&, function, stack_arguments, word_count);
#define DOWSE_DEFINE_SAVING_HOOK(hook, handler, call)                                        \
  asm(".macro dowse_each_register move, base\n"                                              \
      "  .set .Lat, 0\n"                                                                     \
      "  .irp name, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11\n"                             \
      "    \\move movq, %\\name, \\base\n"                                                   \
      "    .set .Lat, .Lat + 8\n"                                                            \
      "  .endr\n"                                                                            \
      "  .set .Lat, 80\n"                                                                    \
      "  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"                \
      "    \\move movups, %xmm\\number, \\base\n"                                            \
      "    .set .Lat, .Lat + 16\n"                                                           \
      "  .endr\n"                                                                            \
      ".endm\n"                                                                              \
      ".macro dowse_save operation, name, base\n  \\operation \\name, .Lat(\\base)\n.endm\n" \
      ".macro dowse_load operation, name, base\n  \\operation .Lat(\\base), \\name\n.endm\n" \
      ".macro dowse_enter\n"                                                                 \
      "  push %rbp\n .cfi_def_cfa_offset 16\n .cfi_offset %rbp, -16\n"                       \
      "  mov %rsp, %rbp\n .cfi_def_cfa_register %rbp\n"                                      \
      ".endm\n"                                                                              \
      ".macro dowse_return name\n"                                                           \
      "  leave\n .cfi_def_cfa %rsp, 8\n .cfi_restore %rbp\n ret\n .cfi_endproc\n"            \
      "  .size \\name, . - \\name\n"                                                         \
      ".endm\n"                                                                              \
      ".macro dowse_function name\n"                                                         \
      "  .p2align 4\n .globl \\name\n .hidden \\name\n .type \\name, @function\n"            \
      "\\name:\n .cfi_startproc\n"                                                           \
      ".endm\n"                                                                              \
      ".pushsection .text\n"                                                                 \
      "dowse_function " #hook                                                                \
      "\n"                                                                                   \
      "  endbr64\n mov %r9, -16(%rsp)\n mov -8(%rsp), %r9\n dowse_enter\n"                   \
      "  sub $352, %rsp\n and $-16, %rsp\n dowse_each_register dowse_save, %rsp\n"           \
      "  mov -8(%rbp), %rdi\n mov %rsp, %rsi\n mov %rbp, %rdx\n call " #handler              \
      "\n"                                                                                   \
      "  dowse_each_register dowse_load, %rsp\n"                                             \
      "dowse_return " #hook                                                                  \
      "\n"                                                                                   \
      "dowse_function " #call                                                                \
      "\n"                                                                                   \
      "  endbr64\n dowse_enter\n push %rbx\n .cfi_offset %rbx, -24\n push %rsi\n"            \
      "  sub $64, %rsp\n mov %rdi, %rbx\n jmp 2f\n"                                          \
      "1: mov (%rdx,%rcx,8), %rax\n mov %rax, (%rsp,%rcx,8)\n"                               \
      "2: dec %rcx\n jns 1b\n"                                                               \
      "  dowse_each_register dowse_load, %rbx\n call *-16(%rbp)\n"                           \
      "  dowse_each_register dowse_save, %rbx\n mov -8(%rbp), %rbx\n .cfi_restore %rbx\n"    \
      "dowse_return " #call                                                                  \
      "\n"                                                                                   \
      ".popsection\n")
