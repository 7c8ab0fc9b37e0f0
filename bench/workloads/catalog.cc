// catalog ROUNDS
//
// A cache-bound C++ program: a large map of strings and shared pointers, whose entries are looked
// up and replaced at random.
#include <cstdio>
#include <memory>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

struct Item {
  std::string title;
  std::vector<std::string> tags;
};

std::string KeyOf(uint64_t number) { return "catalog/item/number-" + std::to_string(number); }

std::shared_ptr<Item> MakeItem(uint64_t seed) {
  auto item = std::make_shared<Item>();
  item->title.assign(20 + seed % 100, 't');
  for (uint64_t tag = seed % 4; tag != 0; --tag) item->tags.push_back(KeyOf(tag));
  return item;
}

}  // namespace

int main(int count, char** words) {
  constexpr uint64_t kItems = 300'000;
  std::mt19937_64 random(1);
  std::unordered_map<std::string, std::shared_ptr<Item>> items;
  for (uint64_t number = 0; number < kItems; ++number) items[KeyOf(number)] = MakeItem(random());
  size_t letters = 0;
  for (uint64_t left = kItems * (count > 1 ? std::stoul(words[1]) : 2); left != 0; --left) {
    std::shared_ptr<Item>& item = items[KeyOf(random() % kItems)];
    letters += item->title.size();
    if (left % 2 == 0) item = MakeItem(random());
  }
  printf("%zu\n", letters);
}
