#include "collector/stacks/generated_code.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <charconv>
#include <optional>

#include "process/facts.h"
#include "process/threads.h"
#include "symbols/demangle.h"
#include "symbols/location.h"

namespace dowse::collector {
namespace {

constexpr uint64_t kMostHeldBytes = 256 << 20;
constexpr uint64_t kBytesPerRange = 112;
constexpr size_t kLongestLine = 1 << 20;
constexpr size_t kMostBytesAtOnce = 256 << 20;

// Node writes no 0x, and the JVM does.
std::optional<uint64_t> TakeNumber(std::string_view& line) {
  if (line.starts_with("0x")) line.remove_prefix(2);
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(line.begin(), line.end(), number, 16);
  if (error != std::errc() || end == line.end() || (*end != ' ' && *end != '\t'))
    return std::nullopt;
  line.remove_prefix(std::min(line.find_first_not_of(" \t", end - line.begin()), line.size()));
  return number;
}

}  // namespace

capture::FrameId GeneratedCode::FrameAt(uint64_t address) {
  if (module_ == capture::ModuleId{}) {
    module_ = modules_.AddGeneratedCode();
    // The process may be gone by the time that its map is written.
    own_pid_ = process::OwnIdOf(pid_);
    born_ = launched_ ? *launched_ : process::StartTimeOf(pid_);
    if (struct stat status{}; stat(fmt::format("/proc/{}", pid_).c_str(), &status) == 0)
      owner_ = status.st_uid;
    ReadMapFile();
  }
  Range* range = RangeAt(address);
  capture::FrameId& frame = range != nullptr ? range->frame : unnamed_[address];
  if (frame != capture::FrameId{}) return frame;
  frame = tree_.AddFrame(module_, address);
  if (range != nullptr) names_.Add(frame, {range->name});
  return frame;
}

GeneratedCode::Range* GeneratedCode::RangeAt(uint64_t address) {
  auto after = ranges_.upper_bound(address);
  return after != ranges_.begin() && address < (--after)->second.end ? &after->second : nullptr;
}

void GeneratedCode::Name(uint64_t start, uint64_t size, std::string_view name) {
  const uint64_t end = start + size;
  if (end <= start || name.empty() || held_bytes() >= kMostHeldBytes) return;
  const auto first = RangeAt(start) != nullptr ? std::prev(ranges_.upper_bound(start))
                                               : ranges_.lower_bound(start);
  for (auto displaced = first; displaced != ranges_.end() && displaced->first < end;
       displaced = ranges_.erase(displaced)) {
    name_bytes_ -= displaced->second.name.size();
  }
  const Range& range = ranges_[start] = {end, std::string(name.substr(0, symbols::kMaxNameBytes))};
  name_bytes_ += range.name.size();
  for (auto seen = unnamed_.lower_bound(start); seen != unnamed_.end() && seen->first < end;
       seen = unnamed_.erase(seen)) {
    names_.Add(seen->second, {range.name});
  }
}

void GeneratedCode::CarryOver(Renumbering& renumbering) {
  module_ = renumbering.Keep(module_);
  for (auto& [start, range] : ranges_) range.frame = renumbering.IfKept(range.frame);
  for (auto& [address, frame] : unnamed_) frame = renumbering.IfKept(frame);
  std::erase_if(unnamed_, [](const auto& entry) { return entry.second == capture::FrameId{}; });
}

uint64_t GeneratedCode::held_bytes() const {
  return (ranges_.size() + unnamed_.size()) * kBytesPerRange + name_bytes_;
}

void GeneratedCode::NameFromLine(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  const auto start = TakeNumber(line);
  const auto size = TakeNumber(line);
  if (start && size) Name(*start, *size, line);
}

// Anybody can write to /tmp, and a map outlives the process whose pid it has.
void GeneratedCode::OpenMapFile() {
  const std::string path = fmt::format("/tmp/perf-{}.map", own_pid_);
  UniqueFd file = OpenRegularFile(fmt::format("/proc/{}/root{}", pid_, path));
  if (!file.valid() && own_pid_ == pid_) file = OpenRegularFile(path);
  struct stat status {};
  if (fstat(file.get(), &status) == 0 &&
      (status.st_uid == owner_ || (status.st_uid == geteuid() && launched_)) &&
      status.st_mtime + 1 >= born_) {
    map_file_ = std::move(file);
  }
}

void GeneratedCode::ReadMapFile() {
  if (module_ == capture::ModuleId{}) return;
  if (!map_file_.valid()) OpenMapFile();
  if (!map_file_.valid() || !ReadUpTo(map_file_.get(), kMostBytesAtOnce, unfinished_line_)) return;
  std::string_view rest = unfinished_line_;
  for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;
       rest.remove_prefix(end + 1))
    NameFromLine(rest.substr(0, end));
  std::string(rest.substr(0, kLongestLine)).swap(unfinished_line_);  // Frees the large buffer.
}

}  // namespace dowse::collector
