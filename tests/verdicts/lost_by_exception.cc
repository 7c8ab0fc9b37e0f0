// An exception skips the delete.
// expect: Fail lost 40000
#include <stdexcept>

#include "verdicts/verdict.h"

KEEP void Throw() { throw std::runtime_error("no"); }
KEEP void Fail() {
  auto* numbers = static_cast<int*>(Use(new int[100]()));
  Throw();
  delete[] numbers;
}

int main() {
  for (int i = 0; i < 100; ++i) {
    try {
      Fail();
    } catch (const std::exception&) {
      Barrier();
    }
  }
}
