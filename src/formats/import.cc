#include "formats/import.h"

#include <absl/strings/ascii.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/files.h"
#include "formats/capture_builder.h"
#include "formats/folded/folded.h"
#include "formats/input.h"
#include "formats/perfetto/perfetto.h"
#include "formats/pprof/pprof.h"
#include "formats/refusals.h"
#include "formats/sysprof/sysprof.h"

namespace dowse::formats {
namespace {

using namespace std::string_view_literals;

constexpr size_t kBytesToJudgeBy = 4096;
constexpr std::string_view kSysprofMagic = "\x5e\x97\xca\xfd";

Status Unrecognised() {
  return Error("is not a Perfetto trace, a Sysprof capture, a pprof profile or folded stacks");
}

bool IsText(std::string_view bytes) {
  const std::string_view start = bytes.substr(0, kBytesToJudgeBy);
  const auto controls = std::ranges::count_if(start, [](char letter) {
    return absl::ascii_iscntrl(letter) && !absl::ascii_isspace(letter) && letter != '\x1b';
  });
  // A name may have a stray byte, but protobuf has one in nearly every field.
  return static_cast<size_t>(controls) <= start.size() / 1000;
}

// A trace is nothing but its first field, again and again. A profile has others.
Status ReadProtobuf(std::string_view bytes, Unpacker& unpacker, CaptureBuilder& builder) {
  constexpr int kFieldsToJudgeBy = 64;
  constexpr uint32_t kLastProfileField = 15;
  std::string_view rest = bytes;
  uint32_t highest = 0;
  for (int left = kFieldsToJudgeBy; left != 0; --left) {
    if (const auto field = TakeField(rest)) highest = std::max(highest, field->number);
  }
  if (highest == 0 || highest > kLastProfileField) return Unrecognised();
  return highest == 1 ? perfetto::Import(bytes, unpacker, builder) : pprof::Import(bytes, builder);
}

Status ReadText(std::string_view text, CaptureBuilder& builder) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  Status status = folded::Import(text, builder);
  if (!status.ok()) DOWSE_TRY(RefuseKnownText(text));
  return status;
}

Status ReadAny(std::string_view bytes, Unpacker& unpacker, CaptureBuilder& builder) {
  if (bytes.empty()) return Error("is empty");
  if (bytes.starts_with(kSysprofMagic)) return sysprof::Import(bytes, unpacker, builder);
  DOWSE_TRY(RefuseKnownBinary(bytes));
  return IsText(bytes) ? ReadText(bytes, builder) : ReadProtobuf(bytes, unpacker, builder);
}

}  // namespace

Result<Imported> Import(int fd) {
  std::string bytes;
  struct stat status {};
  const bool is_small =
      fstat(fd, &status) != 0 || std::cmp_less_equal(status.st_size, kMostInputBytes);
  if (is_small && !ReadUpTo(fd, kBytesToJudgeBy, bytes)) return SystemError("cannot be read");
  // No format that we read starts so, and it may never end.
  if (bytes.starts_with("\0\0\0\0"sv)) return ImportBytes(std::move(bytes));
  if (is_small) bytes.reserve(status.st_size + (2 << 20));
  if (is_small && !ReadUpTo(fd, kMostInputBytes, bytes)) return SystemError("cannot be read");
  if (!is_small || bytes.size() > kMostInputBytes)
    return Error("is over 4 GiB, which is the limit");
  return ImportBytes(std::move(bytes));
}

Result<Imported> ImportBytes(std::string bytes) {
  CaptureBuilder builder;
  Unpacker unpacker;
  Status unpacked;
  if (const bool is_gzip = bytes.starts_with(kGzipMagic);
      is_gzip || bytes.starts_with(kZstdMagic)) {
    const std::string packed = std::exchange(bytes, {});
    unpacked = is_gzip ? unpacker.Inflate(packed, bytes) : unpacker.Unzstd(packed, bytes);
    if (!absl::IsDataLoss(unpacked)) DOWSE_TRY(unpacked);
    unpacker.EnterInnerLayer();
    if (!unpacked.ok() && IsText(bytes)) bytes.resize(bytes.rfind('\n') + 1);
  }
  if (const Status read = ReadAny(bytes, unpacker, builder); !read.ok())
    return unpacked.ok() ? read : unpacked;
  if (!unpacked.ok()) builder.CutShort(MessageOf(unpacked));
  return builder.Finish();
}

}  // namespace dowse::formats
