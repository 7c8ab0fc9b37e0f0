#include "snapshot/types/dwarf_types.h"

#include "snapshot/modules/type_names.h"
#include "symbols/attributes.h"

namespace dowse::snapshot {
namespace {

using Form = Type::Form;

bool IsAlias(int tag) {
  return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
         tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

Form FormOf(Dwarf_Die& die) {
  switch (dwarf_tag(&die)) {
    case DW_TAG_base_type:
    case DW_TAG_enumeration_type:
      return Form::kScalar;
    case DW_TAG_pointer_type: {
      const char* rust_name = dwarf_diename(&die);
      return rust_name != nullptr && *rust_name == '&' ? Form::kReference : Form::kPointer;
    }
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
      return Form::kReference;
    case DW_TAG_array_type:
      return Form::kArray;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
      return dwarf_hasattr(&die, DW_AT_declaration) != 0 ? Form::kOpaque : Form::kRecord;
    default:
      return Form::kOpaque;
  }
}

}  // namespace

Type* DwarfTypes::Of(std::optional<Dwarf_Die> die, DebugIndex* index) {
  std::optional<Dwarf_Die> alias;
  for (int left = symbols::kDeepestNesting; die && left != 0 && IsAlias(dwarf_tag(&*die)); --left) {
    if (dwarf_tag(&*die) == DW_TAG_typedef) alias = die;
    die = Referenced(*die, DW_AT_type);
  }
  if (!die) return &opaque_;
  if (const auto known = by_entry_.find(die->addr); known != by_entry_.end()) return known->second;
  Type& type = *(by_entry_[die->addr] = &types_.emplace_back());
  type.die = Referenced(*die, DW_AT_signature).value_or(*die);
  type.index = index;
  type.form = FormOf(type.die);
  if (type.form == Form::kPointer || type.form == Form::kReference) {
    type.size = 8;
    return &type;
  }
  if (type.form != Form::kArray) type.name = index->QualifiedName(type.die);
  // Another unit may define what this one only declares.
  if (const auto definition =
          type.form == Form::kOpaque ? index->RecordNamed(type.name) : std::nullopt)
    type.form = FormOf(type.die = *definition);
  if (type.name.empty() && alias && type.form == Form::kRecord)
    type.name = index->QualifiedName(*alias);
  if (Dwarf_Word size = 0; dwarf_aggregate_size(&type.die, &size) == 0) type.size = size;
  return &type;
}

const std::vector<Type::Member>& DwarfTypes::MembersOf(Type& type) {
  if (!type.members) {
    type.members.emplace();
    ReadMembers(type.die, dwarf_tag(&type.die) == DW_TAG_union_type, type, 0);
  }
  return *type.members;
}

void DwarfTypes::ReadMembers(Dwarf_Die parent, bool are_alternatives, Type& type, int depth) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0 && depth < 4;
       end = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_variant_part || tag == DW_TAG_variant)
      ReadMembers(child, true, type, depth + 1);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
        dwarf_hasattr(&child, DW_AT_declaration) != 0 || dwarf_hasattr(&child, DW_AT_bit_size) != 0)
      continue;
    if (dwarf_hasattr(&child, DW_AT_virtuality) != 0) {
      type.has_virtual_base = true;
    } else {
      type.members->push_back({symbols::NumberOf(child, DW_AT_data_member_location, 0),
                               Of(Referenced(child, DW_AT_type), type.index),
                               tag == DW_TAG_member ? dwarf_diename(&child) : nullptr,
                               are_alternatives});
    }
  }
}

Type* DwarfTypes::TemplateArgumentOf(const Type& type, int position) {
  Dwarf_Die parent = type.die;
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    if (dwarf_tag(&child) == DW_TAG_template_type_parameter && position-- == 0)
      return Of(Referenced(child, DW_AT_type), type.index);
  }
  return &opaque_;
}

std::string DwarfTypes::PlainNameOf(const Type& type, int depth) {
  if (!type.name.empty()) return PlainTypeName(type.name);
  if (type.form == Form::kRecord) return "unnamed struct";
  if (type.form == Form::kOpaque || type.form == Form::kScalar || depth > 8) return "void";
  return PlainNameOf(*Inside(type), depth + 1) + (type.form == Form::kArray ? "[]" : "*");
}

}  // namespace dowse::snapshot
