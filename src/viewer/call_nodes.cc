#include "viewer/call_nodes.h"

#include <map>

#include "base/short_names.h"
#include "base/text.h"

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

// FNV-1a, cut to what JavaScript's numbers hold with some bits to spare.
uint64_t IdOf(std::string_view key) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : key) hash = (hash ^ byte) * 0x100000001b3;
  return (hash ^ hash >> 44U) & ((uint64_t{1} << 44U) - 1);
}

}  // namespace

uint64_t SiteIdOf(const analysis::Place& place) { return IdOf(analysis::SiteKeyOf(place)); }

CallNodes::CallNodes(const capture::Model& model, const analysis::Sites& sites,
                     const analysis::Matching& matching)
    : model_(model), sites_(sites), matching_(matching) {
  Intern(files_, "");
  for (const char* text : {capture::kNoStack, kPrunedName}) {
    const uint32_t name = Intern(names_, text);
    const uint64_t id = SiteIdOf({text});
    locations_.push_back({0, name, 0, 0, id, id, id, name, name});
    nodes_.push_back({0, name});
  }
}

uint32_t CallNodes::LocationOf(analysis::Call call) {
  if (call.stack == StackId{}) return 0;
  uint32_t& number = by_call_[analysis::IndexOfCall(model_, call)];
  if (number != 0) return number;
  const uint32_t function = functions_.At(call.stack)[call.inline_depth];
  const analysis::Place place = analysis::PlaceOf(model_, call);
  const auto [entry, is_new] =
      location_numbers_.try_emplace({function, SiteIdOf(place)}, locations_.size());
  if (!is_new) return number = entry->second;
  analysis::Place whole = place;
  if (matching_.knows_starts()) whole.function = functions_[function].function;
  locations_.push_back({function + 1, Intern(names_, place.function), Intern(files_, place.file),
                        place.line, SiteIdOf(place), IdOf(matching_.KeyOf(whole)),
                        IdOf(matching_.KeyOf(place)), Intern(names_, matching_.NameOf(whole)),
                        Intern(names_, matching_.NameOf(place)), matching_.WasRebuilt(place)});
  return number = entry->second;
}

uint32_t CallNodes::Extend(uint32_t parent, StackId stack) {
  const capture::Frame& frame = model_.frames[model_.stacks[stack].frame];
  for (uint32_t depth = std::max(frame.location_count, 1U); depth-- != 0;) {
    nodes_.push_back(
        {parent, LocationOf({stack, depth}), !frame.is_cut() && sites_.PassesOver({stack, depth})});
    parent = nodes_.size() - 1;
  }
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

uint32_t CallNodes::Pruned(StackId stack, StackId outermost) {
  if (stack == StackId{} || by_stack_[stack] != 0) return by_stack_[stack];
  const StackId end = model_.stacks[outermost].caller;
  for (; stack != end; stack = model_.stacks[stack].caller) chain_.push_back(stack);
  uint32_t node = kPrunedRoot;
  for (; !chain_.empty(); chain_.pop_back()) {
    const auto [entry, is_new] = pruned_.try_emplace({node, model_.stacks[chain_.back()].frame});
    if (is_new) entry->second = Extend(node, chain_.back());
    node = entry->second;
  }
  return node;
}

// One that shares its name says where it is.
Json CallNodes::Functions(absl::flat_hash_map<std::string, uint32_t>& libraries) {
  std::map<std::string_view, size_t> counts;
  for (size_t number = 0; number < functions_.size(); ++number)
    ++counts[functions_[number].function];
  Json functions = Json::array({{{"id", 0}, {"name", 1}, {"library", 0}}});
  std::map<std::string, size_t> seen;
  for (size_t number = 0; number < functions_.size(); ++number) {
    const analysis::Place& place = functions_[number];
    const std::string key = place.function + "\n" + place.library;
    Json& row = functions.emplace_back(Json{{"id", IdOf(key + std::to_string(seen[key]++))},
                                            {"name", Intern(names_, place.function)},
                                            {"library", Intern(libraries, place.library)}});
    if (counts[place.function] == 1) continue;
    row["where"] = place.line != 0
                       ? fmt::format("{}:{}", BaseName(place.file), place.line)
                       : std::string(BaseName(place.file.empty() ? place.library : place.file));
  }
  return functions;
}

std::vector<std::string> CallNodes::Write(Columns& columns) {
  constexpr size_t kLongestShortName = 60;
  absl::flat_hash_map<std::string, uint32_t> libraries{{"", 0}};
  columns.AddJson("functions", Functions(libraries));
  columns.AddJson("libraries", InOrder(libraries));
  std::vector<std::string> names = InOrder(names_);
  columns.AddJson("names", names);
  for (std::string& name : names) {
    std::string plain = PlainFunctionName(name);
    if (plain.find('<') != std::string::npos)
      plain = FittedName(Printable(plain), kLongestShortName);
    name = plain != name ? plain : "";
  }
  columns.AddJson("shortNames", names);
  columns.AddJson("files", InOrder(files_));
  columns.AddJson("locations.length", locations_.size());
  columns.Add("locations.fn", locations_, &Location::function);
  columns.Add("locations.name", locations_, &Location::name);
  columns.Add("locations.file", locations_, &Location::file);
  columns.Add("locations.line", locations_, &Location::line);
  columns.Add("locations.site", locations_, &Location::site);
  columns.Add("locations.functionMatch", locations_, &Location::function_match);
  columns.Add("locations.siteMatch", locations_, &Location::site_match);
  columns.Add("locations.functionMatchName", locations_, &Location::function_match_name);
  columns.Add("locations.siteMatchName", locations_, &Location::site_match_name);
  columns.Add("locations.wasRebuilt", locations_, &Location::was_rebuilt);
  columns.AddJson("nodes.length", nodes_.size());
  columns.Add("nodes.back", nodes_,
              [this](const Node& node) { return &node - &nodes_[node.parent]; });
  columns.Add("nodes.location", nodes_, &Node::location);
  columns.Add("nodes.isFolded", nodes_, &Node::is_folded);
  return InOrder(files_);
}

}  // namespace dowse::viewer
