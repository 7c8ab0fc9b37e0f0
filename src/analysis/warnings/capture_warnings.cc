#include "analysis/warnings/capture_warnings.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using capture::Model;
using Kind = Warning::Kind;

}  // namespace

void WarnOfFile(const Model& model, std::vector<Warning>& warnings) {
  // An import says for itself what was wrong with its source.
  if (model.integrity != capture::Integrity::kComplete &&
      (model.start.import().warnings().empty() ||
       model.integrity == capture::Integrity::kDamaged)) {
    const char* cause = model.integrity == capture::Integrity::kDamaged
                            ? "the file is damaged from there on"
                            : "it is still being written, or was cut off";
    warnings.push_back(
        {Kind::kFigures, fmt::format("The capture is incomplete: it ends at {}; {}. Blocks that "
                                     "show as live may have been freed later.",
                                     FormatDuration(model.duration_ns), cause)});
  }
  if (!model.end.guardrail().empty())
    warnings.push_back({Kind::kFigures, fmt::format("A guardrail ended the recording: {}.",
                                                    model.end.guardrail())});
  if (!model.start.gap_cause().empty()) {
    warnings.push_back(
        {Kind::kFigures,
         fmt::format("There is a gap of {} before this part: {}. Blocks from then count as live, "
                     "but all else from that time is in no file.",
                     FormatDuration(model.start.gap_ns()), model.start.gap_cause())});
  }
  if (model.start.earlier_parts() != 0) {
    warnings.push_back({Kind::kDetail, fmt::format("This is part {} of a longer recording. Its "
                                                   "live bytes include those from earlier parts.",
                                                   uint64_t{model.start.earlier_parts()} + 1)});
  }
  if (model.end.refused_processes() != 0) {
    warnings.push_back(
        {Kind::kFigures,
         fmt::format("{} refused: past the limit on processes, run by another user, or with "
                     "another version's agent.",
                     Counted(model.end.refused_processes(), "process was", "processes were"))});
  }
}

void WarnOfSysprof(const proto::End& end, std::vector<Warning>& warnings) {
  const auto warn = [&](uint64_t count, const char* one, const char* many, const char* rest) {
    if (count != 0) warnings.push_back({Kind::kFigures, Counted(count, one, many) + rest});
  };
  warn(end.broken_rings(), "Sysprof ring was", "Sysprof rings were",
       " corrupt, and later events there are lost. A child that writes after a fork can cause "
       "this.");
  warn(end.filled_rings(), "Sysprof ring", "Sysprof rings",
       " filled up, so events may be lost. Use a larger --buffer.");
  warn(end.stray_frames(), "Sysprof frame was", "Sysprof frames were",
       " left out, for being malformed or from a process that is not recorded.");
  if (end.unweighed_samples() != 0)
    warnings.push_back({Kind::kDetail,
                        "Sysprof's samples have no period, so each counts as 1 ms. Trust their "
                        "shares, not their times."});
}

void WarnOfImport(const proto::Import& import, std::vector<Warning>& warnings) {
  const auto add = [&](Kind kind, const std::string& text) {
    if (std::ranges::find(warnings, text, &Warning::text) == warnings.end())
      warnings.push_back({kind, text});
  };
  for (const std::string& text : import.warnings()) add(Kind::kFigures, text);
  for (const std::string& text : import.notes()) add(Kind::kDetail, text);
}

}  // namespace dowse::analysis
