#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "formats/folded/folded.h"
#include "formats/output.h"

namespace dowse::formats::folded {
namespace {

using capture::Model;

enum class NodeId : uint32_t {};

// Stacks that differ only in their addresses are one line, so they are merged by name.
class NameTree {
 public:
  explicit NameTree(const Model& model) {
    Table<capture::FrameId, std::vector<uint32_t>> frame_names;
    for (const capture::FrameId id : model.frames.ids())
      frame_names.Add(NamesOf(model, model.frames[id]));
    for (const capture::StackId id : model.stacks.ids()) {
      NodeId node = by_stack_[model.stacks[id].caller];
      for (const uint32_t name : frame_names[model.stacks[id].frame]) {
        NodeId& child = children_[{node, name}];
        if (child == NodeId{}) child = nodes_.Add({node, name});
        node = child;
      }
      by_stack_.Add(node);
    }
  }

  void Add(capture::StackId stack, double value) { nodes_[by_stack_[stack]].value += value; }

  bool Write(int fd) const {
    Output output(fd);
    std::vector<uint32_t> path;
    for (uint32_t index = 0; index < nodes_.size(); ++index) {
      const double value = nodes_[NodeId{index}].value;
      if (value < 0.5) continue;
      for (NodeId at{index}; at != NodeId{}; at = nodes_[at].parent)
        path.push_back(nodes_[at].name);
      std::string& text = output.bytes();
      if (path.empty()) text += capture::kNoStack;
      for (; !path.empty(); path.pop_back())
        text.append(names_[path.back()]).append(path.size() > 1 ? ";" : "");
      text += fmt::format(" {:.0f}\n", value);
    }
    return output.Flush();
  }

 private:
  // Outermost first.
  std::vector<uint32_t> NamesOf(const Model& model, const capture::Frame& frame) {
    std::vector<uint32_t> names;
    for (const capture::Location& location : model.LocationsOf(frame))
      names.push_back(Intern(model.NameOf(frame, &location)));
    if (names.empty()) names.push_back(Intern(model.NameOf(frame, nullptr)));
    std::ranges::reverse(names);
    return names;
  }

  uint32_t Intern(const std::string& name) {
    std::string text = Printable(name);
    std::ranges::replace(text, ';', ':');
    const auto [entry, is_new] = indices_.try_emplace(text, names_.size());
    if (is_new) names_.push_back(std::move(text));
    return entry->second;
  }

  struct Node {
    NodeId parent{};
    uint32_t name = 0;
    double value = 0;
  };
  std::vector<std::string> names_;
  absl::flat_hash_map<std::string, uint32_t> indices_;
  Table<NodeId, Node> nodes_;
  absl::flat_hash_map<std::pair<NodeId, uint32_t>, NodeId> children_;
  Table<capture::StackId, NodeId> by_stack_;
};

}  // namespace

bool Export(const analysis::Profile& profile, int fd) {
  const Model& model = profile.model();
  NameTree tree(model);
  for (const capture::CellId id : model.cells.ids())
    tree.Add(model.cells[id].stack, profile.measurement.cells[id].value);
  return tree.Write(fd);
}

}  // namespace dowse::formats::folded
