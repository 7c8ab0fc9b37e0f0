#include "formats/import.h"

#include <absl/strings/ascii.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/files.h"
#include "formats/capture_builder.h"
#include "formats/folded/folded.h"
#include "formats/input.h"
#include "formats/perfetto/perfetto.h"
#include "formats/pprof/pprof.h"
#include "formats/sysprof/sysprof.h"

namespace dowse::formats {
namespace {

using namespace std::string_view_literals;

constexpr size_t kBytesToJudgeBy = 4096;
constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr std::string_view kZstdMagic = "\x28\xb5\x2f\xfd";
constexpr std::string_view kSysprofMagic = "\x5e\x97\xca\xfd";

constexpr auto kRefusals = std::to_array<std::pair<std::string_view, const char*>>({
    {"\x89\x44OWSE", "is a dowse capture already"},
    {"PERFILE2",
     "is a perf.data file; fold its stacks first, with `perf script report stackcollapse`"},
    {"\x7f\x45LF", "is a program or a core dump, not a profile"},
    {"PK\x03\x04", "is a zip archive; unpack it first"},
    {"\xfd\x37zXZ", "is compressed with xz; unpack it first"},
    {"BZh9", "is compressed with bzip2; unpack it first"},
    {kGzipMagic, "is compressed twice; unpack it first"},
    {kZstdMagic, "is compressed twice; unpack it first"},
    {"\xff\xfe", "is UTF-16 text; save it as UTF-8"},
    {"\xfe\xff", "is UTF-16 text; save it as UTF-8"},
    {"\xfd\xca\x97\x5e", "is a Sysprof capture from a big-endian machine, which dowse cannot read"},
    {"{\"", "is JSON; dowse reads Perfetto's traces only in their protobuf form"},
    {"heap profile:", "is a heap profile in pprof's old text form; convert it with `pprof -proto`"},
    {"heap_v2/", "is a jemalloc profile; convert it with `jeprof --collapsed`"},
    {"v 10", "looks like a heaptrack file; convert it with `heaptrack_print --print-flamegraph`"},
});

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

Status ReadAny(std::string_view bytes, Unpacker& unpacker, CaptureBuilder& builder) {
  if (bytes.empty()) return Error("is empty");
  if (bytes.starts_with(kSysprofMagic)) return sysprof::Import(bytes, unpacker, builder);
  for (const auto& [magic, refusal] : kRefusals) {
    if (bytes.starts_with(magic)) return Error("{}", refusal);
  }
  return IsText(bytes) ? folded::Import(bytes, builder) : ReadProtobuf(bytes, unpacker, builder);
}

}  // namespace

Result<Imported> Import(int fd) {
  std::string bytes;
  struct stat status {};
  const bool is_small =
      fstat(fd, &status) != 0 || std::cmp_less_equal(status.st_size, kMostInputBytes);
  if (is_small && !ReadUpTo(fd, kBytesToJudgeBy, bytes)) return SystemError("cannot be read");
  // It may never end.
  if (bytes.starts_with("\0\0\0\0"sv)) return Unrecognised();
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
