// Names the addresses of a Sysprof capture: from the binaries, if this machine surely has the same
// ones, or else from what the file embeds.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "formats/capture_builder.h"
#include "formats/sysprof/conventions.h"
#include "symbols/symbolizer.h"

namespace dowse::formats::sysprof {

class ImportNames {
 public:
  explicit ImportNames(CaptureBuilder& builder) : builder_(builder) {}

  // False if the file is malformed.
  bool AddSymbols(std::string file);
  void AddJitNames(const dowse::sysprof::Frame& frame);
  void AddExtras(const extras::Sysprof& extras);

  // Each is given twice: beforehand, since it may have been noted late, and again at its time.
  void AddMapping(const dowse::sysprof::Frame& frame, bool displaces);

  // Innermost first.
  capture::StackId StackOf(int32_t pid, std::span<const uint64_t> addresses,
                           bool starts_with_caller);

 private:
  struct Name {
    uint32_t pid;
    uint64_t begin;
    uint64_t end;
    std::string_view function;
    std::string_view library;
  };

  struct Region {
    layout::Map map;
    std::string_view path;
    std::string_view build_id;  // In hex.
  };

  struct Process {
    std::map<uint64_t, Region> regions;
    absl::flat_hash_map<std::pair<uint64_t, bool>, capture::FrameId> frames;
  };

  struct LocalFile {
    std::shared_ptr<const elf::Binary> binary;
    std::unique_ptr<symbols::Symbolizer> symbolizer;
  };

  const Name* NameAt(uint32_t pid, uint64_t address);
  LocalFile& LocalFileOf(const Region& region);
  capture::FrameId Resolve(int32_t pid, const Process& process, uint64_t address, bool is_caller);

  CaptureBuilder& builder_;
  std::vector<std::unique_ptr<std::string>> files_;
  std::vector<Name> names_;
  bool is_sorted_ = false;
  absl::flat_hash_map<uint64_t, std::string_view> jit_names_;
  absl::flat_hash_map<uint64_t, capture::FrameId> own_frames_;
  std::map<int32_t, Process> processes_;
  std::map<std::tuple<std::string_view, std::string_view, uint64_t>, LocalFile> local_files_;
  std::vector<capture::FrameId> stack_;
};

}  // namespace dowse::formats::sysprof
