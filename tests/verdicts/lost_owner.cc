// An owner is lost, and with it what it owns.
// expect: Owner lost 2400 0, Owned lost 99900 99900

#include "verdicts/verdict.h"

KEEP Node* Owned() { return MAKE(Node, 999); }
KEEP void Owner() { MAKE_NODE()->other = Owned(); }

int main() {
  for (int i = 0; i < 100; ++i) Owner();
}
