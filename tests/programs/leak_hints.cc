// Loses blocks, and tells LeakSanitizer to ignore some if it finds one. It prints whether it did.
#include <dlfcn.h>

#include <thread>

#include "program.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
[[gnu::weak]] void __lsan_ignore_object(const void*);
[[gnu::weak]] void __lsan_disable();
[[gnu::weak]] void __lsan_enable();

#ifdef IN_VARIABLE
const char* suppressions = "# Known\nnonsense\nleak:Known\n";
const char* __lsan_default_suppressions() { return suppressions; }
#else
const char* __lsan_default_suppressions() { return "leak:Known\n"; }
#endif
}
// NOLINTEND(bugprone-reserved-identifier)

static bool is_found;

KEEP void Known() { Use(malloc(5000)); }
KEEP void Fresh() { Use(malloc(300)); }
KEEP void OtherThread() { Use(malloc(20)); }
KEEP void Successor() { Use(malloc(600)); }
KEEP void* Owned() { return Use(malloc(7000)); }

KEEP void Ignored() {
  auto* owner = static_cast<void* volatile*>(Use(malloc(1000)));
  *owner = Owned();
  if (is_found) __lsan_ignore_object(const_cast<void**>(owner) + 3);
}

KEEP void Disabled() {
  if (is_found) __lsan_disable(), __lsan_disable(), __lsan_enable();
  Use(malloc(40000));
  std::thread(OtherThread).join();
  if (is_found) __lsan_enable();
}

// More often than dowse keeps hints for. The address then goes to a block that is not ignored.
KEEP void IgnoredAndFreed() {
  for (int left = 70000; left != 0; --left) {
    void* block = Use(malloc(600));
    if (is_found) __lsan_ignore_object(block);
    free(block);
  }
}

KEEP void ClearStack() {
  volatile char stack[16384];
  for (volatile char& byte : stack) byte = 0;
}

int main() {
  is_found = __lsan_ignore_object != nullptr;
  CHECK(is_found == (dlsym(RTLD_DEFAULT, "__lsan_disable") != nullptr));
  Known();
  Ignored();
  Disabled();
  IgnoredAndFreed();
  Successor();
  Fresh();
  ClearStack();
  dprintf(STDOUT_FILENO, is_found ? "found\n" : "not found\n");
}
