// Its new-handler frees a reserve, allocates and then jumps out of the allocator.
#include <csetjmp>
#include <new>

#include "program.h"

static jmp_buf way_out;

int main() {
  static void* reserve;
  reserve = Use(malloc(50'000));
  std::set_new_handler([] {
    free(reserve);
    LeakHere(1000);
    longjmp(way_out, 1);  // NOLINT(cert-err52-cpp)
  });
  if (setjmp(way_out) == 0) Use(operator new (size_t{1} << 60U));  // NOLINT(cert-err52-cpp)
  LeakHere(200);
  SayOk();
}
