#include "symbols/binary_search.h"

#include <filesystem>
#include <utility>

#include "symbols/debug_search.h"

namespace dowse::symbols {
namespace {

namespace fs = std::filesystem;

}  // namespace

BinarySearch::BinarySearch(std::vector<std::string> directories)
    : directories_(std::move(directories)) {
  for (const std::string& directory : directories_) {
    std::error_code error;
    fs::recursive_directory_iterator entry(directory, fs::directory_options::skip_permission_denied,
                                           error);
    for (; !error && entry != fs::end(entry); entry.increment(error)) {
      const std::string path = entry->path();
      if (const auto binary = elf::Binary::Open(OpenRegularFile(path), path)) {
        paths_by_build_id_[binary->build_id()].push_back(path);
      }
    }
  }
}

std::vector<std::shared_ptr<const elf::Binary>> BinarySearch::Find(const std::string& build_id,
                                                                   const std::string& path) const {
  std::vector<std::shared_ptr<const elf::Binary>> found;
  if (build_id.empty()) return found;  // Nothing could show that a file is the right one.
  const auto consider = [&](std::shared_ptr<const elf::Binary> binary) {
    if (binary != nullptr && binary->build_id().starts_with(build_id))
      found.push_back(std::move(binary));
  };
  if (const auto paths = paths_by_build_id_.find(build_id); paths != paths_by_build_id_.end()) {
    for (const std::string& other : paths->second)
      consider(elf::Binary::Open(OpenRegularFile(other), other));
  }
  consider(elf::Binary::Open(OpenRegularFile(path), path));
  if (found.empty()) consider(FindDebugFile({.build_id = build_id}, directories_, Reach::kServers));
  return found;
}

}  // namespace dowse::symbols
