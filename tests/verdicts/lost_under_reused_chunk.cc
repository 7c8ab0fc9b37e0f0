// The owner's chunk is handed out again, for a buffer that is never written.
// expect: Body lost 400000
#include <array>

#include "verdicts/verdict.h"

std::array<void*, 100> buffers;
KEEP char* Body() { return MAKE(char, 4000); }

int main() {
  for (void*& buffer : buffers) {
    auto** request = MAKE(char*, 200);
    request[10] = Body();
    free(Use(request));
    buffer = Use(malloc(200));
  }
}
