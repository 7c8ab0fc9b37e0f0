// Only its head is directly lost.
// expect: Chain lost 24000 23976

#include "verdicts/verdict.h"

KEEP void Chain() {
  Node* head = nullptr;
  for (int i = 0; i < 1000; ++i) {
    Node* node = MAKE_NODE();
    node->next = head;
    head = node;
  }
  Use(head);
}

int main() { Chain(); }
