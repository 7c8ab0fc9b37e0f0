// Finds what holds a process's memory, from outside and without a recording.
//
// The sub-folders are the steps, from the last to the first: an image of the memory, the modules in
// it, the allocators' blocks, the graph of pointers, DWARF's types, and the dominators.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "capture/capture.pb.h"
#include "snapshot/holders/holder_tree.h"

namespace dowse::snapshot {

struct Options {
  bool stops = false;  // The process is stopped while it is read, and not copied.
  DebugSearch debug_search;
  std::span<const uint64_t> probes;  // See HolderTree::probed.
};

struct Snapshot {
  pid_t pid = 0;
  std::vector<std::string> command;
  std::map<pid_t, std::string> thread_names;
  capture::proto::Snapshot facts;
  HolderTree holders;
  std::vector<std::string> flaws;    // Sentences on why the figures may be wrong,
  std::vector<std::string> remarks;  // and on the rest.
};

// Fails with FailedPrecondition if only `stops` would work.
Result<Snapshot> OfProcess(pid_t pid, const Options& options);

// An error completes a sentence that starts with the file's name.
Result<Snapshot> OfCore(UniqueFd file, const Options& options);

}  // namespace dowse::snapshot
