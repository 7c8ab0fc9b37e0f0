// copied_stacks COUNT
//
// Allocates 20 frames deep, below a frame that the agent has no ready-made rule for. So every
// sample is a stack copy, which is the most work that one can be for the collector.
#include <cstdio>
#include <cstdlib>
#include <string>

extern "C" void CallThroughOddFrame(void (*function)());
asm(R"(
  .text
  .type CallThroughOddFrame, @function
CallThroughOddFrame:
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
  .size CallThroughOddFrame, . - CallThroughOddFrame
)");

namespace {

void Allocate() {
  void* volatile block = malloc(64);
  free(block);
}

template <int Depth>
[[gnu::noipa]] void Descend() {
  volatile char frame[96];
  frame[0] = 0;
  if constexpr (Depth == 0) {
    CallThroughOddFrame(Allocate);
  } else {
    Descend<Depth - 1>();
  }
  frame[1] = frame[0];
}

}  // namespace

int main(int /*count*/, char** words) {
  for (long left = std::stol(words[1]); left > 0; --left) Descend<13>();
  puts("ok");
}
