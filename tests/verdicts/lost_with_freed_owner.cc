// The pointers survive in free chunks, of every kind of bin.
// expect: Owned lost 30000
#include <array>

#include "verdicts/verdict.h"

KEEP Node* Owned() { return MAKE(Node, 100); }

int main() {
  std::array<Node**, 300> owners{};
  for (size_t i = 0; i < owners.size(); ++i) {
    owners[i] = MAKE(Node*, 48 + 16 * i);
    owners[i][5] = Owned();
  }
  for (Node** owner : owners) free(Use(owner));
}
