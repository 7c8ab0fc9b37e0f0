// A profile, as one screen of text. json.h has the other form.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/profile/profile.h"
#include "analysis/summaries/breakdown.h"
#include "analysis/summaries/call_tree.h"
#include "cli/render/terminal.h"

namespace dowse::cli {

struct ReportLayout {
  std::string file;
  std::string selection;  // As options, for the next step.
  analysis::Grouping grouping = analysis::Grouping::kSite;
  size_t rows = 10;
  bool has_histograms = false;
  bool lists_events = false;
  bool is_brief = false;  // For the summary after a recording.
  std::optional<analysis::Direction> tree;
  double least_share = 0;  // Of a branch of that tree.
};

template <typename Row>
std::span<const Row> First(const std::vector<Row>& rows, size_t limit) {
  return std::span(rows).first(std::min(rows.size(), limit));
}

inline size_t RowsFor(std::optional<size_t> top, bool is_json) {
  const size_t rows = top.value_or(is_json ? 0 : ReportLayout().rows);
  return rows != 0 ? rows : SIZE_MAX;
}

std::string TextReport(const analysis::Profile& profile, const ReportLayout& layout,
                       const Terminal& terminal);

}  // namespace dowse::cli
