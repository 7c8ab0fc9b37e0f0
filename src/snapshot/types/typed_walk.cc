#include "snapshot/types/typed_walk.h"

#include <absl/container/node_hash_map.h>

#include <bit>
#include <deque>
#include <map>

#include "snapshot/image/reader.h"
#include "snapshot/types/slots.h"

namespace dowse::snapshot {
namespace {

using LayoutForm = Layout::Form;

class TypedWalk {
 public:
  TypedWalk(const Image& image, Graph& graph) : graph_(graph), memory_(Reader::Random(image)) {}

  void Run() {
    for (uint32_t node = graph_.block_count; node < graph_.node_count(); ++node) {
      VisitRoot(node, graph_.roots[node - graph_.block_count]);
      Drain();
    }
    for (uint32_t block = 0; block < graph_.block_count; ++block) {
      if (graph_.kinds[block] == 0 || graph_.marks[block].is_typed) continue;
      if (const KindId kind = KindOfClass(block, nullptr); kind != 0) Give(block, kind);
      Drain();
    }
    // What looked like a length may be something else. By now, any better claim has been made.
    for (; !doubtful_.empty(); doubtful_.pop_front(), Drain()) {
      const auto [edge, slot] = doubtful_.front();
      if (!graph_.marks[edge->target].is_typed && slot->target.form != LayoutForm::kSwissTable)
        GiveType(*edge, *slot, 0);
    }
    for (uint32_t block = 0; block < graph_.block_count; ++block) {
      if (graph_.marks[block].is_typed) continue;
      for (Edge& edge : graph_.EdgesOf(block)) edge.word = 0;
    }
  }

 private:
  struct KnownSlot : Slot {
    uint32_t field_id = 0;
    std::array<KindId, 8> kinds{};  // Of its target, by the form that this turns out to have.
  };

  KnownSlot& SlotOf(Type& type, uint64_t offset) {
    constexpr size_t kMostSlots = 1 << 20;
    if (const auto known = slots_.find({&type, offset}); known != slots_.end())
      return known->second;
    KnownSlot& slot = slots_.size() < kMostSlots ? slots_[{&type, offset}] : spare_slot_;
    slot = {SlotAt(types_, type, offset)};
    if (slot.field.empty() || graph_.field_names.size() > UINT16_MAX) return slot;
    const auto [entry, is_new] = field_ids_.try_emplace(slot.field, graph_.field_names.size());
    if (is_new) graph_.field_names.push_back(slot.field);
    slot.field_id = entry->second;
    return slot;
  }

  KindId KindFor(Layout layout, Kind kind = {}) {
    constexpr std::array kEndings{"", "", " and more", "[]"};
    if (layout.name.empty())
      layout.name = types_.PlainNameOf(*layout.type) +
                    (layout.type->form != Type::Form::kOpaque && layout.form <= LayoutForm::kArray
                         ? kEndings.at(static_cast<size_t>(layout.form))
                         : "");
    // Each unit has its own entries for a type, so equal names and sizes are taken to be one.
    const auto [entry, is_new] = kind_ids_.try_emplace(
        {layout.form, layout.start, layout.type->size, layout.type->name, layout.name});
    if (!is_new) return entry->second;
    kind.name = layout.name;
    kind.is_container = layout.form >= LayoutForm::kArray;
    if ((entry->second = graph_.AddKind(std::move(kind))) != 0)
      layouts_[entry->second] = std::move(layout);
    return entry->second;
  }

  KindId KindFor(KnownSlot& slot, LayoutForm form) {
    KindId& kind = slot.kinds.at(static_cast<size_t>(form));
    if (Layout layout = kind == 0 ? slot.target : Layout{}; kind == 0) {
      layout.form = form;
      kind = KindFor(std::move(layout));
    }
    return kind;
  }

  // For a block with a vtable. `declared` is what a pointer says, which may be a base class.
  KindId KindOfClass(uint32_t block, Type* declared) {
    const Kind& kind = graph_.kind_table[graph_.kinds[block]];
    if (kind.module == nullptr) return 0;
    const auto [entry, is_new] = classes_.try_emplace(graph_.kinds[block]);
    if (DebugIndex* index = is_new ? kind.module->debug_index() : nullptr) {
      if (const auto die = index->RecordNamed(kind.class_name))
        entry->second = types_.Of(die, index);
    }
    Type* type = entry->second != nullptr ? entry->second : declared;
    if (type == nullptr || type->form != Type::Form::kRecord ||
        kind.object_offset + type->size > graph_.blocks[block].size())
      return 0;
    const bool is_whole =
        entry->second != nullptr && graph_.Fits(block, kind.object_offset + type->size);
    KindId& typed = class_kinds_[{graph_.kinds[block], type, is_whole}];
    if (typed == 0)
      typed = KindFor({is_whole ? LayoutForm::kObject : LayoutForm::kPrefix, type,
                       kind.object_offset, 0, kind.name},
                      kind);
    return typed;
  }

