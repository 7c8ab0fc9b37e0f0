#include "viewer/call_nodes.h"

#include "analysis/summaries/comparison.h"
#include "capture/waits.h"

namespace dowse::viewer {
namespace {

using capture::StackId;

constexpr uint32_t kPrunedRoot = 1;
constexpr const char* kPrunedName = "[small stacks, with their callers pruned]";

uint32_t Intern(absl::flat_hash_map<std::string, uint32_t>& numbers, const std::string& text) {
  return numbers.try_emplace(text, numbers.size()).first->second;
}

std::vector<std::string> InOrder(const absl::flat_hash_map<std::string, uint32_t>& numbers) {
  std::vector<std::string> texts(numbers.size());
  for (const auto& [text, number] : numbers) texts[number] = text;
  return texts;
}

}  // namespace

CallNodes::CallNodes(const capture::Model& model, const analysis::Sites& sites)
    : model_(model), sites_(sites) {
  locations_.push_back({0, Intern(names_, capture::kNoStack), Intern(files_, ""), 0});
  locations_.push_back({0, Intern(names_, kPrunedName), 0, 0});
  nodes_ = {{0, 0, Role::kMarker}, {0, 1, Role::kMarker}};
}

const std::vector<uint32_t>& CallNodes::LocationsOf(StackId stack) {
  std::vector<uint32_t>& numbers = by_frame_[model_.stacks[stack].frame];
  if (!numbers.empty()) return numbers;
  for (const uint32_t function : functions_.At(stack)) {
    const analysis::Place place =
        analysis::PlaceOf(model_, {stack, static_cast<uint32_t>(numbers.size())});
    const Location location{function + 1, Intern(names_, place.function),
                            Intern(files_, place.file), place.line};
    const auto [entry, is_new] = location_numbers_.try_emplace(
        {location.function, location.name, location.file, location.line}, locations_.size());
    if (is_new) locations_.push_back(location);
    numbers.push_back(entry->second);
  }
  return numbers;
}

uint32_t CallNodes::Extend(uint32_t parent, StackId stack) {
  const std::vector<uint32_t>& locations = LocationsOf(stack);
  const bool is_marker = model_.frames[model_.stacks[stack].frame].is_cut();
  for (auto depth = static_cast<uint32_t>(locations.size()); depth-- != 0;) {
    const Role role = sites_.PassesOver({stack, depth}) ? Role::kPlumbing : Role::kOwn;
    nodes_.push_back({parent, locations[depth], is_marker ? Role::kMarker : role});
    parent = nodes_.size() - 1;
  }
  if (!capture::IsWaitMark(model_.LastCutOf(stack))) return parent;
  uint32_t site = parent;
  for (size_t steps = analysis::CallsFrom(model_, {stack}).size() -
                      analysis::CallsFrom(model_, sites_.SiteOf(stack)).size();
       steps != 0; --steps)
    site = nodes_[site].parent;
  nodes_.back().wait_site = site;
  return parent;
}

uint32_t CallNodes::Whole(StackId stack) {
  for (; stack != StackId{} && by_stack_[stack] == 0; stack = model_.stacks[stack].caller)
    chain_.push_back(stack);
  uint32_t node = by_stack_[stack];
  for (; !chain_.empty(); chain_.pop_back())
    node = by_stack_[chain_.back()] = Extend(node, chain_.back());
  return node;
}

uint32_t CallNodes::Pruned(StackId stack) {
  if (stack == StackId{} || by_stack_[stack] != 0) return by_stack_[stack];
  const StackId end = model_.stacks[sites_.SiteOf(stack).stack].caller;
  for (; stack != end; stack = model_.stacks[stack].caller) chain_.push_back(stack);
  uint32_t node = kPrunedRoot;
  for (; !chain_.empty(); chain_.pop_back()) {
    const auto [entry, is_new] = pruned_.try_emplace({node, model_.stacks[chain_.back()].frame});
    if (is_new) entry->second = Extend(node, chain_.back());
    node = entry->second;
  }
  return node;
}

std::vector<std::string> CallNodes::Write(Columns& columns) const {
  absl::flat_hash_map<std::string, uint32_t> libraries{{"", 0}};
  Json functions = Json::array({{{"name", kPrunedName}, {"library", 0}}});
  for (size_t number = 0; number < functions_.size(); ++number) {
    const analysis::Place& place = functions_[number];
    Json& row = functions.emplace_back(
        Json{{"name", place.function}, {"library", Intern(libraries, place.library)}});
    if (const std::string key = analysis::LastingNameOf(place.function); key != place.function)
      row["key"] = key;
  }
  columns.AddJson("functions", functions);
  columns.AddJson("libraries", InOrder(libraries));
  columns.AddJson("names", InOrder(names_));
  columns.AddJson("files", InOrder(files_));
  columns.AddJson("locations.length", locations_.size());
  columns.Add("locations.fn", locations_, &Location::function);
  columns.Add("locations.name", locations_, &Location::name);
  columns.Add("locations.file", locations_, &Location::file);
  columns.Add("locations.line", locations_, &Location::line);
  columns.AddJson("nodes.length", nodes_.size());
  columns.Add("nodes.back", nodes_,
              [this](const Node& node) { return &node - &nodes_[node.parent]; });
  columns.Add("nodes.location", nodes_, &Node::location);
  columns.Add("nodes.waitSite", nodes_, &Node::wait_site);
  columns.Add("nodes.role", nodes_, [](const Node& node) { return IndexOf(node.role); });
  return InOrder(files_);
}

}  // namespace dowse::viewer
