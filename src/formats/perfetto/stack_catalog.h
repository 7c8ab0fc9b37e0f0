// Interns a capture's stacks. The model may grow between calls.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "formats/perfetto/packets.h"

namespace dowse::formats::perfetto {

class StackCatalog {
 public:
  explicit StackCatalog(const capture::Model& model) : model_(model) {}

  // Returns the stack's iid, and adds to `packet` what the sequence has not been told yet.
  uint64_t Intern(uint32_t sequence, capture::StackId stack, Packet& packet);

  // Lines and inlined calls. Readers apply them only to frames that they have met in a sample.
  void WriteSymbols(const PacketSink& sink) const;

 private:
  struct Module {
    uint64_t iid = 0;
    absl::flat_hash_map<uint64_t, capture::FrameId> frames;  // By the address that they were given.
  };
  using Modules = std::map<std::pair<std::string, std::string>, Module>;  // By path and build id.

  struct Place {
    const Modules::value_type* module = nullptr;
    uint64_t address = 0;
  };

  using Texts = absl::flat_hash_map<std::string, uint64_t>;
  struct Told {
    std::vector<bool> stacks;
    std::vector<bool> frames;
    std::vector<bool> mappings;
    Texts functions;
    Texts path_parts;
    Texts build_ids;
  };

  Place PlaceOf(capture::FrameId id);
  uint64_t InternFrame(capture::FrameId id, Told& told, InternedData& data);
  static uint64_t InternMapping(const Modules::value_type& module, Told& told, InternedData& data);

  const capture::Model& model_;
  Modules modules_;
  absl::flat_hash_map<capture::FrameId, Place> places_;
  std::map<uint32_t, Told> sequences_;
  std::vector<capture::FrameId> path_;  // Kept for its memory.
};

}  // namespace dowse::formats::perfetto
