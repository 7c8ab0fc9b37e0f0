// Has pools with awkward functions, and answers each line as puppet does.
#include <sys/mman.h>

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <future>
#include <thread>

#include "program.h"

static char memory[64 << 20];
static size_t used;

// The compiler may rely on which registers these leave alone, but they are not inlined or cloned.
#define POOL extern "C" [[gnu::noinline, gnu::noclone, gnu::used]]

POOL void* Bump(size_t bytes) { return &memory[(used += bytes) - bytes]; }
POOL void* BumpArray(size_t count, size_t size) { return Use(Bump(count * size)); }
POOL void Drop(int /*tag*/, void* block) { Use(block); }
POOL void* Grow(void* block, size_t bytes) {
  void* grown = Bump(bytes);
  Drop(0, block);
  return grown;
}

// NOLINTNEXTLINE(readability-function-size): some are passed on the stack
POOL void* BumpWithMany(long a, size_t bytes, double weight, long b, long c, long d, long e, long f,
                        long g) {
  CHECK(a + b + c + d + e + f + g == 28 && weight == 0.5);
  return Bump(bytes);
}

static jmp_buf escape;
POOL void* BumpOrFail(size_t bytes) {
  if (bytes == 1) throw 1;
  if (bytes == 2) longjmp(escape, 1);  // NOLINT(cert-err52-cpp): as PostgreSQL does
  return Bump(bytes);
}

extern "C" [[gnu::used, gnu::always_inline]] inline void* BumpInline(size_t bytes) {
  return &memory[(used += bytes) - bytes];
}

struct Arena {
  [[gnu::noinline, gnu::noclone]] void* Take(size_t bytes) { return Use(Bump(bytes + extra)); }
  [[gnu::noinline, gnu::noclone]] void* Either(size_t bytes) { return Use(Bump(bytes + extra)); }
  [[gnu::noinline, gnu::noclone]] void* Either(int bytes) { return Use(Bump(bytes + extra)); }
  size_t extra = 0;
};

// Each gives Bump's result, and has one kind of instruction where the jump goes.
extern "C" {
void* ShortBranch(size_t);
void* LongBranch(size_t);
void* ReadsGlobal(size_t);
void* CallsAtOnce(size_t);
void* CallsThroughPointer(size_t);
void* HasLandingPad(size_t);
void* IsTiny(size_t);
void* LoopsToStart(size_t);
void* Dawdles(size_t);
void* Touches(size_t, const char*);
}
asm(R"(
  .macro function name
    .p2align 4; .globl \name; .type \name, @function; \name: .cfi_startproc
  .endm
  .macro end name
    .cfi_endproc; .size \name, . - \name
  .endm
  .pushsection .data.rel.ro; bump_pointer: .quad Bump; .text
  function ShortBranch; test %edi, %edi; jnz 1f; ud2; 1: jmp Bump; end ShortBranch
  function LongBranch; test %edi, %edi; {disp32} jnz Bump; ud2; end LongBranch
  function ReadsGlobal; cmpq $0, bump_pointer(%rip); jnz Bump; ud2; end ReadsGlobal
  function CallsAtOnce; push %rbx; .cfi_adjust_cfa_offset 8; call Bump
    pop %rbx; .cfi_adjust_cfa_offset -8; ret; end CallsAtOnce
  function CallsThroughPointer; push %rbx; .cfi_adjust_cfa_offset 8; call *bump_pointer(%rip)
    pop %rbx; .cfi_adjust_cfa_offset -8; ret; end CallsThroughPointer
  function HasLandingPad; endbr64; mov %rdi, %rax; mov %rax, %rdi; jmp Bump; end HasLandingPad
  function IsTiny; jmp 1f; end IsTiny
  function Onwards; 1: jmp Bump; end Onwards
  function LoopsToStart; xor %eax, %eax; 1: inc %eax; cmp $3, %eax; jne 1b; jmp Bump; end LoopsToStart
  function Dawdles; push %rbx; .cfi_adjust_cfa_offset 8; pause; pause
    pop %rbx; .cfi_adjust_cfa_offset -8; mov %rdi, %rax; ret; end Dawdles
  function Touches; nop; mov (%rsi), %al; nop; nop; jmp Bump; end Touches
  .popsection
)");

