#include "collector/interpreter/code_table.h"

#include <functional>
#include <string>
#include <utility>

namespace dowse::collector {
namespace {

constexpr uint64_t kMostCodeBytes = 1 << 30;
constexpr uint64_t kBytesPerPosition = 16;

}  // namespace

uint64_t CodeTable::BytesOf(const Entry& entry) {
  return 2 * sizeof entry + entry.code.held_bytes() + entry.frames.size() * kBytesPerPosition;
}

void CodeTable::Add(uint64_t address, PythonCode code) {
  if (const auto old = codes_.extract(address)) held_bytes_ -= BytesOf(old.mapped());
  if (held_bytes_ < kMostCodeBytes)
    held_bytes_ += BytesOf(codes_.emplace(address, Entry{std::move(code)}).first->second);
}

void CodeTable::Clear() {
  codes_.clear();
  held_bytes_ = 0;
}

capture::FrameId CodeTable::FrameAt(uint64_t address, int32_t position) {
  const auto found = codes_.find(address);
  if (found == codes_.end() || !found->second.code.HasBegunAt(position)) return {};
  const auto [entry, is_new] = found->second.frames.try_emplace(position);
  if (is_new) {
    entry->second = FrameFor(found->second.code.LocationAt(position));
    held_bytes_ += kBytesPerPosition;
  }
  return entry->second;
}

// The address is a hash of the words, so a line is one frame in all processes and all files.
capture::FrameId CodeTable::FrameFor(const symbols::Location& location) {
  const uint64_t hash = std::hash<std::string>()(
      fmt::format("{}\n{}\n{}", location.function, location.file, location.line));
  const size_t known = tree_.frame_count();
  const capture::FrameId frame = tree_.FrameAt(modules_.PythonCode(), hash >> 2U);
  if (tree_.frame_count() != known) names_.Add(frame, location);
  return frame;
}

void CodeTable::ForgetFrames() {
  for (auto& [address, entry] : codes_) {
    held_bytes_ -= entry.frames.size() * kBytesPerPosition;
    entry.frames.clear();
  }
}

}  // namespace dowse::collector
