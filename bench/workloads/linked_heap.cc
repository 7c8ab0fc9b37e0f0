// Fills the heap with blocks that each hold data and point to a random earlier one, and keeps them.
#include <cstdint>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

int main(int /*count*/, char** words) {
  const size_t total_bytes = std::stoul(words[1]) << 20U;
  const size_t block_words = std::stoul(words[2]) / 8;
  std::mt19937_64 random(1);
  static auto* const volatile blocks = new std::vector<uint64_t*>(total_bytes / 8 / block_words);
  std::vector<uint64_t*>& all = *blocks;
  for (size_t i = 0; i < all.size(); ++i) {
    all[i] = new uint64_t[block_words];
    for (size_t word = 1; word < block_words; ++word) all[i][word] = random();
    all[i][0] = reinterpret_cast<uint64_t>(all[random() % (i + 1)]);
  }
}
