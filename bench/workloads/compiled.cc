// What the benchmark gives g++ to compile: a little code that instantiates many templates.
#include <algorithm>
#include <iostream>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

int main() {
  std::map<std::string, std::vector<std::shared_ptr<std::string>>> index;
  for (std::string word; std::cin >> word;)
    index[word.substr(0, 2)].push_back(std::make_shared<std::string>(word));
  for (auto& [start, words] : index) {
    std::shuffle(words.begin(), words.end(), std::mt19937(words.size()));
    std::stable_sort(words.begin(), words.end(),
                     [](const auto& left, const auto& right) { return *left < *right; });
    std::cout << start << ' ' << *words.front() << '\n';
  }
}
