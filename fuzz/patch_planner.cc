// An executable. Each site that is planned must have a trampoline that stays within its place.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "patching/planner.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  dowse::UniqueFd fd(memfd_create("program", MFD_CLOEXEC));
  if (write(fd.get(), data, size) != static_cast<ssize_t>(size)) abort();
  const auto file = dowse::elf::Binary::Open(std::move(fd), "/nowhere/program");
  if (file == nullptr) return 0;
  static const auto kPool = dowse::patching::ParsePool("p:alloc=LeakHere(size)");
  const auto plans = std::make_unique<dowse::wire::PatchPlans>();
  for (const bool is_executable : {false, true})
    dowse::patching::Planner({*kPool}).AddPlans(file, is_executable, 0, true, *plans);
  plans->ForEach([](const dowse::wire::PatchPlan& plan) {
    for (const dowse::wire::PatchSite& site : plan.sites()) {
      if (site.moved.original_bytes < dowse::arch::kJumpBytes) abort();
      std::vector<uint8_t> trampoline(dowse::arch::kTrampolineBytes);
      dowse::arch::WriteTrampoline(trampoline.data(), site.address, site.moved, &site);
    }
  });
  return 0;
}
