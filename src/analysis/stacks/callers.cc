#include "analysis/stacks/callers.h"

#include <algorithm>
#include <map>
#include <span>
#include <string>

namespace dowse::analysis {

std::optional<Caller> CallerTally::Heaviest(const Sites& sites) {
  constexpr size_t kMostParts = 4096;
  const auto weight_of = &std::pair<double, capture::StackId>::first;
  if (parts_.empty() || !sites.ViaOf(std::ranges::max(parts_, {}, weight_of).second))
    return std::nullopt;
  std::ranges::stable_sort(parts_, std::greater(), weight_of);
  std::map<std::pair<std::string, std::string>, Caller> callers;
  double whole = 0;
  for (const auto& [weight, stack] : std::span(parts_).first(std::min(parts_.size(), kMostParts))) {
    whole += weight;
    if (const std::optional<Place> place = sites.ViaOf(stack))
      callers.try_emplace({place->function, place->file}, Caller{*place, 0}).first->second.share +=
          weight;
  }
  const auto share_of = [](const auto& entry) { return entry.second.share; };
  Caller heaviest = std::ranges::max_element(callers, {}, share_of)->second;
  heaviest.share /= whole;
  return heaviest;
}

}  // namespace dowse::analysis