// Keeps 1,000 bytes, of the 1,650 in five allocations.
KEEP void UsePool() {
  Use(Bump(100));
  Use(BumpArray(20, 10));
  Use(Grow(Bump(50), 700));
  Drop(7, Use(Bump(600)));
  Barrier();
}

// It holds many values in registers that an ordinary call would destroy.
KEEP void RelyOnRegisters(long seed) {
  long sums[10];
  double weights[8];
  for (int i = 0; i < 10; ++i) sums[i] = seed + i;
  for (int i = 0; i < 8; ++i) weights[i] = static_cast<double>(seed + i);
  for (int round = 0; round < 1000; ++round) {
    Use(Bump(3));
#pragma GCC unroll 10
    for (long& sum : sums) asm volatile("inc %0" : "+r"(sum));
#pragma GCC unroll 8
    for (double& weight : weights) asm volatile("addsd %1, %0" : "+x"(weight) : "x"(1.0));
  }
  for (int i = 0; i < 10; ++i) CHECK(sums[i] == seed + i + 1000);
  for (int i = 0; i < 8; ++i) CHECK(weights[i] == static_cast<double>(seed + i + 1000));
  Use(BumpWithMany(1, 40, 0.5, 2, 3, 4, 5, 6, 7));
}

KEEP void FromDeeper() {
  Use(BumpOrFail(300));
  Barrier();
}

KEEP void Escape() {
  try {
    BumpOrFail(1);
  } catch (int) {
    FromDeeper();
  }
  if (setjmp(escape) == 0) BumpOrFail(2);  // NOLINT(cert-err52-cpp)
  FromDeeper();
  Barrier();
}

KEEP void UseEachForm() {
  for (const auto form : {ShortBranch, LongBranch, ReadsGlobal, CallsAtOnce, CallsThroughPointer,
                          HasLandingPad, IsTiny, LoopsToStart}) {
    const char* expected = &memory[used];
    CHECK(form(10) == expected);
  }
  Arena arena;
  Use(&arena);
  Use(arena.Take(70)), Use(arena.Either(size_t{1})), Use(arena.Either(1)), Use(BumpInline(5));
}

static std::atomic<bool> is_ending;
static std::atomic<bool> is_in_handler;
static char* forbidden;

KEEP void Dawdle() {
  while (!is_ending) CHECK(Dawdles(64) == reinterpret_cast<void*>(64));
}

// The thread faults at the function's second instruction, and its handler waits.
static void RestInHandler(bool has_own_stack) {
  static char stack[1 << 16];
  const stack_t own{stack, 0, sizeof stack};
  CHECK(!has_own_stack || sigaltstack(&own, nullptr) == 0);
  struct sigaction action {};
  action.sa_flags = SA_ONSTACK;
  action.sa_handler = [](int) {
    for (is_in_handler = true; !is_ending;) usleep(1000);
    mprotect(forbidden, 1, PROT_READ);
  };
  CHECK(sigaction(SIGSEGV, &action, nullptr) == 0);
  forbidden = static_cast<char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const char* expected = &memory[used];
  CHECK(Touches(8, forbidden) == expected);
}

int main() {  // NOLINT(bugprone-exception-escape)
  std::future<void> other;
  for (char line[64]; scanf("%63s", line) == 1;) {
    const auto is = [&](const char* word) { return strcmp(line, word) == 0; };
    if (is("use")) UsePool();
    if (is("reset")) used = 0;
    if (is("registers")) RelyOnRegisters(getpid());
    if (is("escape")) Escape();
    if (is("forms")) UseEachForm();
    if (is("dawdle")) other = std::async(std::launch::async, Dawdle);
    if (is("burn")) BurnCpu(400);
    if (is("handler") || is("handler_stack")) {
      other = std::async(std::launch::async, RestInHandler, is("handler_stack"));
      while (!is_in_handler) std::this_thread::yield();
    }
    if (is("end")) is_ending = true, other.get();
    printf("%d 0\n", getpid());
    CHECK(fflush(stdout) == 0);
  }
}
