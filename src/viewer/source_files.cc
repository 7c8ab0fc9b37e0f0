#include "viewer/source_files.h"

#include <algorithm>

#include "base/files.h"

namespace dowse::viewer {
namespace {

using std::filesystem::path;

constexpr size_t kLargestSource = 16 << 20;

// Judges the file that was really opened, so a link cannot be swapped in between.
UniqueFd OpenBelow(const path& candidate, const std::vector<path>& roots) {
  const auto is_below = [&](const path& real) {
    return std::ranges::any_of(roots, [&](const path& root) {
      return std::ranges::mismatch(root, real).in1 == root.end();
    });
  };
  std::error_code ignored;
  if (!is_below(std::filesystem::canonical(candidate, ignored))) return {};
  UniqueFd file = OpenRegularFile(candidate);
  const path real =
      std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file.get()), ignored);
  return is_below(real) ? std::move(file) : UniqueFd();
}

}  // namespace

Result<std::string> ReadSource(const std::string& named, const std::vector<path>& roots) {
  const path whole = path(named).lexically_normal();
  std::vector<path> candidates{whole};
  for (std::string end = whole.relative_path(); !end.empty();
       end.erase(0, std::min(end.find('/'), end.size() - 1) + 1)) {
    for (const path& root : roots) candidates.push_back(root / end);
  }
  for (const path& candidate : candidates) {
    const UniqueFd file = OpenBelow(candidate, roots);
    std::string text;
    if (!file.valid() || !ReadUpTo(file.get(), kLargestSource + 1, text)) continue;
    if (text.size() > kLargestSource) return Error("{} is larger than 16 MiB.", named);
    return text;
  }
  return Error("{} is not below the working directory. Give its folder with --source-root.", named);
}

}  // namespace dowse::viewer
