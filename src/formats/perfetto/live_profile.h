// Turns a capture into heap dumps while it is being written.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "capture/reader.h"
#include "formats/perfetto/profile_writer.h"

namespace dowse::formats::perfetto {

class LiveProfile {
 public:
  // With `tells_peaks` there is one dump for each process, of its peak.
  LiveProfile(UniqueFd capture, bool tells_peaks, PacketSink sink);

  // Reads what is new. Each named moment and each end of a process becomes a dump, which waits
  // until its frames have names. Returns whether there are new ones.
  bool Follow();

  // Call this once the frames up to that time are named.
  void WriteUpTo(uint64_t time_ns);

  // The capture is complete. `remarks` join its warnings.
  void Finish(const std::vector<std::string>& remarks);

  uint64_t bytes_read() const { return model().readable_bytes; }

 private:
  const capture::Model& model() const { return follower_.model(); }
  void NoteNewRows();
  void Dump(capture::ProcessId process, uint64_t time_ns, bool is_last);
  void WriteRemarks(const std::vector<std::string>& remarks);

  capture::CaptureFollower follower_;
  bool tells_peaks_;
  PacketSink sink_;
  StackCatalog catalog_{model()};
  ProfileWriter writer_{model(), catalog_, sink_, {.tells_peaks = tells_peaks_}};
  std::map<capture::ProcessId, std::vector<capture::CellId>> running_;
  uint32_t process_count_ = 1;
  Table<capture::CellId, Flow> flows_;
  std::deque<HeapDump> waiting_;
  absl::flat_hash_set<capture::ProcessId> described_;
};

}  // namespace dowse::formats::perfetto
