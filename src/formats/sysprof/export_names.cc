#include "formats/sysprof/export_names.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "formats/extras.h"

namespace dowse::formats::sysprof {

using capture::FrameId;
using capture::StackId;

void ExportNames::Use(capture::CellId cell) {
  const int32_t pid = model_.processes[model_.cells[cell].process].facts.pid();
  const auto use = [&, &frames = by_pid_[pid]](FrameId id) {
    frames.insert(id);
    if (calls_[id].count != 0) return;
    const capture::Frame& frame = model_.frames[id];
    const bool is_generated =
        frame.location_count != 0 && model_.modules[frame.module].path() == capture::kGeneratedCode;
    uint64_t& next = is_generated ? next_jit_address_ : next_address_;
    calls_[id] = {next, std::max(frame.location_count, 1U)};
    next += calls_[id].count * StrideOf(next);
    used_.push_back(id);
  };
  // Frame zero stands for the lack of a stack.
  StackId stack = model_.cells[cell].stack;
  if (stack == StackId{}) use(FrameId{});
  for (; stack != StackId{} && seen_.emplace(pid, stack).second;
       stack = model_.stacks[stack].caller)
    use(model_.stacks[stack].frame);
}

const std::vector<uint64_t>& ExportNames::AddressesOf(StackId stack) {
  // Newer viewers leave out stacks of over 1024 addresses.
  constexpr size_t kDeepest = 1000;
  addresses_.assign(1, layout::kUserContext);
  do {
    const Calls& calls = calls_[model_.stacks[stack].frame];
    for (uint32_t i = 0; i < calls.count; ++i)
      addresses_.push_back(calls.first + i * StrideOf(calls.first));
    stack = model_.stacks[stack].caller;
  } while (stack != StackId{});
  if (addresses_.size() > kDeepest) {
    addresses_[kDeepest / 2] = kOmittedAddress;
    addresses_.erase(addresses_.begin() + kDeepest / 2 + 1, addresses_.end() - kDeepest / 2);
  }
  return addresses_;
}

std::string ExportNames::NameOf(FrameId id, uint32_t call) const {
  constexpr size_t kLongest = 4096;
  if (id == FrameId{}) return capture::kNoStack;
  const capture::Frame& frame = model_.frames[id];
  return Printable(
      model_.NameOf(frame, frame.location_count != 0 ? &model_.LocationsOf(frame)[call] : nullptr)
          .substr(0, kLongest));
}

void ExportNames::WriteSymbols(FrameWriter& writer) const {
  std::vector<Symbol> symbols;
  std::string strings;
  absl::flat_hash_map<std::string, uint32_t> offsets;
  const auto intern = [&](const std::string& text) {
    const auto [entry, is_new] = offsets.try_emplace(text, strings.size());
    if (is_new) strings.append(text).push_back('\0');
    return entry->second;
  };
  for (const auto& [pid, unordered] : by_pid_) {
    const auto add = [&, pid = pid](uint64_t address, const std::string& name,
                                    std::string_view library) {
      symbols.push_back({address, address + 1, static_cast<uint32_t>(pid), intern(name),
                         intern(Printable(library))});
    };
    add(kOmittedAddress, capture::CutName(capture::proto::CUT_FRAMES_OMITTED), "");
    std::vector<FrameId> frames(unordered.begin(), unordered.end());
    std::ranges::sort(frames, {}, [this](FrameId id) { return calls_[id].first; });
    for (const FrameId id : frames) {
      const Calls& calls = calls_[id];
      for (uint32_t i = 0; i < calls.count && calls.first < layout::kJitAddresses; ++i)
        add(calls.first + i * StrideOf(calls.first), NameOf(id, i),
            BaseName(model_.modules[model_.frames[id].module].path()));
    }
  }
  if (symbols.empty()) return;
  std::string file;
  const size_t table_bytes = (symbols.size() + 1) * sizeof(Symbol);
  for (Symbol& symbol : symbols) {
    symbol.library = strings[symbol.library] != '\0' ? symbol.library + table_bytes : 0;
    symbol.name += table_bytes;
    file += BytesOf(symbol);
  }
  file.append(sizeof(Symbol), '\0').append(strings);
  writer.WriteFile({-1, StampOf(model_, 0)}, kSymbolsFile, file);
}

void ExportNames::WriteJitNames(FrameWriter& writer) const {
  layout::JitMap map{};
  std::string pairs;
  const auto send = [&] {
    writer.Write({-1, StampOf(model_, 0)}, std::exchange(map, {}), std::exchange(pairs, {}));
  };
  for (const FrameId id : used_) {
    for (uint32_t i = 0; i < calls_[id].count && calls_[id].first >= layout::kJitAddresses; ++i) {
      const std::string pair = std::string(BytesOf(calls_[id].first + i)) + NameOf(id, i) + '\0';
      if (pairs.size() + pair.size() > FrameWriter::kMostRestBytes) send();
      pairs += pair;
      ++map.count;
    }
  }
  if (map.count != 0) send();
}

void ExportNames::Write(FrameWriter& writer, extras::Sysprof& extras) const {
  WriteSymbols(writer);
  WriteJitNames(writer);
  for (const capture::ModuleId id : model_.modules.ids())
    *extras.add_modules() = model_.modules[id];
  for (const FrameId id : used_) {
    const capture::Frame& frame = model_.frames[id];
    if (frame.is_cut()) continue;
    extras::Frame& row = *extras.add_frames();
    row.set_first_address(calls_[id].first);
    row.set_module(IndexOf(frame.module));
    row.set_address(frame.address);
    row.set_offset(frame.offset);
    for (const capture::Location& location : model_.LocationsOf(frame)) {
      extras::Frame::Call& call = *row.add_calls();
      call.set_function(model_.strings[location.function]);
      call.set_file(model_.strings[location.file]);
      call.set_line(location.line);
    }
  }
}

}  // namespace dowse::formats::sysprof
