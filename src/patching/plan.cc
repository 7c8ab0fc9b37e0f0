#include "patching/plan.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "patching/sites.h"
#include "symbols/demangle.h"

namespace dowse::patching {
namespace {

template <size_t Size>
void SetText(std::array<char, Size>& field, std::string_view text) {
  field = {};
  text.copy(field.data(), Size - 1);
}

}  // namespace

Functions AddressesOf(const Entries& entries) {
  Functions addresses;
  for (const auto& [address, entry] : entries) addresses.insert(address);
  return addresses;
}

Plan Plan::For(const Module& module, std::string_view name, wire::PatchPurpose purpose) {
  Plan plan;
  plan.head.facts.purpose = purpose;
  plan.head.facts.is_in_executable = module.is_executable();
  SetText(plan.head.facts.name, name);
  SetText(plan.head.facts.module, BaseName(module.file().path()));
  return plan;
}

void Plan::SetProblem(const std::string& problem) { SetText(head.facts.problem, problem); }

void Plan::Refuse(const std::string& problem) {
  sites.clear();
  SetProblem(problem);
}

void Plan::AddSites(Module& module, const Entries& entries) {
  if (entries.size() > wire::kMaxPatchSites) return Refuse("it has too many entry points");
  for (const auto& [address, entry] : entries) {
    if (entries.contains(OnlyJumpOf(module, address).value_or(0))) continue;
    const auto site = SiteAt(module, address, entry.point);
    if (!site.ok())
      return Refuse(fmt::format("{} {}", Describe(module, address), MessageOf(site.status())));
    sites.push_back(*site);
  }
  // No block may be recorded before its free can be.
  std::ranges::stable_sort(sites, std::greater(),
                           [](const auto& site) { return site.entry.shape; });
}

void Plan::SetCode(Module& module, const Functions& functions) {
  std::vector<Range> ranges;
  for (const uint64_t function : functions) {
    if (const auto code = module.FunctionAt(function)) ranges.push_back(*code);
  }
  // Its own unused functions lie between the others.
  for (uint64_t gap = 0; gap == 0 || ranges.size() > head.ranges.size(); gap = 2 * gap + 64) {
    std::vector<Range> joined;
    for (const Range& range : ranges) {
      if (joined.empty() || range.start > joined.back().end + gap) joined.push_back(range);
      joined.back().end = range.end;
    }
    ranges = std::move(joined);
  }
  std::ranges::copy(ranges, head.ranges.begin());
  head.range_count = ranges.size();
}

bool Plan::AppendTo(wire::PatchPlans& plans, uint64_t bias) const {
  wire::PatchPlan placed = head;
  placed.bias = bias;
  placed.site_count = sites.size();
  if (placed.bytes() > plans.plans.size() - plans.used_bytes) return false;
  std::byte* place = &plans.plans[plans.used_bytes];
  std::memcpy(place, &placed, sizeof placed);
  std::ranges::copy(std::as_bytes(std::span(sites)), place + sizeof placed);
  plans.used_bytes += placed.bytes();
  return true;
}

std::string Describe(const Module& module, uint64_t function) {
  const std::string_view symbol = module.SymbolAt(function);
  return symbol.empty() ? fmt::format("the function at {:#x}", function)
                        : Shortened(Printable(symbols::Demangle(symbol)), 60);
}

std::string AdviceForStripped(const Module& module) {
  const std::string id = absl::BytesToHexString(module.file().build_id());
  return id.empty() ? "Use a build that has symbols"
                    : fmt::format(
                          "Install its debug file as /usr/lib/debug/.build-id/{}/{}.debug, or use "
                          "a build that has symbols",
                          id.substr(0, 2), id.substr(2));
}

}  // namespace dowse::patching
