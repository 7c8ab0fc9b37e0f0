// A list hangs from a variable.
// expect: Keep stable

#include "verdicts/verdict.h"

Node* volatile head;
KEEP void Keep() {
  Node* node = MAKE_NODE();
  node->next = head;
  head = node;
}

int main() {
  for (int i = 0; i < 1000; ++i) Keep();
}
