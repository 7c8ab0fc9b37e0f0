// What the word at some offset in a type is for. It knows the collections of libstdc++ and of Rust.
#pragma once

#include <cstdint>
#include <string>

#include "snapshot/types/dwarf_types.h"

namespace dowse::snapshot {

// How a block is filled.
struct Layout {
  enum class Form : uint8_t {
    kUnknown,
    kObject,  // One, at `start`.
    kPrefix,  // One, and more that is not known.
    kArray,
    kNode,        // One at `start`, after the links of a container.
    kDequeMap,    // Pointers to arrays.
    kSwissTable,  // An array, and then a byte for each element that says whether it is there.
    kBTreeNode,
  };

  Form form = Form::kUnknown;
  Type* type = nullptr;
  uint8_t start = 0;
  uint8_t links = 0;  // A bit for each word that leads on to another node.
  std::string name;   // Empty if the type gives it.
};

struct Slot {
  enum class Role : uint8_t { kData, kNumber, kUnknown, kPointer };

  Role role = Role::kData;  // That includes pointers which own nothing.
  bool is_certain = true;   // Not in a union, and no reference.
  bool is_in_library = false;
  std::string field;  // Such as ".config.name".
  Layout target;      // For a plain pointer it is an object, whatever the block's size.
};

Slot SlotAt(DwarfTypes& types, Type& type, uint64_t offset);

}  // namespace dowse::snapshot
