// Leaks below code that is hard or impossible to unwind. Each way has a size of its own.
#include <sys/mman.h>

#include <cstring>

#include "program.h"

using Function = void (*)();
extern "C" void WithoutUnwindInfo(Function);
extern "C" void WithFramePointerOnly(Function);
extern "C" void WithOddRule(Function);
asm(R"(
  .text
  .macro function name
  .type \name, @function
\name:
  .endm
  function WithoutUnwindInfo
  push %rbp
  xor %ebp, %ebp
  call *%rdi
  pop %rbp
  ret
  .size WithoutUnwindInfo, . - WithoutUnwindInfo
  function WithFramePointerOnly
  push %rbp
  mov %rsp, %rbp
  call *%rdi
  pop %rbp
  ret
  .size WithFramePointerOnly, . - WithFramePointerOnly
  function WithOddRule
  .cfi_startproc
  push %rbx
  .cfi_def_cfa_offset 16
  .cfi_offset %rbx, -16
  mov %rsp, %rbx
  .cfi_def_cfa_register %rbx
  call *%rdi
  pop %rbx
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .size WithOddRule, . - WithOddRule
)");

template <size_t Bytes>
static void Leak() {
  LeakHere(Bytes);
  Barrier();
}

int main() {
  constexpr size_t kCodeBytes = 8;
  void* generated = mmap(nullptr, kCodeBytes, PROT_READ | PROT_WRITE | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(generated, reinterpret_cast<void*>(WithFramePointerOnly), kCodeBytes);
  for (volatile int i = 0; i < 10000; i = i + 1) {
    WithoutUnwindInfo(Leak<1>);
    WithFramePointerOnly(Leak<2>);
    WithOddRule(Leak<3>);
    reinterpret_cast<void (*)(Function)>(generated)(Leak<4>);
  }
  SayOk();
}
