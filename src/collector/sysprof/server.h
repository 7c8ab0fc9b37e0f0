// Serves SYSPROF_CONTROL_FD: hands out rings, and aggregator the frames that arrive in them.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "collector/output/file_tables.h"
#include "collector/processes/process_table.h"
#include "collector/sysprof/client.h"
#include "collector/sysprof/ring.h"
#include "sysprof/event_reader.h"

namespace dowse::collector {

class SysprofServer {
 public:
  // The protocol has no doorbell.
  static constexpr uint64_t kPollNanoseconds = 2'000'000;

  // `socket` is our end of the pair that the command inherits. It is added to `epoll`.
  SysprofServer(const Options& options, const Clock& clock, FileTables& tables,
                Aggregator& aggregator, UniqueFd socket, int epoll);

  // The steps of a round, in order. A process says hello before it asks for a ring, so the table
  // must hear of new processes between the first two.
  void TakeRequests();
  void AnswerRequests(ProcessTable& processes);
  void Gather(uint64_t horizon);
  uint64_t CountUpTo(uint64_t order);  // Returns the order of the next frame, as in a Run.
  void CloseEnded(const ProcessTable& processes);

  void Flush();
  void Describe(capture::proto::End& end) const { end.MergeFrom(losses_); }
  bool has_rings() const { return !leases_.empty(); }

 private:
  using Client = std::shared_ptr<SysprofClient>;

  struct Lease {
    std::unique_ptr<SysprofRing> ring;
    uint64_t number;
    Client client;
    bool has_known_writer = false;
    bool is_over = false;
    bool was_counted_as_filled = false;
  };

  // A frame whose meaning depends on those of other rings.
  struct Waiting {
    uint64_t order;
    Client client;
    uint64_t writer;
    sysprof::layout::Header header;
    std::string body;
  };

  int Lend(pid_t pid, ProcessTable& processes);
  void Read(Lease& lease);
  bool Accept(Lease& lease, const sysprof::Frame& frame);
  bool Count(const sysprof::Frame& frame, SysprofClient& client, uint64_t writer);

  const Options& options_;
  const Clock& clock_;
  FileTables& tables_;  // For the clients.
  Aggregator& aggregator_;
  UniqueFd socket_;
  std::vector<pid_t> requests_;
  std::vector<Lease> leases_;
  uint64_t lease_count_ = 0;
  std::map<capture::ProcessId, Client> clients_;  // That have not ended.
  sysprof::EventReader events_{tables_.event_log, sysprof::EventReader::Source::kRings};
  std::deque<Waiting> waiting_;
  uint64_t horizon_order_ = 0;
  uint64_t swept_ns_ = 0;
  capture::proto::End losses_;

  // Kept for their memory.
  std::string bytes_;
  sysprof::StackFrame stack_frame_;
};

}  // namespace dowse::collector
