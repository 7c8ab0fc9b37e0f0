#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>

#include "base/ids.h"
#include "capture/capture.pb.h"
#include "capture/chunks.h"
#include "capture/ids.h"

namespace dowse::capture {

// Gathers frames' names into a chunk.
class SymbolsBuilder {
 public:
  // Each location has a `function`, a `file` and a `line`.
  template <typename Locations>
  void Add(FrameId frame, const Locations& locations) {
    message_.add_frames(IndexOf(frame));
    message_.add_location_counts(locations.size());
    for (const auto& location : locations) {
      message_.add_functions(Intern(location.function));
      message_.add_files(Intern(location.file));
      message_.add_lines(location.line);
    }
  }

  bool empty() const { return message_.frames().empty(); }
  bool full() const { return message_.functions_size() + message_.frames_size() >= 8192; }

  // Leaves the builder empty.
  Chunk Take();

 private:
  uint32_t Intern(const std::string& text);

  proto::Symbols message_;
  absl::flat_hash_map<std::string, uint32_t> indices_;
};

}  // namespace dowse::capture
