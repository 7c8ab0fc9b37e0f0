// The samples of one scraped profile, kept within what Pyroscope takes: 16,000 samples, and 4 MiB
// unpacked. It refuses the whole of a larger profile.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <vector>

#include "capture/model.h"
#include "fleet/amounts.h"

namespace dowse::fleet {

// Frames with one key look the same to a scraper, whichever model they are in.
Table<capture::FrameId, uint64_t> FrameKeysOf(const capture::Model& model);

// Whether it is the stack that stands for all that were left out.
bool IsRemainder(const capture::Model& model, capture::StackId stack);

class Scrape {
 public:
  static constexpr size_t kMostSamples = 16'000;
  static constexpr size_t kMostBytes = 4 << 20;

  // All names come from `model`.
  explicit Scrape(const capture::Model& model);

  // Adds the sample, unless that would use more than `most_fullness` of either limit. `source` may
  // be another model, which must last as long as this object.
  bool Add(const capture::Model& source, capture::StackId stack, const Amounts& amounts,
           double most_fullness);

  // There is always room for this one sample.
  void AddToRemainder(const Amounts& amounts) { remainder_ += amounts; }

  // Samples that were added regardless of the limit lose the names that do not fit.
  void EnterInto(formats::CaptureBuilder& builder, capture::ThreadId thread) const;

 private:
  struct Frame {
    const capture::Model* source;
    capture::FrameId id;
    size_t name_bytes;  // What it needs beyond those of a frame without a name.
  };
  struct Sample {
    std::vector<uint32_t> frames;  // From the root.
    Amounts amounts;
  };
  struct Size {
    size_t bare_bytes = 0;
    size_t name_bytes = 0;
  };

  const Table<capture::FrameId, uint64_t>& KeysOf(const capture::Model& source);
  Frame NewFrame(const capture::Model& source, capture::FrameId id, uint64_t key);
  bool IsNew(uint64_t key);
  double Fullness() const;

  const capture::Model& model_;
  absl::flat_hash_map<const capture::Model*, Table<capture::FrameId, uint64_t>> keys_;
  absl::flat_hash_map<uint64_t, capture::FrameId> named_;  // By key, in `model_`.
  absl::flat_hash_map<uint64_t, uint32_t> places_;         // By key, in `frames_`.
  absl::flat_hash_set<uint64_t> counted_;                  // Modules, functions and strings.
  std::vector<uint64_t> just_counted_;                     // For the last sample.
  std::vector<Frame> frames_;
  std::vector<Sample> samples_;
  Amounts remainder_;
  Size size_;
};

}  // namespace dowse::fleet
