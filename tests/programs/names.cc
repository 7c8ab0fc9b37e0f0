// Allocates through inlined calls, templates, containers and a wrapper. Tests find lines by the
// comments at their ends.
#include <string>
#include <vector>

#include "program.h"

KEEP void* xmalloc(size_t bytes) { return Use(malloc(bytes)); }

namespace shop {

template <typename T>
struct Basket {
  [[gnu::always_inline]] void Reserve() {
    items.reserve(100000);  // container
  }
  std::vector<T> items;
};

[[gnu::noinline]] void Fill() {
  auto* basket = static_cast<Basket<int>*>(Use(new Basket<int>));
  basket->Reserve();  // inlined call
  Barrier();
}

[[gnu::noinline]] static void Label() {
  Use(xmalloc(200000));  // wrapper
}

}  // namespace shop

int main() {
  shop::Fill();
  shop::Label();
  SayOk();
}