  // A plain pointer may be to one object, to an array, or to the start of something larger.
  LayoutForm FormOf(uint32_t block, Type& type) {
    const uint64_t usable = graph_.blocks[block].size();
    if (type.form == Type::Form::kOpaque)
      return type.name.empty() ? LayoutForm::kUnknown : LayoutForm::kPrefix;
    if (type.size == 0 || type.size > usable) return LayoutForm::kUnknown;
    if (type.form != Type::Form::kRecord) return LayoutForm::kArray;
    const auto& members = types_.MembersOf(type);
    const Type* last = members.empty() ? &type : members.back().type;
    const bool is_open =
        last->form == Type::Form::kArray && last->size <= types_.Inside(*last)->size;
    if (is_open || graph_.Fits(block, type.size)) return LayoutForm::kObject;
    bool is_array = usable >= 2 * type.size && graph_.Fits(block, usable / type.size * type.size);
    graph_.ForEachEdge(block, [&](const Edge& edge, uint64_t place) {
      is_array = is_array && (edge.strength() != Strength::kOwning ||
                              SlotOf(type, place % type.size).role != Slot::Role::kData);
    });
    return is_array ? LayoutForm::kArray : LayoutForm::kPrefix;
  }

  void Give(uint32_t block, KindId kind) {
    if (kind == 0 || graph_.marks[block].is_typed) return;
    graph_.marks[block].is_typed = true;
    graph_.kinds[block] = kind;
    waiting_.push_back(block);
  }

  void GiveType(const Edge& edge, KnownSlot& slot, uint64_t address) {
    const uint32_t block = edge.target;
    const Kind& present = graph_.kind_table[graph_.kinds[block]];
    if (present.is_python) return;
    if (slot.target.form == LayoutForm::kSwissTable) {
      control_bytes_[block] = memory_.Word(address) - graph_.blocks[block].start;
    } else if (slot.target.form == LayoutForm::kObject && present.module != nullptr) {
      const bool is_to_object =
          edge.offset == present.object_offset && !(present.is_shared_count && edge.offset == 0);
      return Give(block, KindOfClass(block, is_to_object ? slot.target.type : nullptr));
    } else if (edge.offset != 0) {
      return;
    }
    const LayoutForm form = slot.target.form == LayoutForm::kObject
                                ? FormOf(block, *slot.target.type)
                                : slot.target.form;
    if (form != LayoutForm::kUnknown) Give(block, KindFor(slot, form));
  }

  enum class Source : uint8_t { kObject, kElement, kLocal };

  void Apply(Edge& edge, KnownSlot& slot, uint64_t address, Source source) {
    const uint32_t field = slot.field_id;
    const bool is_node = graph_.marks[edge.target].is_node;
    // In an array, that is what a length has ruled out.
    const Strength ruled_out =
        source == Source::kElement || is_node ? Strength::kBorrowed : Strength::kStale;
    if (slot.role != Slot::Role::kPointer) {
      if (!is_node && slot.role != Slot::Role::kUnknown)
        edge.Weaken(slot.role == Slot::Role::kData ? Strength::kBorrowed : Strength::kUnsure);
    } else if (edge.strength() < ruled_out) {
      const bool is_whole = edge.offset == 0 || slot.target.form == LayoutForm::kSwissTable;
      if (is_whole && !is_node && source == Source::kLocal && slot.is_in_library)
        edge.Set(Strength::kLocalOwner);
      if (is_whole && slot.is_certain && source != Source::kLocal) edge.Set(Strength::kOwning);
      if (!graph_.marks[edge.target].is_typed) GiveType(edge, slot, address);
    } else if (edge.strength() == Strength::kBorrowed && !is_node && edge.offset == 0 &&
               &slot != &spare_slot_) {
      doubtful_.emplace_back(&edge, &slot);
    }
    edge.word = field;
  }

  void VisitRoot(uint32_t node, const Root& root) {
    Type* type = root.type ? types_.Of(root.type, root.module->debug_index()) : nullptr;
    const Source source = root.place == Root::Place::kStack ? Source::kLocal : Source::kObject;
    if (Type* element =
            type != nullptr && type->form == Type::Form::kArray ? types_.Inside(*type) : nullptr;
        element != nullptr && element->size > 1)
      type = element;
    for (Edge& edge : graph_.EdgesOf(node)) {
      const uint64_t address = root.base + uint64_t{8} * edge.word;
      edge.word = 0;
      if (type != nullptr && type->size != 0)
        Apply(edge, SlotOf(*type, (address - root.address) % type->size), address, source);
    }
  }

