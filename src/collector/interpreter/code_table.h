// One process's code objects by their addresses, and the frames for positions in them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>

#include "collector/interpreter/python_code.h"
#include "collector/output/file_tables.h"

namespace dowse::collector {

class CodeTable {
 public:
  CodeTable(capture::StackTree& tree, ModuleTable& modules, GeneratedNames& names)
      : tree_(tree), modules_(modules), names_(names) {}

  // Displaces what had that address.
  void Add(uint64_t address, PythonCode code);
  bool Has(uint64_t address) const { return codes_.contains(address); }
  void Clear();

  // Zero if the code is not known, or has not begun.
  capture::FrameId FrameAt(uint64_t address, int32_t position);

  // For a new file.
  void ForgetFrames();

  uint64_t held_bytes() const { return held_bytes_; }

 private:
  struct Entry {
    PythonCode code;
    absl::flat_hash_map<int32_t, capture::FrameId> frames;
  };

  static uint64_t BytesOf(const Entry& entry);
  capture::FrameId FrameFor(const symbols::Location& location);

  capture::StackTree& tree_;
  ModuleTable& modules_;
  GeneratedNames& names_;
  absl::flat_hash_map<uint64_t, Entry> codes_;
  uint64_t held_bytes_ = 0;
};

}  // namespace dowse::collector
