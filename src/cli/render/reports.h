// An answer, as one screen of text or as JSON.
#pragma once

#include <cstddef>
#include <string>

#include "analysis/answer.h"
#include "analysis/breakdown.h"
#include "cli/render/terminal.h"

namespace dowse::cli {

struct ReportLayout {
  std::string file;
  analysis::Grouping grouping = analysis::Grouping::kSite;
  size_t rows = 10;
  bool has_histograms = false;
  bool lists_events = false;
};

std::string TextReport(const analysis::Answer& answer, const ReportLayout& layout,
                       const Terminal& terminal);
std::string JsonReport(const analysis::Answer& answer, const ReportLayout& layout);

}  // namespace dowse::cli
