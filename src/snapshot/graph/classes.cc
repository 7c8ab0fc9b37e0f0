#include "snapshot/graph/classes.h"

#include "snapshot/modules/type_names.h"
#include "symbols/demangle.h"

namespace dowse::snapshot {
namespace {

constexpr size_t kMostRemembered = 1 << 20;

std::string After(std::string_view start, const std::string& text) {
  return text.starts_with(start) ? text.substr(start.size()) : "";
}

}  // namespace

Classes::Classes(const Image& image, const Modules& modules, Graph& graph)
    : modules_(modules), graph_(graph), memory_(Reader::Random(image)) {
  if (Module* python = FindPython(modules)) python_type_type_ = python->AddressOf("PyType_Type");
}

KindId Classes::KindOf(std::span<const uint64_t> words) {
  if (words.empty()) return 0;
  if (Module* module =
          words[0] % 8 == 0 && words[0] > kPageBytes ? modules_.At(words[0]) : nullptr) {
    const auto [entry, is_new] = by_vtable_.try_emplace(words[0]);
    if (is_new) entry->second = KindOfVtable(words[0], *module);
    if (entry->second != 0) return entry->second;
  }
  // A count of references comes first, after the collector's links and perhaps two more words.
  for (size_t at = 0; python_type_type_ != 0 && at <= 4 && at + 1 < words.size(); at += 2) {
    const uint64_t type = words[at + 1];
    if (words[at] == 0 || static_cast<uint16_t>(words[at] >> 32U) != 0 || type % 8 != 0 ||
        type < kPageBytes || type >= kHighestAddress)
      continue;
    const auto known = by_python_type_.find(std::pair<uint64_t, uint8_t>(type, 8 * at));
    const KindId kind =
        known != by_python_type_.end() ? known->second : KindOfPythonObject(type, 8 * at);
    if (kind != 0) return kind;
  }
  return 0;
}

std::string Classes::NameInTypeInfo(uint64_t type_info) {
  const uint64_t name = modules_.At(type_info) != nullptr ? memory_.Word(type_info + 8) : 0;
  return modules_.At(name) != nullptr ? memory_.Text(name, 4 * symbols::kMaxNameBytes) : "";
}

// Before the address that objects hold, a vtable has an offset of zero and its type_info. That is
// an object itself, whose class proves it.
std::string Classes::ClassNameOf(uint64_t vtable, Module& module) {
  if (memory_.Word(vtable - 16) != 0) return "";
  const uint64_t type_info = memory_.Word(vtable - 8);
  if (type_info == 0) {
    const Variable* variable = module.VariableFrom(vtable);
    return variable != nullptr && variable->start <= vtable - 16
               ? After("vtable for ", symbols::Demangle(variable->symbol))
               : "";
  }
  const std::string name = NameInTypeInfo(type_info);
  if (name.empty() ||
      !NameInTypeInfo(memory_.Word(memory_.Word(type_info) - 8)).ends_with("class_type_infoE"))
    return "";
  return After("typeinfo name for ",
               symbols::Demangle("_ZTS" + name.substr(name[0] == '*' ? 1 : 0)));
}

KindId Classes::KindOfVtable(uint64_t vtable, Module& module) {
  const std::string name = ClassNameOf(vtable, module);
  if (name.empty()) return 0;
  Kind kind{.name = PlainTypeName(name),
            .is_shared_count = name.starts_with("std::_Sp_counted_"),
            .class_name = name,
            .module = &module};
  if (kind.is_shared_count) kind.name = "std::shared_ptr's count";
  if (const auto arguments = TemplateArgumentsOf(name);
      name.starts_with("std::_Sp_counted_ptr_inplace<") && !arguments.empty()) {
    kind.class_name = arguments[0];
    kind.name = fmt::format("make_shared<{}>", PlainTypeName(kind.class_name));
    kind.object_offset = 16;
  }
  return graph_.AddKind(std::move(kind));
}

KindId Classes::KindOfPythonObject(uint64_t type, uint8_t offset) {
  constexpr uint64_t kName = 24;
  constexpr uint64_t kFlags = 168;
  constexpr uint64_t kIsCollected = 1 << 14;
  const uint64_t metatype = memory_.Word(type + 8);
  const bool is_type = metatype == python_type_type_ ||
                       (metatype > kPageBytes && memory_.Word(metatype + 8) == python_type_type_ &&
                        (memory_.Word(metatype + kFlags) >> 31U & 1U) != 0);
  const std::string name =
      is_type && ((memory_.Word(type + kFlags) & kIsCollected) != 0) == (offset != 0)
          ? memory_.Text(memory_.Word(type + kName), 256)
          : "";
  const KindId kind =
      name.empty()
          ? 0
          : graph_.AddKind(
                {.name = name, .is_container = true, .is_python = true, .object_offset = offset});
  if (kind != 0 || by_python_type_.size() < kMostRemembered) by_python_type_[{type, offset}] = kind;
  return kind;
}

void Classes::SettlePythonEdges() {
  for (uint32_t node = 0; python_type_type_ != 0 && node < graph_.node_count(); ++node) {
    const KindId own = node < graph_.block_count ? graph_.kinds[node] : 0;
    const uint64_t head = graph_.kind_table[own].object_offset;
    graph_.ForEachEdge(node, [&](Edge& edge, uint64_t place) {
      const Kind& kind = graph_.kind_table[graph_.kinds[edge.target]];
      if (graph_.kind_table[own].is_python && place + 16 >= head && place < head + 16) {
        edge.Set(Strength::kStale);
      } else if (kind.is_python && edge.offset != kind.object_offset) {
        edge.Weaken(Strength::kBorrowed);
      } else if (kind.is_python && edge.strength() == Strength::kPastHeader) {
        edge.Set(Strength::kOwning);
      }
    });
  }
}

}  // namespace dowse::snapshot
