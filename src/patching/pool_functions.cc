#include "patching/pool_functions.h"

#include <algorithm>

#include "base/text.h"
#include "patching/inlining.h"
#include "symbols/demangle.h"

namespace dowse::patching {
namespace {

// Several files may each have a copy of a static function.
std::vector<Symbol> SymbolsNamed(const Module& module, const std::string& name) {
  // Demangling is slow, and the last part of a name is still there when it is mangled.
  const std::string_view word = std::string_view(name).substr(name.find_last_of(':') + 1);
  const bool is_spelled = !word.starts_with("operator") && !word.ends_with('>');
  const std::string_view hint = is_spelled ? word : "";
  std::vector<Symbol> found;
  for (const Symbol& symbol : module.symbols()) {
    const bool is_mangled = symbol.name.starts_with("_Z") || symbol.name.starts_with("_R");
    if (symbol.name == name ||
        (is_mangled && symbol.name.find(hint) != std::string_view::npos &&
         symbol.name.find('.') == std::string_view::npos && symbols::Demangle(symbol.name) == name))
      found.push_back(symbol);
  }
  return found;
}

std::optional<uint64_t> FindBypass(Module& module, const Entries& entries) {
  std::set<std::string_view> names;
  for (const auto& [address, entry] : entries) names.insert(entry.name);
  const auto is_inside = [&](uint64_t function) {
    const std::string_view name = module.SymbolAt(function);
    return entries.contains(function) || names.contains(name.substr(0, name.find('.')));
  };
  const auto caller = FindOutsideCaller(module, ClonesOf(module, names), is_inside);
  return caller ? caller : FindInlinedCopy(module, AddressesOf(entries), is_inside);
}

}  // namespace

std::optional<Plan> PlanPool(Module& module, const Pool& pool, const Functions& taken) {
  Plan plan = Plan::For(module, pool.name, wire::PatchPurpose::kPool);
  Entries entries;
  std::string problem;
  for (const Pool::Function& function : pool.functions) {
    const std::string name = Shortened(Printable(function.name), 60);
    const std::vector<Symbol> symbols = SymbolsNamed(module, function.name);
    if (symbols.empty())
      problem = fmt::format(
          "there is no function {} beside the others. {}", name,
          module.is_stripped() ? AdviceForStripped(module) : "It may have been inlined everywhere");
    for (const Symbol& symbol : symbols) {
      if (symbol.name != symbols[0].name)
        problem = fmt::format("{} is overloaded. Name one by its symbol, such as {}", name,
                              Shortened(Printable(symbol.name), 100));
      entries.try_emplace(symbol.address, Entry{symbol.name, function.entry});
    }
  }
  if (entries.empty()) return std::nullopt;
  if (problem.empty()) plan.AddSites(module, entries);
  for (const wire::PatchSite& site : plan.sites) {
    if (taken.contains(site.address))
      problem = "one of its functions is recorded as another heap's already";
  }
  if (const auto outsider = plan.sites.empty() ? std::nullopt : FindBypass(module, entries))
    problem = fmt::format(
        "one of its functions was inlined into {}. Name that too, or mark them noinline and "
        "rebuild",
        Describe(module, *outsider));
  if (!problem.empty()) plan.Refuse(problem);
  return plan;
}

}  // namespace dowse::patching
