// Forbids, on pain of death, every system call that it does not itself need.
//
// needs: glibc
// expect: 409600
// root: main
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstddef>
#include <iterator>

#include "program.h"

#define ALLOW(number) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

int main() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         ALLOW(SYS_write),
                         ALLOW(SYS_brk),
                         ALLOW(SYS_getrandom),
                         ALLOW(SYS_exit_group),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL)};
  const sock_fprog filter{std::size(rules), rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  for (int i = 0; i < 100; i++) {
    for (int j = 0; j < 1000; j++) free(Use(malloc(64)));
    LeakHere(4096);
  }
  SayOk();
}
