#include "formats/perfetto/stack_catalog.h"

#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/text.h"

namespace dowse::formats::perfetto {
namespace {

bool IsFirstMention(std::vector<bool>& told, uint64_t index) {
  if (index >= told.size()) told.resize(2 * index + 1);
  if (told[index]) return false;
  told[index] = true;
  return true;
}

uint64_t InternText(absl::flat_hash_map<std::string, uint64_t>& told, const std::string& text,
                    google::protobuf::RepeatedPtrField<Text>& table) {
  const auto [entry, is_new] = told.try_emplace(text, told.size() + 1);
  if (is_new) {
    Text& row = *table.Add();
    row.set_iid(entry->second);
    row.set_text(text);
  }
  return entry->second;
}

// As a reader puts it together again.
std::string JoinedPath(const std::string& path) {
  const std::string text = Printable(path);
  return text.starts_with('/') ? text : "/" + text;
}

}  // namespace

uint64_t StackCatalog::Intern(uint32_t sequence, capture::StackId stack, Packet& packet) {
  Told& told = sequences_[sequence];
  const uint64_t iid = uint64_t{IndexOf(stack)} + 1;
  if (!IsFirstMention(told.stacks, iid)) return iid;
  path_.clear();
  // A stack may not be empty, so frame zero stands for the lack of one.
  do {
    path_.push_back(model_.stacks[stack].frame);
    stack = model_.stacks[stack].caller;
  } while (stack != capture::StackId{});
  InternedData& data = *packet.mutable_interned();
  Callstack& callstack = *data.add_callstacks();
  callstack.set_iid(iid);
  for (auto frame = path_.rbegin(); frame != path_.rend(); ++frame)
    callstack.add_frames(InternFrame(*frame, told, data));
  return iid;
}

// Readers lose samples if two stacks look equal, and find lines by address alone. So a frame that
// shares its address with another, as those of folded stacks do, gets a made-up one.
StackCatalog::Place StackCatalog::PlaceOf(capture::FrameId id) {
  constexpr uint64_t kMadeUpAddresses = uint64_t{1} << 56U;
  Place& place = places_[id];
  if (place.module != nullptr) return place;
  const capture::Frame& frame = model_.frames[id];
  const capture::proto::Module& source = model_.modules[frame.module];
  auto& module = *modules_
                      .try_emplace({JoinedPath(source.path().empty() ? "[unknown]" : source.path()),
                                    source.build_id()},
                                   Module{modules_.size() + 1})
                      .first;
  place = {&module, frame.address};
  if (place.address >= kMadeUpAddresses || module.second.frames.contains(place.address))
    place.address = kMadeUpAddresses + IndexOf(id);
  module.second.frames[place.address] = id;
  return place;
}

uint64_t StackCatalog::InternFrame(capture::FrameId id, Told& told, InternedData& data) {
  const uint64_t iid = uint64_t{IndexOf(id)} + 1;
  if (!IsFirstMention(told.frames, iid)) return iid;
  const capture::Frame& frame = model_.frames[id];
  const auto calls = model_.LocationsOf(frame);
  const std::string name =
      id == capture::FrameId{}
          ? capture::kNoStack
          : Printable(model_.NameOf(frame, calls.empty() ? nullptr : &calls.back()));
  const Place place = PlaceOf(id);
  Frame& row = *data.add_frames();
  row.set_iid(iid);
  row.set_function(InternText(told.functions, name, *data.mutable_functions()));
  row.set_mapping(InternMapping(*place.module, told, data));
  row.set_address(place.address);
  return iid;
}

uint64_t StackCatalog::InternMapping(const Modules::value_type& module, Told& told,
                                     InternedData& data) {
  const uint64_t iid = module.second.iid;
  if (!IsFirstMention(told.mappings, iid)) return iid;
  const auto& [path, build_id] = module.first;
  Mapping& row = *data.add_mappings();
  row.set_iid(iid);
  row.set_build_id(InternText(told.build_ids, build_id, *data.mutable_build_ids()));
  const std::vector<std::string> parts = absl::StrSplit(path.substr(1), '/');
  for (const std::string& part : parts)
    row.add_path_parts(InternText(told.path_parts, part, *data.mutable_path_parts()));
  return iid;
}

void StackCatalog::WriteSymbols(const PacketSink& sink) const {
  constexpr int kAddressesInPacket = 1024;
  Packet packet;
  for (const auto& [key, module] : modules_) {
    const auto send = [&, &key = key] {
      packet.mutable_symbols()->set_path(key.first);
      packet.mutable_symbols()->set_build_id(key.second);
      sink(kMainSequence, packet);
      packet.Clear();
    };
    std::vector<std::pair<uint64_t, capture::FrameId>> frames(module.frames.begin(),
                                                              module.frames.end());
    std::ranges::sort(frames);
    for (const auto& [address, id] : frames) {
      const capture::Frame& frame = model_.frames[id];
      const auto calls = model_.LocationsOf(frame);
      if (calls.empty() || (calls.size() == 1 && calls[0].file == capture::StringId{})) continue;
      ModuleSymbols::Address& row = *packet.mutable_symbols()->add_addresses();
      row.set_address(address);
      for (const capture::Location& call : calls) {
        ModuleSymbols::Line& line = *row.add_lines();
        line.set_function(Printable(model_.NameOf(frame, &call)));
        line.set_file(Printable(model_.strings[call.file]));
        line.set_line(call.line);
      }
      if (packet.symbols().addresses_size() == kAddressesInPacket) send();
    }
    if (packet.has_symbols()) send();
  }
}

}  // namespace dowse::formats::perfetto
