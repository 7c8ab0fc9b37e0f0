#include "viewer/redirect_file.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>

#include <filesystem>
#include <vector>

#include "base/files.h"
#include "base/text.h"

namespace dowse::viewer {
namespace {

// A browser from a snap has a /tmp of its own, and may read neither $XDG_RUNTIME_DIR nor hidden
// files. It can read the rest of the home folder.
std::vector<std::string> FoldersForRedirect() {
  const std::string home = EnvironmentVariable("HOME");
  std::error_code ignored;
  const bool has_snaps = std::filesystem::is_directory(home + "/snap", ignored) ||
                         std::filesystem::is_directory("/snap/bin", ignored);
  return {has_snaps ? home : "", EnvironmentVariable("XDG_RUNTIME_DIR"),
          EnvironmentVariable("TMPDIR"), "/tmp"};
}

std::string FileUrl(const std::string& path) {
  std::string url = "file://";
  for (const unsigned char byte : path) {
    const bool is_plain =
        absl::ascii_isalnum(byte) || std::string_view("/-._").find(byte) != std::string_view::npos;
    url += is_plain ? std::string(1, byte) : fmt::format("%{:02X}", byte);
  }
  return url;
}

}  // namespace

Result<std::string> RedirectFile::Write(const std::string& address) {
  const std::string page = fmt::format(
      R"(<!doctype html><meta charset="utf-8"><meta http-equiv="refresh" content="0;url={0}">)"
      R"(<title>dowse</title><a href="{0}">Open the capture</a>)",
      address);
  const std::lock_guard lock(mutex_);
  for (const std::string& folder : FoldersForRedirect()) {
    if (!folder.starts_with('/')) continue;
    const std::string path = fmt::format("{}/dowse-view-{}.html", folder, RandomToken());
    const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (file.valid() && WriteAll(file.get(), page)) return FileUrl(path_ = path);
    if (file.valid()) unlink(path.c_str());
  }
  return SystemError("cannot write a page for the browser to start from");
}

void RedirectFile::Remove() {
  const std::lock_guard lock(mutex_);
  if (!path_.empty()) unlink(std::exchange(path_, "").c_str());
}

}  // namespace dowse::viewer
