// Reads a seccomp filter that the program is about to install.
#pragma once

#include <cstdint>

namespace dowse::agent {

// Whether some system call that the agent makes could do worse than fail. `program` is the address
// of a sock_fprog; one that the kernel will refuse can do no harm.
bool MayKillAgent(uintptr_t program);

}  // namespace dowse::agent
