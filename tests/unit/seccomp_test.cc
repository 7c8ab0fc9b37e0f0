// The interpreter of seccomp filters, held to examples and to the kernel itself.
#include "wire/seccomp.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <random>
#include <stdexcept>
#include <vector>

namespace dowse::wire::seccomp {
namespace {

using Filter = std::vector<sock_filter>;

constexpr sock_filter LoadField(uint32_t offset) {
  return {BPF_LD | BPF_W | BPF_ABS, 0, 0, offset};
}
constexpr sock_filter Return(uint32_t verdict) { return {BPF_RET | BPF_K, 0, 0, verdict}; }
constexpr sock_filter SkipUnless(uint32_t value, uint8_t count = 1) {
  return {BPF_JMP | BPF_JEQ | BPF_K, 0, count, value};
}

constexpr sock_filter kLoadNumber = LoadField(offsetof(seccomp_data, nr));
constexpr sock_filter kLoadArchitecture = LoadField(offsetof(seccomp_data, arch));
constexpr sock_filter kLoadArgument = LoadField(offsetof(seccomp_data, args));
constexpr sock_filter kAllow = Return(SECCOMP_RET_ALLOW);
constexpr sock_filter kKill = Return(SECCOMP_RET_KILL_PROCESS);

Filter Answering(uint32_t number, uint32_t verdict) {
  return {kLoadNumber, SkipUnless(number), Return(verdict), kAllow};
}

TEST(Seccomp, MindsOnlyTheCallsThatDowseMakes) {
  EXPECT_TRUE(SparesAttach(Answering(SYS_reboot, SECCOMP_RET_KILL_PROCESS)));
  for (const uint32_t number : kAgentSystemCalls)
    EXPECT_FALSE(SparesAgent(Answering(number, SECCOMP_RET_KILL_PROCESS))) << number;
  for (const uint32_t number : kAttachSystemCalls) {
    EXPECT_TRUE(SparesAgent(Answering(number, SECCOMP_RET_KILL_PROCESS))) << number;
    EXPECT_FALSE(SparesAttach(Answering(number, SECCOMP_RET_KILL_PROCESS))) << number;
  }
}

TEST(Seccomp, BearsAnErrorOnlyWhereTheAgentCanHandleIt) {
  EXPECT_TRUE(SparesAgent(Answering(SYS_mmap, SECCOMP_RET_LOG)));
  EXPECT_TRUE(SparesAgent(Answering(SYS_mmap, SECCOMP_RET_ERRNO | EPERM)));
  EXPECT_FALSE(SparesAgent(Answering(SYS_rt_sigreturn, SECCOMP_RET_ERRNO | EPERM)));
  for (const uint32_t verdict : {SECCOMP_RET_ERRNO, SECCOMP_RET_TRAP, SECCOMP_RET_TRACE,
                                 SECCOMP_RET_USER_NOTIF, SECCOMP_RET_KILL_THREAD})
    EXPECT_FALSE(SparesAgent(Answering(SYS_mmap, verdict))) << verdict;
}

TEST(Seccomp, KnowsTheArchitecture) {
  EXPECT_TRUE(
      SparesAgent(Filter{kLoadArchitecture, SkipUnless(arch::kAuditArchitecture), kAllow, kKill}));
  EXPECT_FALSE(SparesAgent(Filter{kLoadArchitecture, SkipUnless(AUDIT_ARCH_I386), kAllow, kKill}));
}

TEST(Seccomp, AssumesTheWorstOfWhatItCannotKnow) {
  EXPECT_FALSE(Spares(Filter{kLoadArgument, SkipUnless(7), kKill, kAllow}, SYS_mmap));
  EXPECT_FALSE(Spares(Filter{kLoadArgument, SkipUnless(7), kAllow, kKill}, SYS_mmap));
  EXPECT_FALSE(Spares(Filter{kLoadArgument, {BPF_RET | BPF_A, 0, 0, SECCOMP_RET_ALLOW}}, SYS_mmap));
  // Two ways meet at the second test, and only one has loaded the number.
  EXPECT_FALSE(
      Spares(Filter{kLoadArgument, SkipUnless(7), kLoadNumber, SkipUnless(SYS_mmap), kAllow, kKill},
             SYS_mmap));
}

// It ignores its arguments and changes nothing.
constexpr uint32_t kProbe = SYS_getppid;

// Any valid filter that lets the process exit. A `plain` one tests only number and architecture.
Filter RandomFilter(std::mt19937_64& random, bool is_plain) {
  const auto any = [&]<typename T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  Filter filter{kLoadNumber, SkipUnless(SYS_exit_group), kAllow};
  const auto any_return = [&] {
    return Return(any({SECCOMP_RET_ALLOW, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO | EPERM,
                       SECCOMP_RET_ERRNO, SECCOMP_RET_TRAP}));
  };
  for (size_t after = 2 + random() % 8; after != 0; --after) {
    const auto any_distance = [&] {
      return static_cast<uint8_t>(random() % std::min<size_t>(after, 3));
    };
    const uint32_t value = any({0U, 1U, kProbe - 1, kProbe, kProbe + 1, arch::kAuditArchitecture});
    const int test = any({BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET});
    const int operand = is_plain ? BPF_K : any({BPF_K, BPF_K, BPF_X});
    const sock_filter jump{static_cast<uint16_t>(BPF_JMP | test | operand), any_distance(),
                           any_distance(), value};
    const sock_filter load =
        is_plain
            ? any({kLoadNumber, kLoadArchitecture})
            : any({kLoadNumber, kLoadArgument, sock_filter{BPF_ALU | BPF_AND | BPF_K, 0, 0, value},
                   sock_filter{BPF_MISC | BPF_TAX}});
    const sock_filter skip{BPF_JMP | BPF_JA, 0, 0, any_distance()};
    filter.push_back(any({jump, jump, jump, load, skip, any_return()}));
  }
  filter.push_back(any_return());
  return filter;
}

// Whether the call works or fails honestly, with each of some arguments, in a child with the
// filter.
bool KernelSpares(Filter filter) {
  enum : uint8_t { kSpared, kHarmed, kRefused };
  const pid_t child = fork();
  if (child == 0) {
    // Exits are raw, since a sanitizer's would make other calls.
    std::signal(SIGSYS, [](int /*signal*/) { arch::SystemCall(SYS_exit_group, kHarmed); });
    const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        arch::SystemCall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
      arch::SystemCall(SYS_exit_group, kRefused);
    for (const uint32_t argument : {0U, 1U, kProbe - 1, kProbe, kProbe + 1, UINT32_MAX}) {
      if (arch::SystemCall(kProbe, argument) == 0) arch::SystemCall(SYS_exit_group, kHarmed);
    }
    arch::SystemCall(SYS_exit_group, kSpared);
  }
  int status = -1;
  if (child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status) ||
      WEXITSTATUS(status) == kRefused)
    throw std::runtime_error("the kernel did not run the filter");
  return WEXITSTATUS(status) == kSpared;
}

RC_GTEST_PROP(Seccomp, AgreesWithTheKernelOnAPlainFilter, (uint64_t seed)) {
  std::mt19937_64 random(seed);
  for (int left = 4; left != 0; --left) {
    const Filter filter = RandomFilter(random, /*is_plain=*/true);
    RC_ASSERT(Spares(filter, kProbe) == KernelSpares(filter));
  }
}

RC_GTEST_PROP(Seccomp, NeverTrustsAFilterThatTheKernelLetsDoHarm, (uint64_t seed)) {
  std::mt19937_64 random(seed);
  for (int left = 10; left != 0; --left) {
    const Filter filter = RandomFilter(random, /*is_plain=*/false);
    RC_ASSERT(!Spares(filter, kProbe) || KernelSpares(filter));
  }
}

}  // namespace
}  // namespace dowse::wire::seccomp
