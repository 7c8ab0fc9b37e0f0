#include "fleet/scrape.h"

#include <absl/hash/hash.h>

#include <algorithm>

#include "base/text.h"
#include "fleet/stack_text.h"

namespace dowse::fleet {
namespace {

using capture::FrameId;
using capture::Model;

// The most that each of pprof's messages takes, without its strings and its lists.
constexpr size_t kHeaderBytes = 32 << 10;  // With the comments and the remainder.
constexpr size_t kSampleBytes = 46;
constexpr size_t kMappingBytes = 48;
constexpr size_t kLocationBytes = 22;
constexpr size_t kLineBytes = 12;
constexpr size_t kFunctionBytes = 14;
constexpr size_t kStringBytes = 4;

// Ids count up in the order of first use. Past this one they need three bytes.
constexpr size_t kLastShortId = 16'383;

enum class Part : uint8_t { kModule, kFunction, kString };

size_t BytesOfString(const std::string& text) { return kStringBytes + Printable(text).size(); }

}  // namespace

Table<FrameId, uint64_t> FrameKeysOf(const Model& model) {
  Table<capture::ModuleId, uint64_t> modules;
  for (const capture::ModuleId id : model.modules.ids())
    modules.Add(absl::HashOf(model.modules[id].path(), model.modules[id].build_id()));
  Table<FrameId, uint64_t> keys;
  for (const FrameId id : model.frames.ids())
    keys.Add(absl::HashOf(modules[model.frames[id].module], model.frames[id].address));
  return keys;
}

bool IsRemainder(const Model& model, capture::StackId stack) {
  const capture::Frame& frame = model.frames[model.stacks[stack].frame];
  return model.stacks[stack].caller == capture::StackId{} && frame.is_cut() &&
         frame.address == capture::proto::CUT_TOO_MANY_STACKS;
}

Scrape::Scrape(const Model& model) : model_(model), size_{.bare_bytes = kHeaderBytes} {
  // Generated code may have had several names at one address. The latest counts.
  const Table<FrameId, uint64_t>& keys = KeysOf(model);
  for (const FrameId id : model.frames.ids()) {
    if (model.frames[id].location_count != 0) named_[keys[id]] = id;
  }
}

const Table<FrameId, uint64_t>& Scrape::KeysOf(const Model& source) {
  const auto [entry, is_new] = keys_.try_emplace(&source);
  if (is_new) entry->second = FrameKeysOf(source);
  return entry->second;
}

double Scrape::Fullness() const {
  return std::max(static_cast<double>(samples_.size() + 1) / kMostSamples,
                  static_cast<double>(size_.bare_bytes + size_.name_bytes) / kMostBytes);
}

bool Scrape::IsNew(uint64_t key) {
  const bool is_new = counted_.insert(key).second;
  if (is_new) just_counted_.push_back(key);
  return is_new;
}

Scrape::Frame Scrape::NewFrame(const Model& source, FrameId id, uint64_t key) {
  const capture::proto::Module& module = source.modules[source.frames[id].module];
  if (IsNew(absl::HashOf(Part::kModule, module.path(), module.build_id())))
    size_.bare_bytes +=
        kMappingBytes + BytesOfString(module.path()) + kStringBytes + 2 * module.build_id().size();
  const size_t nameless =
      kLineBytes + kFunctionBytes + BytesOfString(source.NameOf(source.frames[id], nullptr));
  size_.bare_bytes += kLocationBytes + nameless;
  const auto named = named_.find(key);
  if (named == named_.end()) return {&source, id, 0};
  size_t bytes = 0;
  for (const capture::Location& call : model_.LocationsOf(model_.frames[named->second])) {
    bytes += kLineBytes;
    if (call.function == capture::StringId{}) bytes += nameless;
    if (IsNew(absl::HashOf(Part::kFunction, call.function, call.file))) bytes += kFunctionBytes;
    for (const capture::StringId text : {call.function, call.file}) {
      if (IsNew(absl::HashOf(Part::kString, text))) bytes += BytesOfString(model_.strings[text]);
    }
  }
  bytes -= std::min(bytes, nameless);
  size_.name_bytes += bytes;
  return {&model_, named->second, bytes};
}

bool Scrape::Add(const Model& source, capture::StackId stack, const Amounts& amounts,
                 double most_fullness) {
  if (Fullness() >= most_fullness) return false;
  const Table<FrameId, uint64_t>& keys = KeysOf(source);
  const Size old_size = size_;
  const size_t old_frames = frames_.size();
  just_counted_.clear();
  Sample& sample = samples_.emplace_back(Sample{.amounts = amounts});
  const std::vector<FrameId> frames = FramesOf(source, stack);
  for (const FrameId id : frames) {
    const auto [place, is_new] = places_.try_emplace(keys[id], frames_.size());
    if (is_new) frames_.push_back(NewFrame(source, id, keys[id]));
    sample.frames.push_back(place->second);
  }
  size_.bare_bytes += kSampleBytes + frames.size() * (frames_.size() <= kLastShortId ? 2 : 3);
  if (Fullness() <= most_fullness) return true;

  for (size_t i = 0; i < frames.size(); ++i) {
    if (sample.frames[i] >= old_frames) places_.erase(keys[frames[i]]);
  }
  for (const uint64_t key : just_counted_) counted_.erase(key);
  frames_.resize(old_frames);
  samples_.pop_back();
  size_ = old_size;
  return false;
}

void Scrape::EnterInto(formats::CaptureBuilder& builder, capture::ThreadId thread) const {
  std::vector<FrameId> entered;
  entered.reserve(frames_.size());
  size_t bytes = size_.bare_bytes;
  for (const auto& [source, id, name_bytes] : frames_) {
    bytes += name_bytes;
    const capture::Frame& frame = source->frames[id];
    const capture::proto::Module& module = source->modules[frame.module];
    entered.push_back(
        frame.is_cut()
            ? capture::StackTree::FrameOf(static_cast<capture::proto::Cut>(frame.address))
            : builder.FrameFor(
                  builder.ModuleFor(module.path(), module.build_id(), module.is_executable()),
                  frame.address,
                  bytes <= kMostBytes ? CallsAt(*source, frame) : std::vector<symbols::Location>(),
                  frame.offset));
  }
  std::vector<FrameId> frames;
  for (const Sample& sample : samples_) {
    frames.clear();
    for (const uint32_t place : sample.frames) frames.push_back(entered[place]);
    Enter(sample.amounts, builder.CellFor(thread, builder.StackOf(frames)), 0, builder);
  }
  frames = {capture::StackTree::FrameOf(capture::proto::CUT_TOO_MANY_STACKS)};
  Enter(remainder_, builder.CellFor(thread, builder.StackOf(frames)), 0, builder);
}

}  // namespace dowse::fleet
