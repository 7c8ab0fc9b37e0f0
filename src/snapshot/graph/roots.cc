#include "snapshot/graph/roots.h"

#include <algorithm>

#include "base/text.h"
#include "snapshot/modules/type_names.h"
#include "symbols/demangle.h"

namespace dowse::snapshot {
namespace {

// Says which variable an address in one area belongs to.
class RootNamer {
 public:
  RootNamer(const Area& area, size_t edge_count) : area_(area), is_crowded_(edge_count > 256) {}

  // Also gives the variable's end.
  Root At(uint64_t address, uint64_t& end) {
    Root root{area_.name, area_.place, area_.module, area_.thread, area_.range.start};
    end = UINT64_MAX;
    if (area_.module == nullptr) return root;
    if (area_.place == Root::Place::kStack) {
      NameLocal(address, root, end);
    } else {
      NameStatic(address, root, end);
    }
    return root;
  }

  // Without symbols each pointer counts as a variable, unless there are so many that they are
  // arrays.
  uint64_t ReachOfUnnamed() const { return is_crowded_ ? 256 : 8; }
  bool is_unnamed() const { return is_unnamed_; }
  uint64_t next_variable() const { return next_variable_; }

 private:
  void NameStatic(uint64_t address, Root& root, uint64_t& end) {
    Module& module = *area_.module;
    const bool is_global = area_.place == Root::Place::kGlobal;
    const char* kind = is_global ? "global" : "thread-local";
    const uint64_t key = address - area_.locals_start;
    const Variable* variable = is_global ? module.VariableFrom(key) : module.ThreadLocalFrom(key);
    if ((is_unnamed_ = variable == nullptr || !variable->Contains(key))) {
      root.name = fmt::format("{}+{:#x} ({})", BaseName(module.path()),
                              key - (is_global ? module.bias : 0), kind);
      next_variable_ = variable != nullptr ? variable->start + area_.locals_start : UINT64_MAX;
      end = address + 8;
      return;
    }
    root.name = fmt::format("{} ({})",
                            PlainTypeName(WithoutTags(symbols::Demangle(variable->symbol))), kind);
    root.address = variable->start + area_.locals_start;
    end = variable->end + area_.locals_start;
    if (const DebugIndex* index = module.debug_index())
      root.type =
          is_global ? index->OfGlobalAt(variable->start) : index->OfThreadLocalAt(variable->start);
  }

  // A variable's symbol may have an ABI tag, or the number that tells static ones apart.
  static std::string WithoutTags(std::string name) {
    if (const size_t tag = name.find("[abi:"); tag != std::string::npos)
      name.erase(tag, name.find(']', tag) + 1 - tag);
    return name.substr(0, name.find('.'));
  }

  void NameLocal(uint64_t address, Root& root, uint64_t& end) {
    if (function_.empty()) ReadFrame();
    root.name = fmt::format("{} (frame)", function_);
    for (DebugIndex::Local& local : locals_) {
      const uint64_t start = area_.words.empty() ? local.address : uint64_t{8} * local.in_register;
      Dwarf_Word bytes = 8;
      if (area_.words.empty()) dwarf_aggregate_size(&local.type, &bytes);
      if (start > address) end = std::min(end, start);
      if (address - start >= bytes) continue;
      root.name = fmt::format("{} (local in {})", local.name, function_);
      root.address = start;
      root.type = local.type;
      end = start + bytes;
      return;
    }
  }

  void ReadFrame() {
    Module& module = *area_.module;
    symbols::Symbolizer* symbolizer = module.symbolizer();
    const auto calls = symbolizer != nullptr ? symbolizer->Describe(area_.pc - module.bias)
                                             : std::vector<symbols::Location>();
    if (!calls.empty()) function_ = PlainTypeName(calls.back().function);
    if (function_.empty()) {
      const uint64_t start = module.call_frames() != nullptr
                                 ? module.call_frames()->FunctionStart(area_.pc - module.bias)
                                 : 0;
      function_ = fmt::format("{}+{:#x}", BaseName(module.path()),
                              start != 0 ? start : area_.pc - module.bias);
    }
    if (const DebugIndex* index = module.debug_index())
      locals_ = index->LocalsAt(area_.pc, area_.registers, area_.frame_address);
  }

  const Area& area_;
  bool is_crowded_;
  bool is_unnamed_ = false;
  uint64_t next_variable_ = 0;
  std::string function_;
  std::vector<DebugIndex::Local> locals_;
};

}  // namespace

void CutIntoRoots(std::span<const Area> areas, std::span<const uint32_t> joined_edges,
                  Graph& graph) {
  const std::vector<uint32_t> bounds(graph.first_edges.begin() + graph.block_count,
                                     graph.first_edges.end());
  graph.first_edges.Truncate(graph.block_count);
  for (size_t i = 0; i < areas.size(); ++i) {
    RootNamer namer(areas[i], bounds[i + 1] - bounds[i]);
    uint64_t end = 0;
    for (uint32_t edge = bounds[i]; edge < bounds[i + 1]; ++edge) {
      const uint64_t address = areas[i].range.start + uint64_t{8} * graph.edges[edge].word;
      if (namer.is_unnamed() && address < namer.next_variable() &&
          (address + 8 < end + namer.ReachOfUnnamed() ||
           std::ranges::binary_search(joined_edges, edge)))
        end = address + 8;
      if (edge != bounds[i] && address < end) continue;
      graph.roots.push_back(namer.At(address, end));
      graph.first_edges.push_back(edge);
    }
  }
  graph.first_edges.push_back(graph.edges.size());
}

}  // namespace dowse::snapshot
