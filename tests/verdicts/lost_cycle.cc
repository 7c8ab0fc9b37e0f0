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
  std::array<std::shared_ptr<Partner>, 2> pair;
  for (auto& partner : pair) partner = std::make_shared<Partner>();
  pair[0]->other = pair[1];
  pair[1]->other = pair[0];
}

int main() {
  for (int i = 0; i < 100; ++i) Tie();
}