  void Link(Edge& edge, KindId kind) {
    if (edge.offset != 0 ||
        (graph_.marks[edge.target].is_node && edge.strength() != Strength::kOwning))
      return;
    edge.Set(Strength::kOwning);
    if (!graph_.marks[edge.target].is_typed) graph_.marks[edge.target].is_inner = true;
    Give(edge.target, kind);
  }

  // Whether that place has an element. It becomes the offset in that.
  bool IsInSwissTable(uint32_t block, uint64_t size, uint64_t& place) {
    const uint64_t control = control_bytes_[block];
    if (place >= control || (control - 1 - place) / size >= std::bit_floor(control / size))
      return false;
    const uint64_t index = (control - 1 - place) / size;
    place -= control - (index + 1) * size;
    return memory_.Byte(graph_.blocks[block].start + control + index) < 0x80;
  }

  // A leaf has eleven keys and values, of which `len` are there. Other nodes have children after
  // it.
  bool IsInBTreeNode(uint32_t block, Type& leaf, uint64_t place) {
    constexpr uint64_t kCapacity = 11;
    uint64_t length = 0;
    uint64_t index = place >= leaf.size ? (place - leaf.size) / 8 : UINT64_MAX;
    for (const Type::Member& member : types_.MembersOf(leaf)) {
      if (member.name != nullptr && member.name == std::string_view("len"))
        length = memory_.Byte(graph_.blocks[block].start + member.offset);
      if (member.type->form == Type::Form::kArray && place - member.offset < member.type->size)
        index = (place - member.offset) * kCapacity / member.type->size + 1;
    }
    return index <= length &&
           (place < leaf.size || graph_.blocks[block].size() >= leaf.size + 8 * (kCapacity + 1));
  }

  void VisitBlock(uint32_t block) {
    const KindId kind = graph_.kinds[block];
    const Layout& layout = layouts_.at(kind);
    Type& type = *layout.type;
    const uint64_t size = std::max<uint64_t>(type.size, 1);
    graph_.ForEachEdge(block, [&](Edge& edge, uint64_t place) {
      const uint64_t address = graph_.blocks[block].start + place;
      edge.word = 0;
      const auto apply = [&](uint64_t offset, Source source) {
        Apply(edge, SlotOf(type, offset), address, source);
      };
      switch (layout.form) {
        case LayoutForm::kArray:
          return apply(place % size, Source::kElement);
        case LayoutForm::kDequeMap:
          if (edge.strength() != Strength::kStale)
            Link(edge, KindFor({LayoutForm::kArray, &type, 0, 0, layout.name}));
          return;
        case LayoutForm::kSwissTable:
          return IsInSwissTable(block, size, place) ? apply(place, Source::kObject)
                                                    : edge.Weaken(Strength::kStale);
        case LayoutForm::kBTreeNode:
          if (!IsInBTreeNode(block, type, place)) return edge.Weaken(Strength::kStale);
          return place >= size ? Link(edge, kind) : apply(place, Source::kObject);
        default:
          if (place < layout.start)
            return (layout.links >> place / 8 & 1U) != 0 ? Link(edge, kind)
                                                         : edge.Weaken(Strength::kBorrowed);
          if (layout.form != LayoutForm::kPrefix || place - layout.start < type.size)
            apply(place - layout.start, Source::kObject);
      }
    });
  }

  void Drain() {
    for (; !waiting_.empty(); waiting_.pop_front()) VisitBlock(waiting_.front());
  }

  Graph& graph_;
  Reader memory_;
  DwarfTypes types_;
  std::deque<uint32_t> waiting_;
  std::deque<std::pair<const Edge*, KnownSlot*>> doubtful_;
  absl::node_hash_map<std::pair<const Type*, uint64_t>, KnownSlot> slots_;
  KnownSlot spare_slot_;
  absl::flat_hash_map<std::string, uint32_t> field_ids_;
  std::map<std::tuple<LayoutForm, uint8_t, uint64_t, std::string, std::string>, KindId> kind_ids_;
  absl::node_hash_map<KindId, Layout> layouts_;
  absl::flat_hash_map<KindId, Type*> classes_;
  absl::flat_hash_map<std::tuple<KindId, const Type*, bool>, KindId> class_kinds_;
  absl::flat_hash_map<uint32_t, uint64_t> control_bytes_;  // Their offset, in each Swiss table.
};

}  // namespace

void CarryTypes(const Image& image, Graph& graph) { TypedWalk(image, graph).Run(); }

}  // namespace dowse::snapshot
