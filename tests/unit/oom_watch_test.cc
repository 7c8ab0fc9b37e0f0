#include "process/oom_watch.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace dowse::process {
namespace {

TEST(OomWatch, LearnsNoCgroupFromADeadProcess) {
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    for (;;) pause();
  }
  OomWatch watch;
  OomWatch::Watched early;
  watch.Follow(child, early);
  const auto counter = early.counter;

  kill(child, SIGKILL);
  siginfo_t death{};
  waitid(P_PID, child, &death, WEXITED | WNOWAIT);
  OomWatch::Watched late;
  watch.Follow(child, early);
  watch.Follow(child, late);
  waitpid(child, nullptr, 0);

  if (counter == nullptr) GTEST_SKIP() << "there is no memory cgroup";
  EXPECT_EQ(early.counter, counter);
  EXPECT_EQ(late.counter, nullptr);
}

}  // namespace
}  // namespace dowse::process
