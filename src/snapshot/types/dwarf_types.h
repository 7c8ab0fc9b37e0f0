// Types as DWARF describes them, reduced to what matters for following pointers.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <dwarf.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "snapshot/modules/debug_index.h"

namespace dowse::snapshot {

struct Type {
  enum class Form : uint8_t { kOpaque, kScalar, kPointer, kReference, kArray, kRecord };

  struct Member {
    uint64_t offset;
    Type* type;
    const char* name;     // Null for a base class, or if it has none.
    bool is_alternative;  // Of a union, or of a Rust enum.
  };

  Form form = Form::kOpaque;
  uint64_t size = 0;  // Zero for an array without bounds.
  std::string name;   // In full. Empty for a pointer or an array.
  Dwarf_Die die{};
  DebugIndex* index = nullptr;
  bool has_virtual_base = false;  // These two are read when first needed.
  std::optional<std::vector<Member>> members;
};

class DwarfTypes {
 public:
  // Without its typedefs and qualifiers. Never null.
  Type* Of(std::optional<Dwarf_Die> die, DebugIndex* index);

  // What it points to, or is an array of.
  Type* Inside(const Type& type) { return Of(Referenced(type.die, DW_AT_type), type.index); }
  const std::vector<Type::Member>& MembersOf(Type& type);
  Type* TemplateArgumentOf(const Type& type, int position);

  std::string PlainNameOf(const Type& type, int depth = 0);

 private:
  void ReadMembers(Dwarf_Die parent, bool are_alternatives, Type& type, int depth);

  Type opaque_;
  std::deque<Type> types_;
  absl::flat_hash_map<const void*, Type*> by_entry_;
};

}  // namespace dowse::snapshot
