// One process's threads, as far as its records have told of them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "collector/counting/aggregator.h"
#include "collector/output/renumbering.h"
#include "collector/output/thread_rows.h"

namespace dowse::collector {

inline constexpr size_t kMaxThreadsPerProcess = 65536;

struct Thread {
  Owner owner;
  int32_t tid = 0;
  std::string name;
  bool is_chosen = true;  // Its time is to be sampled.
  bool is_introduced = false;
  std::vector<capture::LabelSetId> label_sets;  // At each depth.
  capture::StackId last_stack{};                // Where it was last seen, on a CPU or off.
  uint64_t lock_waits_until = 0;                // They are counted up to then, in ticks.

  // The wall sampler sees a thread before its latest records are counted. It sets `asked_at`, and
  // reads the answer a round later.
  uint64_t asked_at = 0;
  capture::LabelSetId labels_when_asked{};

  void BeforeLabelChange(uint64_t time) {
    if (asked_at == 0 || time <= asked_at) return;
    asked_at = 0;
    labels_when_asked = owner.labels;
  }
  Owner OwnerWhenAsked() const {
    return asked_at != 0 ? owner : Owner{owner.thread, labels_when_asked};
  }
};

class ThreadTable {
 public:
  // `chosen` are the names or tids whose time is sampled. None means all.
  ThreadTable(capture::ProcessId process, const std::vector<std::string>& chosen, ThreadRows& rows,
              const Aggregator& aggregator)
      : process_(process), chosen_(chosen), rows_(rows), aggregator_(aggregator) {}

  // A ring's new writer. Unless it is that thread's second ring, the tid now means a new thread.
  std::shared_ptr<Thread> Introduce(int32_t tid, std::string_view name, bool is_second_ring);

  // For a thread that may not have written anything yet.
  std::shared_ptr<Thread> Find(int32_t tid, std::string_view name);

  void Rename(int32_t tid, std::string_view name);

  // Whether only some threads are chosen.
  bool has_choice() const { return !chosen_.empty(); }

  // For a new file. Between these two, `Keep` exchanges a thread's old id for its new one. Those
  // that are neither asked for nor pointed to are forgotten.
  void BeginCarryOver(Renumbering& renumbering);
  capture::ThreadId Keep(capture::ThreadId id);
  void EndCarryOver();

 private:
  void Name(Thread& thread, std::string_view name);
  void AddRow(const Thread& thread);

  capture::ProcessId process_;
  const std::vector<std::string>& chosen_;
  ThreadRows& rows_;
  const Aggregator& aggregator_;
  absl::flat_hash_map<int32_t, std::shared_ptr<Thread>> threads_;
  std::vector<std::shared_ptr<Thread>> all_;

  // While they are carried over.
  struct Earlier {
    std::shared_ptr<Thread> thread;
    bool is_kept = false;
  };
  absl::flat_hash_map<capture::ThreadId, Earlier> earlier_;
};

}  // namespace dowse::collector
