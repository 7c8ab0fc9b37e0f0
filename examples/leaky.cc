// A service whose session cache never forgets.
#include <cstdio>
#include <map>
#include <string>
#include <vector>

std::map<int, std::string> sessions;

[[gnu::noinline]] void RememberSession(int id) { sessions[id].assign(400, 's'); }

[[gnu::noinline]] size_t RenderPage(int id) {
  std::vector<std::string> rows(200, std::string(100 + id % 50, 'r'));
  return rows.back().size();
}

int main() {
  size_t served = 0;
  for (int id = 0; id < 100'000; ++id) {
    RememberSession(id);
    served += RenderPage(id);
  }
  printf("served %zu bytes\n", served);
}
