// The running totals of one recording's processes, kept by reading its files as they grow.
//
// Every file of a recording numbers its stacks alike, so the totals carry on through a rotation.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "capture/reader.h"
#include "fleet/amounts.h"

namespace dowse::fleet {

struct ProcessTally {
  uint64_t instance = 0;  // Random, since pids and hosts' names get used again.
  uint64_t start_unix_ns = 0;
  uint32_t dumps = 0;
  capture::proto::Process facts;
  absl::flat_hash_map<capture::StackId, Amounts> stacks;
  Amounts total;

  bool HasHeap(const capture::Model& model) const;
};

struct ProcessDump {
  uint64_t unix_ns = 0;
  ProcessTally tally;
};

class Tally {
 public:
  explicit Tally(bool keeps_dumps) : keeps_dumps_(keeps_dumps) {}

  void AddFile(UniqueFd file) { files_.push_back(std::move(file)); }
  void CatchUp();

  // The recording is over, so each process gets a last dump.
  void Finish();

  // For the names of the stacks. Null before the first file.
  const capture::Model* model() const {
    return follower_ != nullptr ? &follower_->model() : nullptr;
  }
  const std::map<capture::ProcessId, ProcessTally>& running() const { return running_; }

  std::vector<ProcessDump> TakeDumps() { return std::exchange(dumps_, {}); }

 private:
  void TakeChunk();
  void EnterNewProcesses();
  void Dump(ProcessTally& process, uint64_t time_ns);

  bool keeps_dumps_;
  std::deque<UniqueFd> files_;
  std::unique_ptr<capture::CaptureFollower> follower_;
  uint32_t process_count_ = 1;
  std::map<capture::ProcessId, ProcessTally> running_;
  std::map<int32_t, ProcessTally> carried_;  // From the last file, by pid.
  std::vector<ProcessDump> dumps_;
};

}  // namespace dowse::fleet
