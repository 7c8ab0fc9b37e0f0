// Burns CPU right up to each of many execs, while another thread burns too. A sample that was still
// pending would kill the new image.
//
// expect: 409600
// root: main
#include <string>
#include <thread>

#include "program.h"

int main(int count, char** words) {
  const int left = count > 1 ? std::stoi(words[1]) : 40;
  if (left > 0) {
    std::thread(BurnCpu, 100'000).detach();
    BurnCpu(1 + left % 5);
    execl(words[0], words[0], std::to_string(left - 1).c_str(), nullptr);
    return 1;
  }
  for (int i = 0; i < 100; i++) LeakHere(4096);
  SayOk();
}
