// They are redirected and not exported, since programs probe for them and they have several
// versions.
#include "agent/hooks/helper_threads.h"

#include <array>
#include <utility>

#include "agent/linking/libc.h"
#include "agent/linking/loaded_object.h"
#include "agent/linking/redirects.h"
#include "agent/sampling/cpu_sampler.h"

namespace dowse::agent {
namespace {

// The first is for musl, which cancels threads by that signal. The others start a thread in glibc.
constexpr auto kNames = std::to_array<const char*>(
    {"pthread_cancel", "timer_create", "mq_notify", "getaddrinfo_a", "aio_read", "aio_read64",
     "aio_write", "aio_write64", "aio_fsync", "aio_fsync64", "lio_listio", "lio_listio64"});

using Function = uintptr_t (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t);
constinit std::array<Function, kNames.size()> originals{};

template <size_t Index>
uintptr_t ReclaimingHook(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth) {
  const bool was_alone = IsSingleThreaded();
  const uintptr_t result = originals[Index](first, second, third, fourth);
  if ((IsMusl() || was_alone != IsSingleThreaded()) && MayCallKernel()) ClaimSampleSignal();
  return result;
}

constexpr auto kHooks = []<size_t... Index>(std::index_sequence<Index...>) {
  return std::array{&ReclaimingHook<Index>...};
}
(std::make_index_sequence<kNames.size()>());

}  // namespace

void HookHelperThreads() {
  const LoadedObject libc(*LibcMap());
  for (size_t index = 0; index < kNames.size(); ++index) {
    const Elf64_Sym* symbol = libc.FindFunction(kNames[index]);
    if (symbol == nullptr || (index == 0 ? !IsMusl() : !IsSingleThreaded())) continue;
    originals[index] = reinterpret_cast<Function>(OriginalOf(libc.AddressOf(*symbol)));
    Redirect(*LibcMap(), kNames[index], reinterpret_cast<void*>(kHooks[index]), Role::kOther);
  }
}

}  // namespace dowse::agent
