#include "snapshot/types/slots.h"

#include <algorithm>
#include <array>

#include "snapshot/image/image.h"

namespace dowse::snapshot {
namespace {

using Role = Slot::Role;

bool StartsWithAny(std::string_view name, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return name.starts_with(start); });
}

bool IsOfLibrary(std::string_view name) {
  return StartsWithAny(name, {"std::", "__gnu_cxx::", "core::", "alloc::", "hashbrown::", "("}) &&
         !name.starts_with("(anonymous");
}

bool OwnsNothing(std::string_view name) {
  return StartsWithAny(name,
                       {"std::weak_ptr<", "std::basic_string_view<", "std::span<",
                        "std::reference_wrapper<", "alloc::rc::Weak<", "alloc::sync::Weak<"}) ||
         (IsOfLibrary(name) && name.substr(0, name.find('<')).ends_with("_iterator"));
}

bool IsCollection(std::string_view name) {
  return StartsWithAny(
             name, {"std::vector<", "std::map<", "std::multimap<", "std::set<", "std::multiset<",
                    "std::unordered_", "std::deque<", "std::forward_list<", "std::__cxx11::list<",
                    "std::__cxx11::basic_string<", "alloc::vec::Vec<", "alloc::string::String",
                    "alloc::collections::", "std::collections::hash::"}) &&
         !name.starts_with("alloc::collections::btree::node::");
}

// One of libstdc++'s, with the standard allocator.
struct KnownContainer {
  std::string_view name;
  uint64_t size;
  uint64_t pointer;  // The offset of the one that owns the rest.
  int argument;      // Its elements' type.
  Layout::Form form;
  uint8_t start;
  uint8_t links;
};
constexpr std::array<KnownContainer, 6> kContainers{{
    {"std::vector<", 24, 0, 0, Layout::Form::kArray, 0, 0},
    {"std::_Rb_tree<", 48, 16, 1, Layout::Form::kNode, 32, 0b1100},
    {"std::_Hashtable<", 56, 16, 1, Layout::Form::kNode, 8, 0b1},
    {"std::__cxx11::list<", 24, 0, 0, Layout::Form::kNode, 16, 0b1},
    {"std::forward_list<", 8, 0, 0, Layout::Form::kNode, 8, 0b1},
    {"std::deque<", 80, 0, 0, Layout::Form::kDequeMap, 0, 0},
}};

class SlotFinder {
 public:
  explicit SlotFinder(DwarfTypes& types) : types_(types) {}

  // What the types around it have said.
  struct Context {
    Slot slot;
    Type* collection = nullptr;
  };

  Slot Find(Type& type, uint64_t offset, const Context& context) {
    const Slot& slot = context.slot;
    if (--steps_left_ < 0) return {Role::kUnknown};
    switch (type.form) {
      case Type::Form::kOpaque:
        return As(Role::kUnknown, slot);
      case Type::Form::kScalar:
        return As(type.size >= 8 ? Role::kNumber : Role::kData, slot);
      case Type::Form::kArray: {
        Type& element = *types_.Inside(type);
        // Programs build objects in arrays of bytes.
        if (element.size <= 1)
          return As(slot.is_in_library || element.size == 0 ? Role::kNumber : Role::kData, slot);
        return Find(element, offset % element.size, context);
      }
      case Type::Form::kRecord:
        return InRecord(type, offset, context);
      default:
        return offset == 0 ? Pointer(type, context) : As(Role::kData, slot);
    }
  }

 private:
  static Slot As(Role role, Slot slot) {
    slot.role = role;
    return slot;
  }

  Slot Pointer(const Type& type, const Context& context) {
    Slot slot = As(Role::kPointer, context.slot);
    slot.is_certain &= type.form == Type::Form::kPointer;
    if (slot.target.form == Layout::Form::kUnknown) {
      slot.target = {context.collection != nullptr ? Layout::Form::kArray : Layout::Form::kObject,
                     types_.Inside(type)};
      if (slot.target.type->name.starts_with("alloc::collections::btree::node::LeafNode<"))
        slot.target.form = Layout::Form::kBTreeNode;
    }
    return Named(slot, context);
  }

  Slot Named(Slot slot, const Context& context) {
    if (context.collection == nullptr) return slot;
    const bool is_node =
        slot.target.form == Layout::Form::kNode || slot.target.form == Layout::Form::kBTreeNode;
    slot.target.name = types_.PlainNameOf(*context.collection) + (is_node ? " node" : "");
    return slot;
  }

  Slot InRecord(Type& type, uint64_t offset, Context context) {
    Slot& slot = context.slot;
    if (OwnsNothing(type.name)) return As(Role::kData, slot);
    if (!type.name.empty()) slot.is_in_library = IsOfLibrary(type.name);
    if (context.collection == nullptr && IsCollection(type.name)) context.collection = &type;
    for (const KnownContainer& known : kContainers) {
      if (!type.name.starts_with(known.name) || type.size != known.size) continue;
      Type* element = types_.TemplateArgumentOf(type, known.argument);
      if (offset == known.pointer) {
        slot.target = {known.form, element, known.start, known.links};
        return Named(As(Role::kPointer, slot), context);
      }
      if (offset != 0) return As(Role::kData, slot);
      slot.target = {Layout::Form::kPrefix, types_.Of(std::nullopt, nullptr), 0, 0, "hash buckets"};
      return As(Role::kPointer, slot);
    }
    // Their pointers are to bytes.
    if (StartsWithAny(type.name, {"alloc::vec::Vec<", "alloc::collections::vec_deque::VecDeque<"}))
      slot.target = {Layout::Form::kArray, types_.TemplateArgumentOf(type, 0)};
    if (type.name.starts_with("hashbrown::raw::RawTable<"))
      slot.target = {Layout::Form::kSwissTable, types_.TemplateArgumentOf(type, 0)};
    return InMembers(type, offset, context);
  }

  // Members overlap in a union, and where a base class is empty or ends in padding.
  Slot InMembers(Type& type, uint64_t offset, const Context& context) {
    const std::vector<Type::Member>& members = types_.MembersOf(type);
    Slot best = As(type.has_virtual_base ? Role::kUnknown : Role::kData, context.slot);
    for (const Type::Member& member : members) {
      const bool is_open = &member == &members.back() && member.type->form == Type::Form::kArray &&
                           offset >= type.size;
      if (offset < member.offset || (offset - member.offset >= member.type->size && !is_open))
        continue;
      Context inner = context;
      inner.slot.is_certain &= !member.is_alternative;
      if (!context.slot.is_in_library && member.name != nullptr &&
          !std::string_view(member.name).starts_with("__"))
        inner.slot.field.append(".").append(member.name);
      Slot found = Find(*member.type, offset - member.offset, inner);
      if (found.role == Role::kPointer && best.role == Role::kPointer) {
        if (found.target.type != best.target.type) return As(Role::kUnknown, context.slot);
        best.field = context.slot.field;
      } else if (found.role > best.role) {
        best = std::move(found);
      }
    }
    return best;
  }

  DwarfTypes& types_;
  int steps_left_ = 500;  // Damaged DWARF may have a type that contains itself.
};

}  // namespace

Slot SlotAt(DwarfTypes& types, Type& type, uint64_t offset) {
  return SlotFinder(types).Find(type, offset, {});
}

}  // namespace dowse::snapshot
