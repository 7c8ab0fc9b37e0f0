// What the sections of a text report have in common.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/profile/profile.h"
#include "analysis/summaries/rss_split.h"
#include "analysis/verdicts/verdicts.h"
#include "base/text.h"
#include "cli/render/reports.h"

namespace dowse::cli {

using Rows = std::vector<std::vector<std::string>>;

struct Page {
  // See LayOut for `alignment`. A table without rows is left out.
  void AddTable(const std::string& title, const Rows& rows, std::string_view alignment);

  // Moves those that say what was not seen out of `warnings`. They come before any figure.
  void AddGaps(std::vector<analysis::Warning>& warnings);
  void AddWarnings(const std::vector<analysis::Warning>& warnings);
  void AddNextStep(std::string_view command, std::string_view options);

  const ReportLayout& layout;
  const Terminal& terminal;
  std::string text;
};

std::string Amount(double value, analysis::Metric metric);
std::string ErrorBar(const analysis::ValueWithError& figure, analysis::Metric metric);
std::string FunctionOf(const analysis::Place& place);
std::string FileAndLine(const analysis::Place& place);

std::string SignedAmount(double value, analysis::Metric metric);

// "31% via main".
std::string Via(const analysis::Caller& caller);

// Ends the last row with the site, and adds another for its caller.
template <typename Row>
void DescribeSite(const Row& site, Rows& rows) {
  std::vector<std::string> blanks(rows.back().size());
  rows.back().insert(rows.back().end(), {FunctionOf(site.place), FileAndLine(site.place)});
  if (!site.caller) return;
  blanks.insert(blanks.end(), {"  " + Via(*site.caller), FileAndLine(*site.caller)});
  rows.push_back(std::move(blanks));
}

const char* TitleOf(analysis::Metric metric);

// "Marks", or "Marks (10 of 25)".
std::string TitleFor(std::string_view title, size_t shown, size_t all);

// The highest figures are of all the selected time, even where a report is of one moment.
struct Peaks {
  const analysis::Scope& scope;
  const std::optional<analysis::Measurement>& mapped;  // Only if that is the metric.
};

// A row that is too small to tell from nothing, and not worth a line.
bool IsNoise(const analysis::ValueWithError& figure, double whole, const ReportLayout& layout);

// `ranked` has the selected processes, and is not empty.
void AddHeading(Page& page, const analysis::Profile& profile,
                std::span<const capture::ProcessId> ranked);
std::string EndingInWords(const capture::proto::Process& facts);

// `processes` has those that are worth listing.
void AddNextStepFor(Page& page, const analysis::Profile& profile,
                    std::span<const capture::ProcessId> processes);
void AddTotals(Page& page, const analysis::Profile& profile, const Peaks& peaks,
               std::span<const capture::ProcessId> ranked);
void AddFunctions(Page& page, const capture::Model& model, const analysis::Measurement& measurement,
                  const analysis::Sites& sites);
void AddCallers(Page& page, const capture::Model& model, const analysis::Measurement& measurement,
                const analysis::Sites& sites);
void AddWallSites(Page& page, const capture::Model& model, const analysis::Measurement& wall,
                  const analysis::Sites& sites, bool with_callers);
void AddWallThreads(Page& page, const capture::Model& model, const analysis::Measurement& wall);
void AddLocks(Page& page, const analysis::Profile& profile, const analysis::Measurement& measured,
              size_t most);
void AddHangs(Page& page, const analysis::Profile& profile);
void AddTree(Page& page, const analysis::Profile& profile);
void AddSnapshotHeading(Page& page, const analysis::Profile& profile);
void AddHolders(Page& page, const analysis::Profile& profile);
void AddKills(Page& page, const analysis::Scope& scope);
void AddResident(Page& page, const capture::Model& model, const analysis::ResidentSummary& summary,
                 bool names_process);
void AddVerdicts(Page& page, const analysis::Verdicts& verdicts);

// Empty unless the heap explains less than half of a notable RSS, at its peak or for long after.
std::string RemarkOn(const analysis::ResidentSummary& summary);
std::string TitleFor(const analysis::Verdicts& verdicts);
std::string EvidenceFor(const analysis::Finding& finding);
std::string CauseOfKill(const capture::proto::Process& facts);

void AddEventSummary(Page& page, const analysis::Scope& scope);
void AddEventList(Page& page, const analysis::Scope& scope);

}  // namespace dowse::cli
