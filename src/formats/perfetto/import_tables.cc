#include "formats/perfetto/import_tables.h"

#include <array>

namespace dowse::formats::perfetto {
namespace {

constexpr size_t kLongestName = 4096;

// As in the trace processor, an iid keeps its first meaning.
template <typename Rows, typename Map>
void AddTexts(const Rows& rows, Map& map) {
  for (const Text& row : rows) map.try_emplace(row.iid(), row.text().substr(0, kLongestName));
}

template <typename Source, typename Tables>
void AddStacks(const Source& source, Tables& tables) {
  for (const Mapping& row : source.mappings()) tables.mappings.try_emplace(row.iid(), row);
  for (const Frame& row : source.frames()) tables.frames.try_emplace(row.iid(), row);
  for (const Callstack& row : source.callstacks())
    tables.callstacks.try_emplace(row.iid(), row.frames().begin(), row.frames().end());
}

std::string TextAt(const absl::flat_hash_map<uint64_t, std::string>& texts, uint64_t iid) {
  const auto found = texts.find(iid);
  return found != texts.end() ? found->second : "";
}

}  // namespace

void ImportTables::Read(const Packet& packet) {
  if ((packet.flags() & Packet::STATE_CLEARED) != 0 || packet.state_cleared())
    sequences_.erase(packet.sequence());
  if (packet.has_interned()) {
    Sequence& tables = sequences_[packet.sequence()];
    const InternedData& data = packet.interned();
    AddTexts(data.functions(), tables.functions);
    AddTexts(data.build_ids(), tables.build_ids);
    AddTexts(data.path_parts(), tables.path_parts);
    AddTexts(data.source_paths(), tables.source_paths);
    AddStacks(data, tables);
  }
  if (packet.has_profile()) {
    Sequence& tables = sequences_[packet.sequence()];
    for (auto* texts : {&tables.functions, &tables.build_ids, &tables.path_parts})
      AddTexts(packet.profile().strings(), *texts);
    AddStacks(packet.profile(), tables);
  }
  if (!packet.has_symbols()) return;
  const capture::ModuleId module =
      ModuleNamed(packet.symbols().path(), packet.symbols().build_id());
  for (const ModuleSymbols::Address& address : packet.symbols().addresses()) {
    std::vector<symbols::Location>& calls = symbols_[{module, address.address()}] = {};
    for (const ModuleSymbols::Line& line : address.lines())
      calls.push_back({line.function(), line.file(), line.line()});
  }
}

capture::ModuleId ImportTables::ModuleNamed(const std::string& path, const std::string& build_id) {
  // A name such as [vdso] has gained a slash.
  return builder_.ModuleFor(path.starts_with("/[") ? path.substr(1) : path, build_id);
}

capture::ModuleId ImportTables::ModuleOf(Sequence& tables, uint64_t iid) {
  capture::ModuleId& module = tables.known_modules[iid];
  if (module != capture::ModuleId{}) return module;
  const Mapping& mapping = tables.mappings[iid];
  std::string path;
  for (const uint64_t part : mapping.path_parts()) {
    if (path.size() < kLongestName) path += "/" + TextAt(tables.path_parts, part);
  }
  return module = ModuleNamed(path, TextAt(tables.build_ids, mapping.build_id()));
}

std::optional<capture::FrameId> ImportTables::FrameOf(Sequence& tables, uint64_t iid) {
  if (const auto known = tables.known_frames.find(iid); known != tables.known_frames.end())
    return known->second;
  const auto found = tables.frames.find(iid);
  if (found == tables.frames.end()) return std::nullopt;
  const Frame& frame = found->second;
  const std::array calls{symbols::Location{TextAt(tables.functions, frame.function()),
                                           TextAt(tables.source_paths, frame.source_path()),
                                           frame.line()}};
  if (calls[0].function.starts_with("ERROR "))
    return tables.known_frames[iid] =
               capture::StackTree::FrameOf(capture::proto::CUT_NO_UNWIND_INFO);
  const Place place{ModuleOf(tables, frame.mapping()), frame.address()};
  const capture::FrameId id = builder_.FrameFor(place.first, place.second, calls);
  places_[id] = place;
  return tables.known_frames[iid] = id;
}

std::optional<capture::StackId> ImportTables::StackOf(uint32_t sequence, uint64_t iid) {
  Sequence& tables = sequences_[sequence];
  if (const auto known = tables.known_stacks.find(iid); known != tables.known_stacks.end())
    return known->second;
  const auto callstack = tables.callstacks.extract(iid);
  if (callstack.empty()) return std::nullopt;
  std::vector<capture::FrameId> frames;
  frames.reserve(callstack.mapped().size());
  for (const uint64_t frame_iid : callstack.mapped()) {
    const auto frame = FrameOf(tables, frame_iid);
    if (!frame) return tables.known_stacks[iid];
    frames.push_back(*frame);
  }
  return tables.known_stacks[iid] = builder_.StackOf(frames);
}

void ImportTables::ApplySymbols() {
  for (const auto& [frame, place] : places_) {
    if (const auto found = symbols_.find(place); found != symbols_.end())
      builder_.Rename(frame, found->second);
  }
}

}  // namespace dowse::formats::perfetto
