// What the sections of a text report have in common.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/answer.h"
#include "cli/render/reports.h"

namespace dowse::cli {

using Rows = std::vector<std::vector<std::string>>;

struct Page {
  // See LayOut for `alignment`. A table without rows is left out.
  void AddTable(const std::string& title, const Rows& rows, std::string_view alignment);

  const ReportLayout& layout;
  const Terminal& terminal;
  std::string text;
};

std::string Amount(double value, analysis::Metric metric);
std::string ErrorBar(const analysis::Figure& figure, analysis::Metric metric);
std::string FileAndLine(const analysis::Place& place);

// "Marks", or "Marks (10 of 25)".
const char* TitleOf(analysis::Metric metric);
std::string TitleFor(std::string_view title, size_t shown, size_t all);

void AddFunctions(Page& page, const capture::Model& model, const analysis::Measurement& measurement,
                  const analysis::Sites& sites, bool with_callers);
void AddEventSummary(Page& page, const analysis::Scope& scope);
void AddEventList(Page& page, const analysis::Scope& scope);

}  // namespace dowse::cli
