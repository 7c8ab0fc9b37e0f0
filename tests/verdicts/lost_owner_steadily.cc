// Owners are lost all through the run, and with them what other code has made for them.
// expect: Owner lost 14400 0, Part lost 599400 599400

#include "verdicts/verdict.h"

KEEP Node* Part() { return MAKE(Node, 999); }
KEEP void Owner(Node* part) {
  MAKE_NODE()->other = part;
  Barrier();
}

int main() {
  Paced([](int /*step*/) { Owner(Part()); });
}
