#include "formats/sysprof/import_survey.h"

#include <algorithm>

#include "base/units.h"
#include "sysprof/event_reader.h"

namespace dowse::formats::sysprof {
namespace {

using dowse::sysprof::Frame;
using dowse::sysprof::Take;
using dowse::sysprof::TakeText;
using dowse::sysprof::TextOf;
using layout::Type;

class Surveyor {
 public:
  Surveyor(Unpacker& unpacker, ImportNames& names, CaptureBuilder& builder)
      : unpacker_(unpacker), names_(names), builder_(builder) {}

  Result<Survey> Read(std::string_view bytes) {
    const size_t size = sizeof(layout::FileHeader) + bytes.size();
    while (const auto frame = dowse::sysprof::TakeFrame(bytes)) DOWSE_TRY(Add(*frame));
    // Sysprof grows its file in steps, and may leave zeros at the end.
    if (bytes.find_first_not_of('\0') != std::string_view::npos) {
      survey_.fault = fmt::format("is cut off or damaged after byte {}", size - bytes.size());
    } else if (!unfinished_.empty() || export_count_ > extras_count_) {
      survey_.fault = "is cut off";
    }
    if (survey_.extras &&
        (extras_count_ != 1 || survey_.extras->allocation_frames() != allocation_count_ ||
         survey_.extras->sample_ns_size() != sample_count_ ||
         survey_.extras->sample_threads_size() != sample_count_))
      survey_.extras.reset();
    if (!survey_.extras) TakeRemarks();
    std::ranges::stable_sort(survey_.timed, {},
                             [](const Frame& frame) { return frame.header.time_ns; });
    return std::move(survey_);
  }

 private:
  Status Add(const Frame& frame) {
    std::string_view rest = frame.body;
    const layout::Header& header = frame.header;
    switch (header.type) {
      case Type::kFileChunk:
        return AddFileChunk(frame);
      case Type::kProcess:
        survey_.lives[header.pid].command = TakeText(rest);
        return {};
      case Type::kFork:
        if (const int32_t child = Take<int32_t>(rest).value_or(header.pid); child != header.pid) {
          survey_.lives[child].parent = header.pid;
          survey_.lives[child].start_ns = header.time_ns;
        }
        return {};
      case Type::kExit:
        survey_.lives[header.pid].end_ns = header.time_ns;
        return {};
      case Type::kJitMap:
        names_.AddJitNames(frame);
        return {};
      case Type::kMap:
        names_.AddMapping(frame, /*displaces=*/false);
        break;
      case Type::kSample:
        ++sample_count_;
        break;
      case Type::kAllocation:
        ++allocation_count_;
        break;
      default:
        if (header.type > Type::kOverlay) ++unread_count_;
        if (!dowse::sysprof::EventReader::Reads(header.type) || IsOwnRemark(frame)) return {};
    }
    survey_.timed.push_back(frame);
    return {};
  }

  bool IsOwnRemark(const Frame& frame) {
    std::string_view rest = frame.body;
    if (frame.header.type == Type::kLog) {
      const auto log = Take<layout::Log>(rest);
      if (!log || TextOf(log->domain) != kWarningDomain) return false;
      warnings_.push_back(TakeText(rest));
      return true;
    }
    const auto metadata =
        frame.header.type == Type::kMetadata ? Take<layout::Metadata>(rest) : std::nullopt;
    if (metadata && TextOf(metadata->key) == kVersionKey) ++export_count_;
    return metadata && (TextOf(metadata->key) == kVersionKey || TextOf(metadata->key) == kNoteKey);
  }

  void TakeRemarks() {
    for (const std::string_view warning : warnings_) builder_.Warn(std::string(warning));
    if (export_count_ != 0 && allocation_count_ != 0)
      builder_.Warn(
          "The capture was cut off or changed after dowse exported it. Its bytes are kept, but not "
          "its peak, "
          "its counts of allocations or its error bars.");
    if (unread_count_ != 0)
      builder_.Note(Counted(unread_count_, "frame was", "frames were") +
                    " left out, of kinds such as function traces and D-Bus messages.");
  }

  Status AddFileChunk(const Frame& frame) {
    std::string_view rest = frame.body;
    const auto chunk = Take<layout::FileChunk>(rest);
    const std::string path(chunk ? TextOf(chunk->path) : "");
    const bool is_packed = path == std::string(kSymbolsFile) + ".gz";
    if (!chunk || (path != kSymbolsFile && path != kExtrasFile && !is_packed)) {
      survey_.files.push_back(frame);
      return {};
    }
    unfinished_[path] += rest.substr(0, chunk->bytes);
    if ((chunk->flags & 1U) == 0) return {};
    std::string file = std::move(unfinished_.extract(path).mapped());
    if (path == kExtrasFile) {
      ++extras_count_;
      if (file.size() > INT32_MAX || !survey_.extras.emplace().ParseFromString(file))
        survey_.extras.reset();
      return {};
    }
    Status unpacked = is_packed ? unpacker_.Inflate(std::exchange(file, {}), file) : Status();
    if (absl::IsResourceExhausted(unpacked)) return unpacked;
    if (!unpacked.ok() || !names_.AddSymbols(std::move(file)))
      builder_.Warn("The capture's symbols are damaged, so names are missing.");
    return {};
  }

  Unpacker& unpacker_;
  ImportNames& names_;
  CaptureBuilder& builder_;
  Survey survey_;
  std::map<std::string, std::string> unfinished_;
  std::vector<std::string_view> warnings_;
  int64_t sample_count_ = 0;
  uint64_t allocation_count_ = 0;
  uint64_t unread_count_ = 0;
  uint64_t export_count_ = 0;
  uint64_t extras_count_ = 0;
};

}  // namespace

Result<Survey> SurveyOf(std::string_view frames, Unpacker& unpacker, ImportNames& names,
                        CaptureBuilder& builder) {
  return Surveyor(unpacker, names, builder).Read(frames);
}

}  // namespace dowse::formats::sysprof
