// Fills a global map for a second and a half, or with an argument for ever, and returns from main.
#include <cstdio>
#include <map>
#include <string>

#include "program.h"

std::map<int, std::string> sessions;

KEEP void Remember(int id) { sessions[id].assign(2000, 's'); }

int main(int count, char** /*words*/) {
  for (int id = 0; id < 1500 || count > 1; ++id) {
    Remember(id);
    if (id == 600) CHECK(write(STDOUT_FILENO, "\n", 1) == 1);
    if (id > 600 || count == 1) usleep(1000);
  }
}
