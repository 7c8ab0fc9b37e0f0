// grown BLOCKS: holds that many blocks in the usual containers, says so, and waits for its input's
// end.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

struct Document {
  virtual ~Document() = default;
  std::string title = std::string(40, 't');
  char body[100]{};
};

std::vector<std::unique_ptr<Document>> documents;
std::map<uint64_t, std::string> names;
std::unordered_map<uint64_t, std::vector<int>> postings;
std::list<std::shared_ptr<long>> recent;

int main(int /*count*/, char** words) {
  std::mt19937_64 random(1);
  for (long left = std::strtol(words[1], nullptr, 10); left > 0; left -= 8) {
    documents.push_back(std::make_unique<Document>());
    names[random()].assign(20 + random() % 100, 'n');
    postings[random()].resize(1 + random() % 30);
    recent.push_back(std::make_shared<long>());
  }
  dprintf(STDOUT_FILENO, "ready\n");
  char letter = 0;
  return static_cast<int>(read(STDIN_FILENO, &letter, 1));
}
