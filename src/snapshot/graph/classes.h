// Names the blocks that say what they are: C++ objects by their vtables, and Python's by their
// types.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <span>

#include "snapshot/graph/graph.h"
#include "snapshot/image/reader.h"

namespace dowse::snapshot {

class Classes {
 public:
  Classes(const Image& image, const Modules& modules, Graph& graph);

  // `words` are the block's first.
  KindId KindOf(std::span<const uint64_t> words);

  // An object starts after its block does, and the collector's links between objects own nothing.
  void SettlePythonEdges();

 private:
  KindId KindOfVtable(uint64_t vtable, Module& module);
  std::string ClassNameOf(uint64_t vtable, Module& module);
  std::string NameInTypeInfo(uint64_t type_info);
  KindId KindOfPythonObject(uint64_t type, uint8_t offset);

  const Modules& modules_;
  Graph& graph_;
  Reader memory_;
  absl::flat_hash_map<uint64_t, KindId> by_vtable_;
  uint64_t python_type_type_ = 0;
  absl::flat_hash_map<std::pair<uint64_t, uint8_t>, KindId> by_python_type_;
};

}  // namespace dowse::snapshot
