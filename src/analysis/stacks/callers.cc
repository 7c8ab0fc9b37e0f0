#include "analysis/stacks/callers.h"

#include <algorithm>
#include <map>
#include <string>

namespace dowse::analysis {

std::optional<Caller> CallerTally::Heaviest(const capture::Model& model, const Sites& sites) {
  const auto weight_of = &std::pair<double, capture::StackId>::first;
  if (parts_.empty() || !sites.ViaOf(std::ranges::max(parts_, {}, weight_of).second))
    return std::nullopt;
  std::ranges::stable_sort(parts_, std::greater(), weight_of);
  std::map<std::pair<std::string, std::string>, Caller> callers;
  std::map<size_t, Caller*> by_call;
  double whole = 0;
  for (const auto& [weight, stack] : parts_) {
    whole += weight;
    const std::optional<Call> via = sites.ViaOf(stack);
    if (!via) continue;
    Caller*& caller = by_call[IndexOfCall(model, *via)];
    if (caller == nullptr) {
      const Place place = PlaceOf(model, *via);
      caller = &callers.try_emplace({place.function, place.file}, Caller{place, 0}).first->second;
    }
    caller->share += weight;
  }
  const auto share_of = [](const auto& entry) { return entry.second.share; };
  Caller heaviest = std::ranges::max_element(callers, {}, share_of)->second;
  heaviest.share /= whole;
  return heaviest;
}

}  // namespace dowse::analysis
