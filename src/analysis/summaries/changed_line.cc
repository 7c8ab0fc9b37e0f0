#include "analysis/summaries/changed_line.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tuple>

namespace dowse::analysis {
namespace {

// Keeps the heaviest, in the order of the source.
void PutInOrder(std::vector<SiteRow>& rows) {
  constexpr size_t kMostLines = 256;
  std::ranges::stable_sort(rows, std::greater(),
                           [](const SiteRow& row) { return row.figure.value(); });
  rows.resize(std::min(rows.size(), kMostLines));
  std::ranges::stable_sort(rows, {}, [](const SiteRow& row) { return row.place.line; });
}

}  // namespace

SiteRow MostChangedLine(std::vector<SiteRow> before, std::vector<SiteRow> after, double change,
                        bool may_have_moved) {
  PutInOrder(before);
  PutInOrder(after);
  // The pairing that leaves least unexplained, as in an edit distance. Equal lines win a tie.
  const auto cost_of_pair = [&](const SiteRow& old, const SiteRow& now) {
    const double difference = std::abs(now.figure.value() - old.figure.value());
    if (old.place.line == now.place.line) return difference;
    return may_have_moved ? difference + 0.25 : std::numeric_limits<double>::infinity();
  };
  std::vector costs(before.size() + 1, std::vector<double>(after.size() + 1));
  const auto choices = [&](size_t i, size_t j) {
    constexpr double kNever = std::numeric_limits<double>::infinity();
    return std::array{
        i != 0 && j != 0 ? costs[i - 1][j - 1] + cost_of_pair(before[i - 1], after[j - 1]) : kNever,
        j != 0 ? costs[i][j - 1] + after[j - 1].figure.value() : kNever,
        i != 0 ? costs[i - 1][j] + before[i - 1].figure.value() : kNever};
  };
  for (size_t i = 0; i <= before.size(); ++i) {
    for (size_t j = i == 0 ? 1 : 0; j <= after.size(); ++j)
      costs[i][j] = std::ranges::min(choices(i, j));
  }
  const SiteRow* most = nullptr;
  double largest = 0;
  for (size_t i = before.size(), j = after.size(); i + j != 0;) {
    const auto options = choices(i, j);
    const auto choice = std::ranges::min_element(options) - options.begin();
    const SiteRow* old = choice != 1 ? &before[--i] : nullptr;
    const SiteRow* now = choice != 2 ? &after[--j] : nullptr;
    const double rise =
        (now != nullptr ? now->figure.value() : 0) - (old != nullptr ? old->figure.value() : 0);
    if (const double size = change < 0 ? -rise : rise; most == nullptr || size > largest)
      std::tie(most, largest) = std::tuple(now != nullptr ? now : old, size);
  }
  return most != nullptr ? *most : SiteRow{};
}

}  // namespace dowse::analysis
