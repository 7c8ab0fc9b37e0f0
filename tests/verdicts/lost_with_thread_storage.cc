// A thread ends without freeing what its own variable holds.
// expect: Drop lost 5000

#include "verdicts/verdict.h"

thread_local char* volatile own;
KEEP void Drop() { own = MAKE(char, 5000); }

int main() { std::thread(Drop).join(); }
