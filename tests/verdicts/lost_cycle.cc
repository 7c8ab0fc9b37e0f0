// Reference counts keep two objects alive.
// expect: Tie lost 102400 51200
#include <array>
#include <memory>

#include "verdicts/verdict.h"

struct Partner {
  std::shared_ptr<Partner> other;
  std::array<char, 480> text;
};

KEEP void Tie() {
  auto first = std::make_shared<Partner>();
  first->other = std::make_shared<Partner>();
  first->other->other = first;
}

int main() {
  for (int i = 0; i < 100; ++i) Tie();
}
