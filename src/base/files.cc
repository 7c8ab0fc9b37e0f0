#include "base/files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>

namespace dowse {

UniqueFd OpenRegularFile(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

UniqueFd Reopen(int fd, int mode) {
  return UniqueFd(open(fmt::format("/proc/self/fd/{}", fd).c_str(), mode | O_CLOEXEC));
}

bool WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (written < 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

bool ReadUpTo(int fd, size_t limit, std::string& bytes) {
  while (limit != 0) {
    const size_t before = bytes.size();
    const size_t step = std::min(limit, std::clamp<size_t>(before, 4096, 1 << 20));
    bytes.resize(before + step);
    const ssize_t got = TEMP_FAILURE_RETRY(read(fd, &bytes[before], step));
    bytes.resize(before + std::max<ssize_t>(got, 0));
    if (got <= 0) return got == 0;
    limit -= got;
  }
  return true;
}

std::string LibraryPath(std::string_view name) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() /
         "lib" / name;
}

std::string ReadFile(const std::string& path) {
  std::string bytes;
  ReadUpTo(UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get(), SIZE_MAX, bytes);
  return bytes;
}

Result<std::string> ReadSmallFile(const std::string& path, size_t limit) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  if (!file.valid() || !ReadUpTo(file.get(), limit + 1, text))
    return SystemError("cannot read {}", path);
  return text;
}

Result<std::string> ReadSecret(const std::string& path) {
  constexpr size_t kLongestSecret = 4096;
  const auto text = ReadSmallFile(path, kLongestSecret);
  DOWSE_TRY(text.status());
  const std::string line(absl::StripAsciiWhitespace(absl::StripPrefix(*text, "\xef\xbb\xbf")));
  if (line.empty() || text->size() > kLongestSecret ||
      std::ranges::any_of(line, absl::ascii_iscntrl))
    return Error("{} must hold one line of UTF-8 text, of up to 4 KiB", path);
  return line;
}

std::string EnvironmentVariable(const char* name, const char* otherwise) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : otherwise;
}

}  // namespace dowse
