// The processes that one warning is about.
#pragma once

#include <cstdint>
#include <string>

#include "base/text.h"
#include "base/units.h"
#include "capture/model.h"

namespace dowse::analysis {

// A build may have thousands of processes with the same trouble; they share one sentence.
struct AffectedProcesses {
  const capture::proto::Process* first = nullptr;
  uint64_t processes = 0;
  uint64_t amount = 0;

  void Add(const capture::proto::Process& process, uint64_t more) {
    if (more == 0) return;
    if (processes++ == 0) first = &process;
    amount += more;
  }

  std::string Names() const {
    const std::string name = fmt::format(
        "{} (pid {})",
        first->command().empty() ? "?" : Shortened(Printable(BaseName(first->command(0))), 40),
        first->pid());
    return processes == 1 ? name
                          : fmt::format("{} and {}", name,
                                        Counted(processes - 1, "other process", "other processes"));
  }
};

}  // namespace dowse::analysis
