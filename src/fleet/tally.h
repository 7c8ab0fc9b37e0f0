// The running totals of one recording's processes, kept by reading its files as they grow.
//
// The totals carry on through a rotation. Once a program has left very many stacks behind, the
// lightest of those are summed as one, and each process goes on as a new instance: amounts from
// before and after that moment cannot be compared stack by stack.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "capture/reader.h"
#include "fleet/amounts.h"
#include "fleet/stack_catalog.h"

namespace dowse::fleet {

class ServedTotals;

struct ProcessTally {
  uint64_t instance = 0;  // Random, since pids and hosts' names get used again.
  uint64_t start_unix_ns = 0;
  uint32_t dumps = 0;
  capture::proto::Process facts;
  absl::flat_hash_map<capture::StackId, Amounts> stacks;
  Amounts total;
  mutable std::shared_ptr<ServedTotals> served;  // Made by its first scrape.

  bool HasHeap(const capture::Model& model) const;
};

struct ProcessDump {
  uint64_t unix_ns = 0;
  ProcessTally tally;  // Its stacks count from the start of the instance.
  std::shared_ptr<const StackCatalog> catalog;
};

class Tally {
 public:
  static constexpr size_t kMostStacks = 512 << 10;  // Counting those that only lead to others.

  explicit Tally(bool keeps_dumps, size_t most_stacks = kMostStacks)
      : keeps_dumps_(keeps_dumps), most_stacks_(most_stacks) {}

  // Its writer must hold an exclusive lock on it until it has its names.
  void AddFile(UniqueFd file) { files_.push_back(std::move(file)); }
  void CatchUp();

  // The recording is over, so each process gets a last dump.
  void Finish();

  // For the names of the stacks.
  const capture::Model& model() const { return catalog_->model(); }
  const std::map<capture::ProcessId, ProcessTally>& running() const { return running_; }

  std::vector<ProcessDump> TakeDumps() { return std::exchange(dumps_, {}); }

 private:
  using StackAmounts = absl::flat_hash_map<capture::StackId, Amounts>;

  void ReadOn();
  std::unique_ptr<capture::CaptureFollower> OpenNextFile();
  void MoveOnTo(std::unique_ptr<capture::CaptureFollower> next);
  void ForgetLightStacks();
  void TakeChunk();
  void EnterNewProcesses();
  void Dump(ProcessTally& process, uint64_t time_ns);

  bool keeps_dumps_;
  size_t most_stacks_;
  std::shared_ptr<StackCatalog> catalog_ = std::make_shared<StackCatalog>();
  std::deque<UniqueFd> files_;  // Not yet begun.
  UniqueFd file_;
  std::unique_ptr<capture::CaptureFollower> follower_;
  uint32_t process_count_ = 1;
  std::map<capture::ProcessId, ProcessTally> running_;
  std::map<int32_t, ProcessTally> carried_;     // From the last file, by pid.
  std::map<uint64_t, StackAmounts> inherited_;  // By instance: what it had from the one before.
  std::vector<ProcessDump> dumps_;
};

}  // namespace dowse::fleet
