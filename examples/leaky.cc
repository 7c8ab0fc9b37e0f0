// A service whose session cache never forgets.
#include <cstdio>
#include <map>
#include <string>
#include <vector>

using Sessions = std::map<int, std::string>;

void RememberSession(Sessions& sessions, int id) { sessions.emplace(id, std::string(400, 's')); }

size_t RenderPage(int id) {
  const std::vector<std::string> rows(200, std::string(100 + id % 50, 'r'));
  return rows.back().size();
}

int main() {
  static Sessions& sessions = *new Sessions;
  size_t served = 0;
  for (int id = 0; id < 100'000; ++id) {
    RememberSession(sessions, id);
    served += RenderPage(id);
  }
  printf("served %zu bytes\n", served);
}
