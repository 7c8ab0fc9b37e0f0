// Destructors and exit handlers free it all.
// expect: main stable
#include <string>
#include <vector>

#include "verdicts/verdict.h"

std::vector<std::string> names;
char* buffer;

int main() {
  names.assign(100, std::string(100, 'x'));
  buffer = MAKE(char, 5000);
  atexit([] { free(buffer); });
  static char* volatile own;
  own = MAKE(char, 8);
  Use(own);
}
