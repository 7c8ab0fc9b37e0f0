// launcher HOW PROGRAM: clears its environment, and starts the program in that way.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <string>

#include "program.h"

int main(int /*count*/, char** words) {
  const std::string how = words[1];
  const char* program = words[2];
  char** const arguments = words + 2;
  char* const nothing[] = {nullptr};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the call under test
  CHECK(clearenv() == 0);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the call under test
  if (how == "system") return system(program);
  if (how == "popen") return pclose(popen(program, "w"));
  if (how == "daemon") CHECK(daemon(1, 1) == 0);
  pid_t child = 0;
  if (how == "posix_spawn") {
    CHECK(posix_spawn(&child, program, nullptr, nullptr, arguments, nothing) == 0);
  } else if (how == "posix_spawnp") {
    CHECK(posix_spawnp(nullptr, program, nullptr, nullptr, arguments, nothing) == 0);
  } else if (how == "vfork") {
    if (vfork() == 0) _exit(execve(program, arguments, nothing));
  } else if (fork() == 0) {
    if (how == "execle") _exit(execle(program, program, nullptr, nothing));
    if (how == "execlp") _exit(execlp(program, program, nullptr));
    if (how == "fexecve") _exit(fexecve(open(program, O_RDONLY | O_CLOEXEC), arguments, nothing));
    _exit(execv(program, arguments));
  }
  int status = -1;
  CHECK(wait(&status) > 0 && status == 0);
}
