// Sysprof has one name for an address, and no inlined calls. So each call gets a made-up address.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "capture/model.h"
#include "formats/extras.pb.h"
#include "formats/sysprof/frame_writer.h"

namespace dowse::formats::sysprof {

class ExportNames {
 public:
  explicit ExportNames(const capture::Model& model) : model_(model) {}

  // For every cell that will be written, before the rest.
  void Use(capture::CellId cell);

  // The embedded symbols and the names of generated code. `extras` gets the real frames.
  void Write(FrameWriter& writer, extras::Sysprof& extras) const;

  // Innermost first. Valid until the next call.
  const std::vector<uint64_t>& AddressesOf(capture::StackId stack);

 private:
  struct Calls {
    uint64_t first = 0;
    uint32_t count = 0;
  };

  std::string NameOf(capture::FrameId id, uint32_t call) const;
  void WriteSymbols(FrameWriter& writer) const;
  void WriteJitNames(FrameWriter& writer) const;

  const capture::Model& model_;
  Table<capture::FrameId, Calls> calls_{model_.frames.size()};
  std::vector<capture::FrameId> used_;
  static constexpr uint64_t kOmittedAddress = 0x1000;
  uint64_t next_address_ = 0x10000;
  uint64_t next_jit_address_ = layout::kJitAddresses + 1;
  absl::flat_hash_set<std::pair<int32_t, capture::StackId>> seen_;
  std::map<int32_t, absl::flat_hash_set<capture::FrameId>> by_pid_;
  std::vector<uint64_t> addresses_;
};

}  // namespace dowse::formats::sysprof
