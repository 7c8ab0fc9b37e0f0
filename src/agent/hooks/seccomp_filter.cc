#include "agent/hooks/seccomp_filter.h"

#include "agent/state.h"
#include "wire/seccomp.h"

namespace dowse::agent {
namespace {

bool IsAllReadable(uintptr_t start, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += kSmallestPageBytes) {
    if (!IsReadable(start + offset)) return false;
  }
  return IsReadable(start + bytes - 1);
}

}  // namespace

bool MayKillAgent(uintptr_t program) {
  if (!MayCallKernel()) return true;
  if (!IsAllReadable(program, sizeof(sock_fprog))) return false;
  const auto [length, instructions] = Load<sock_fprog>(program);
  const std::span<const sock_filter> filter(instructions, length);
  if (length > BPF_MAXINSNS ||
      !IsAllReadable(reinterpret_cast<uintptr_t>(instructions), filter.size_bytes()))
    return false;
  return !wire::seccomp::SparesAgent(filter);
}

}  // namespace dowse::agent
