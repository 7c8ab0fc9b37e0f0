#include "viewer/capture_parts.h"

#include <re2/re2.h>

#include <algorithm>
#include <optional>
#include <tuple>
#include <vector>

namespace dowse::viewer {
namespace {

namespace fs = std::filesystem;

struct Part {
  fs::path path;
  std::string recording;
  std::string start;
  uint64_t number = 0;

  auto order() const { return std::tie(start, number); }
};

// As daemon/store.cc names them.
std::optional<Part> PartAt(const fs::path& path) {
  static const RE2 kName(R"((.+)\.(\d{8}T\d{6}Z)\.(\d{1,10})\.dowse)", RE2::Latin1);
  Part part{path};
  return RE2::FullMatch(path.filename().string(), kName, &part.recording, &part.start, &part.number)
             ? std::optional(part)
             : std::nullopt;
}

std::vector<Part> PartsIn(const fs::path& folder) {
  std::vector<Part> parts;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error)) {
    if (auto part = PartAt(folder / entry->path().filename())) parts.push_back(*std::move(part));
  }
  std::ranges::sort(parts, {}, &Part::order);
  return parts;
}

}  // namespace

Result<CaptureParts> CaptureParts::Of(const std::string& path) {
  CaptureParts parts;
  parts.first_ = path;
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    const std::vector<Part> all = PartsIn(parts.folder_ = path);
    if (all.empty()) return Error("{} holds no capture from the daemon; name a file", path);
    parts.recording_ = std::ranges::max(all, {}, [&](const Part& part) {
                         return fs::last_write_time(part.path, ignored);
                       }).recording;
    // The newest may still be empty.
    std::vector<fs::path> own;
    for (const Part& part : all) {
      if (part.recording == parts.recording_) own.push_back(part.path);
    }
    parts.first_ = own[own.size() - std::min<size_t>(own.size(), 2)];
  } else if (const std::optional<Part> part = PartAt(path)) {
    parts.folder_ = part->path.parent_path();
    parts.recording_ = part->recording;
    if (parts.Newest() != part->path) parts.recording_.clear();
  }
  return parts;
}

std::string CaptureParts::Newest() const {
  std::string newest = first_;
  for (const Part& part : recording_.empty() ? std::vector<Part>() : PartsIn(folder_)) {
    if (part.recording == recording_) newest = part.path;
  }
  return newest;
}

}  // namespace dowse::viewer
