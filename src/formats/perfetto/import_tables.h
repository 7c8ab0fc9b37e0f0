// Turns the interned stacks of a trace into those of a capture.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/capture_builder.h"
#include "formats/perfetto/trace.pb.h"

namespace dowse::formats::perfetto {

class ImportTables {
 public:
  explicit ImportTables(CaptureBuilder& builder) : builder_(builder) {}

  // Takes the tables and the symbols that the packet has.
  void Read(const Packet& packet);

  // Nothing if any part of it was never defined.
  std::optional<capture::StackId> StackOf(uint32_t sequence, uint64_t iid);

  // Symbols may come before or after their frames.
  void ApplySymbols();

 private:
  template <typename T>
  using ByIid = absl::flat_hash_map<uint64_t, T>;

  struct Sequence {
    ByIid<std::string> functions;
    ByIid<std::string> build_ids;
    ByIid<std::string> path_parts;
    ByIid<std::string> source_paths;
    ByIid<Mapping> mappings;
    ByIid<Frame> frames;
    ByIid<std::vector<uint64_t>> callstacks;

    ByIid<capture::ModuleId> known_modules;
    ByIid<capture::FrameId> known_frames;
    ByIid<std::optional<capture::StackId>> known_stacks;
  };

  capture::ModuleId ModuleNamed(const std::string& path, const std::string& build_id);
  capture::ModuleId ModuleOf(Sequence& tables, uint64_t iid);
  std::optional<capture::FrameId> FrameOf(Sequence& tables, uint64_t iid);

  using Place = std::pair<capture::ModuleId, uint64_t>;

  CaptureBuilder& builder_;
  std::map<uint32_t, Sequence> sequences_;
  std::map<capture::FrameId, Place> places_;
  absl::flat_hash_map<Place, std::vector<symbols::Location>> symbols_;
};

}  // namespace dowse::formats::perfetto
