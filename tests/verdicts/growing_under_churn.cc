// A queue that is drained a little more slowly than it is filled.
// expect: Enqueue growing
#include <array>
#include <list>

#include "verdicts/verdict.h"

std::list<std::array<char, 500>> queue;
KEEP void Enqueue(int step) {
  queue.resize(queue.size() + 10);
  if (step % 10 == 9) queue.erase(queue.begin(), std::next(queue.begin(), 70));
}

int main() { Paced(Enqueue); }
