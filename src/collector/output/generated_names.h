// The names of frames in generated or interpreted code, which no binary could give again.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <span>
#include <utility>

#include "capture/footprint.h"
#include "capture/symbols_builder.h"
#include "symbols/location.h"

namespace dowse::collector {

class GeneratedNames {
 public:
  using Names = absl::flat_hash_map<capture::FrameId, symbols::Location>;

  // Only a recording that rotates needs to remember them.
  explicit GeneratedNames(bool remembers) : remembers_(remembers) {}

  void Add(capture::FrameId frame, const symbols::Location& location) {
    news_.Add(frame, std::span(&location, 1));
    if (!remembers_) return;
    names_[frame] = location;
    text_bytes_ += location.function.size() + location.file.size();
  }

  bool has_news() const { return !news_.empty(); }
  capture::Chunk TakeNews() { return news_.Take(); }

  // For a new file. Forgets them, and returns what they were.
  Names StartOver() {
    news_ = {};
    text_bytes_ = 0;
    return std::exchange(names_, {});
  }

  uint64_t held_bytes() const { return capture::FootprintOf(names_) + text_bytes_; }

 private:
  bool remembers_;
  capture::SymbolsBuilder news_;
  Names names_;
  uint64_t text_bytes_ = 0;
};

}  // namespace dowse::collector
