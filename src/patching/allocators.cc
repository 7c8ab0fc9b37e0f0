#include "patching/allocators.h"

#include <algorithm>
#include <array>

#include "elf/runtime.h"
#include "patching/inlining.h"

namespace dowse::patching {
namespace {

using wire::EntryPoint;
using wire::PatchPurpose;
using wire::Shape;

// One copy of an allocator.
struct Family {
  std::string name;
  std::string prefix;  // Of its entry points. Without one, they have the standard names.
  bool is_known = true;
};

// By a part of their names. A fast path that was inlined still calls one of these.
constexpr auto kSlowPaths = std::to_array<std::string_view>(
    {"je_malloc_default", "je_free_default", "je_sdallocx_default", "_mi_malloc_generic",
     "_mi_free_generic", "mi_free_generic_", "slow_alloc_"});

// These hold the allocator's locks too, and no entry point leads to them.
constexpr auto kOtherRoots = std::to_array<std::string_view>(
    {"mallctl", "mallctlbymib", "mallctlnametomib", "malloc_stats_print", "malloc_stats",
     "malloc_trim", "mallinfo", "mallinfo2"});
constexpr auto kRootPrefixes = std::to_array<std::string_view>(
    {"_ZN8tcmalloc", "_ZN22TCMallocImplementation", "MallocExtension_Internal", "mi_collect",
     "mi_heap_collect", "mi_heap_delete"});

bool HasOwnPrefix(std::string_view name) {
  return name.starts_with("tc_") || name.starts_with("mi_");
}

// What a function does by its name, if that has no allocator's prefix.
std::optional<EntryPoint> CommonEntryNamed(std::string_view name) {
  if (name.starts_with("_Znwm") || name.starts_with("_Znam")) {
    // A placement form takes no memory.
    if (name.size() == 5 || name[5] == 'S' || name[5] == 'R' || name.ends_with("hot_cold_t") ||
        name.ends_with("hot_cold_tE"))
      return EntryPoint{nullptr, Shape::kAllocate, 0};
  }
  if ((name.starts_with("_ZdlPv") || name.starts_with("_ZdaPv")) &&
      (name.size() == 6 || name[6] == 'm' || name[6] == 'R' || name.substr(6, 2) == "St"))
    return EntryPoint{nullptr, Shape::kRelease};
  if (name.starts_with("tcmalloc_size_returning_operator_new") ||
      name.starts_with("__size_returning_new"))
    return EntryPoint{nullptr, Shape::kAllocatePair, 0};
  return std::nullopt;
}

// Those of the tables' names that the module has, with this prefix in front.
Entries EntriesWith(const Module& module, const std::string& prefix, bool wants_extended) {
  Entries entries;
  const auto add = [&](const EntryPoint& point, const std::string& name) {
    if (const Symbol* symbol = module.Find(name))
      entries.try_emplace(symbol->address, Entry{symbol->name, point});
  };
  for (const EntryPoint& point : wire::kStandardEntryPoints) add(point, prefix + point.name);
  for (const EntryPoint& point : wire::kExtendedEntryPoints) {
    const std::string_view name = point.name;
    if (HasOwnPrefix(name) ? !prefix.empty() && name.starts_with(prefix)
                           : wants_extended || name.ends_with("allocx"))
      add(point, HasOwnPrefix(name) ? point.name : prefix + point.name);
  }
  return entries;
}

Entries CommonEntries(const Module& module) {
  Entries entries = EntriesWith(module, "", /*wants_extended=*/true);
  for (const Symbol& symbol : module.symbols()) {
    const bool is_clone = symbol.name.find('.') != std::string_view::npos;
    if (const auto point = is_clone ? std::nullopt : CommonEntryNamed(symbol.name))
      entries.try_emplace(symbol.address, Entry{symbol.name, *point});
  }
  return entries;
}

std::vector<Family> FamiliesIn(const Module& module) {
  const auto has = [&](const std::string& name) { return module.Find(name) != nullptr; };
  std::set<std::string> jemallocs;
  for (const std::string prefix : {"je_", "_rjem_", "duckdb_je_"}) {
    if (has(prefix + "malloc") || has(prefix + "mallocx")) jemallocs.insert(prefix);
  }
  bool has_tcmalloc = false;
  for (const Symbol& symbol : module.symbols()) {
    has_tcmalloc |= symbol.name.starts_with("TCMallocInternal");
    if (!symbol.name.ends_with("mallocx")) continue;
    const std::string prefix(symbol.name.substr(0, symbol.name.size() - 7));
    if (has(prefix + "sdallocx") && has(prefix + "rallocx")) jemallocs.insert(prefix);
  }
  if (jemallocs.empty() && has("je_malloc_default")) jemallocs.insert("");

  std::vector<Family> families;
  families.reserve(jemallocs.size());
  for (const std::string& prefix : jemallocs) families.push_back({"jemalloc", prefix});
  if (has("tc_malloc") && has("tc_free")) families.push_back({"gperftools", "tc_"});
  if (has_tcmalloc) families.push_back({"TCMalloc", ""});
  // CPython's copy serves its objects, which are hooked above it.
  if ((has("mi_malloc") || has("mi_malloc_aligned")) && !has("PyObject_Malloc"))
    families.push_back({"mimalloc", "mi_"});
  return families;
}

bool Meet(const Functions& some, const Functions& others) {
  return std::ranges::any_of(some, [&](uint64_t function) { return others.contains(function); });
}

class AllocatorPlanner {
 public:
  AllocatorPlanner(Module& module, CallGraph& graph, Family family)
      : module_(module),
        graph_(graph),
        family_(std::move(family)),
        entries_(EntriesWith(module, family_.prefix, !family_.prefix.empty())) {}

  // `common` loses the entries that turn out to be this allocator's.
  Plan Make(Entries& common) {
    Plan plan = Plan::For(module_, family_.name, PatchPurpose::kBuiltIn);
    plan.head.follows_abi = family_.is_known;
    plan.head.facts.owns_malloc = TakeCommon(common) && module_.Exports("malloc");
    code_ = graph_.ReachedFrom(Roots());
    plan.SetCode(module_, code_);
    FindHelpers(plan.head);
    if (const std::string gap = FindGap(); !gap.empty()) {
      plan.Refuse(gap);
    } else {
      plan.AddSites(module_, entries_);
    }
    for (wire::PatchSite& site : plan.sites) site.is_alone = IsAlone(site.function);
    return plan;
  }

 private:
  // One that only wraps the entry points needs no patch. Returns whether malloc is among them.
  bool TakeCommon(Entries& common) {
    const Functions own = AddressesOf(entries_);
    const Functions inside = graph_.CalledFrom(own, {});
    const Symbol* malloc = module_.Find("malloc");
    bool has_malloc = false;
    for (const auto& [address, entry] : Entries(common)) {
      Functions reached = graph_.CalledFrom({address}, own);
      const bool is_wrapper =
          std::erase_if(reached, [&](auto at) { return own.contains(at); }) != 0;
      const bool is_operator = entry.name.starts_with("_Z");
      const bool bypasses =
          Meet(reached, inside) || (family_.prefix.empty() && is_operator && !is_wrapper);
      if (!bypasses && !is_wrapper) continue;
      if (bypasses) entries_.try_emplace(address, entry);
      has_malloc |= malloc != nullptr && malloc->address == address;
      common.erase(address);
    }
    return has_malloc;
  }

  // A library may call its own functions through stubs, which the graph does not follow.
  bool IsAlone(uint64_t entry) {
    return module_.is_executable() &&
           !Meet(graph_.CalledFrom(graph_.CalleesOf(entry), {}), AddressesOf(entries_));
  }

  Functions Roots() const {
    Functions roots = AddressesOf(entries_);
    for (const std::string_view name : kOtherRoots) {
      if (const Symbol* symbol = module_.Find(family_.prefix + std::string(name)))
        roots.insert(symbol->address);
    }
    for (const Symbol& symbol : module_.symbols()) {
      const auto begins_it = [&](std::string_view prefix) {
        return symbol.name.starts_with(prefix);
      };
      if (std::ranges::any_of(kRootPrefixes, begins_it)) roots.insert(symbol.address);
    }
    return roots;
  }

  void FindHelpers(wire::PatchPlan& plan) const {
    const auto address_of = [this](std::string_view name) {
      const Symbol* symbol = module_.Find(name);
      return symbol != nullptr ? symbol->address : 0;
    };
    std::ranges::transform(wire::kHelperNames, plan.helpers.begin(), address_of);
    const std::string& prefix = family_.prefix;
    plan.helpers[0] = address_of(prefix == "tc_"   ? "tc_malloc_size"
                                 : prefix == "mi_" ? "mi_usable_size"
                                                   : prefix + "malloc_usable_size");
  }

  bool HasItsPrefix(std::string_view name) const {
    const std::string prefix = family_.name == "jemalloc" ? "je_" : family_.prefix;
    return name.find("tcmalloc") != std::string_view::npos ||
           (!family_.prefix.empty() && name.starts_with(family_.prefix)) ||
           (!prefix.empty() && (name.starts_with(prefix) || name.starts_with("_" + prefix)));
  }

  // Those that hand out or take back blocks, and are no entry points.
  Functions Internals() {
    std::set<std::string_view> names;
    for (const auto& [address, entry] : entries_) names.insert(entry.name);
    Functions slow_paths = ClonesOf(module_, names);
    for (const Symbol& symbol : module_.symbols()) {
      const auto is_in_it = [&](std::string_view part) {
        return symbol.name.find(part) != std::string_view::npos;
      };
      if (code_.contains(symbol.address) && std::ranges::any_of(kSlowPaths, is_in_it))
        slow_paths.insert(symbol.address);
    }
    Functions internals = slow_paths;
    for (const Symbol& symbol : module_.symbols()) {
      if (HasItsPrefix(symbol.name) && !code_.contains(symbol.address) &&
          Meet(graph_.CalleesOf(symbol.address), slow_paths))
        internals.insert(symbol.address);
    }
    return internals;
  }

  // Why patching the entries would not see all calls. Empty if it would.
  std::string FindGap() {
    for (const bool frees : {false, true}) {
      if (std::ranges::none_of(entries_, [frees](const auto& entry) {
            return (entry.second.point.shape == Shape::kRelease) == frees;
          }))
        return fmt::format("it has no symbol for a function that {}. {}",
                           frees ? "frees" : "allocates",
                           module_.is_stripped() ? AdviceForStripped(module_)
                                                 : "Name its functions with --allocator");
    }
    const Functions internals = Internals();
    const auto is_inside = [&](uint64_t function) {
      return code_.contains(function) || internals.contains(function) ||
             HasItsPrefix(module_.SymbolAt(function));
    };
    std::optional<uint64_t> outsider = FindOutsideCaller(module_, internals, is_inside);
    if (!outsider && !family_.is_known)
      outsider = FindInlinedCopy(module_, AddressesOf(entries_), is_inside);
    if (!outsider) return "";
    return fmt::format(
        "{} goes round its entry points, which were probably inlined. Compile the allocator on its "
        "own, without link-time optimization",
        Describe(module_, *outsider));
  }

  Module& module_;
  CallGraph& graph_;
  const Family family_;
  Entries entries_;
  Functions code_;
};

}  // namespace

std::vector<Plan> PlanBuiltInAllocators(Module& module) {
  std::vector<Family> families = FamiliesIn(module);
  const bool defines_malloc = module.is_executable() && module.Exports("malloc");
  const bool is_nameless_jemalloc =
      families.empty() && module.is_stripped() && module.MayHoldAllocator() &&
      elf::DetectRuntime(module.file()) == elf::Runtime::kBuiltInAllocator;
  if (families.empty() && !defines_malloc && !is_nameless_jemalloc) return {};

  CallGraph graph(module);
  Entries common = CommonEntries(module);
  std::vector<Plan> plans;
  plans.reserve(families.size() + 1);
  for (const Family& family : families)
    plans.push_back(AllocatorPlanner(module, graph, family).Make(common));
  if (defines_malloc && common.contains(module.Find("malloc")->address)) {
    const Family family{is_nameless_jemalloc ? "jemalloc" : "malloc", "", is_nameless_jemalloc};
    Plan& plan = plans.emplace_back(AllocatorPlanner(module, graph, family).Make(common));
    if (module.is_stripped() && !plan.sites.empty())
      plan.SetProblem(
          fmt::format("its file is stripped, so calls under other names than the standard ones, "
                      "such as sdallocx, are not seen. {}",
                      AdviceForStripped(module)));
  } else if (is_nameless_jemalloc && !module.Exports("malloc")) {
    plans.push_back(Plan::For(module, "jemalloc", PatchPurpose::kBuiltIn));
    plans.back().Refuse("its file is stripped. " + AdviceForStripped(module));
  }
  return plans;
}

Plan PlanForEscapes(Module& module) {
  Plan plan = Plan::For(module, "malloc", PatchPurpose::kEscapes);
  plan.head.follows_abi = plan.head.is_only_if_needed = true;
  Entries entries = EntriesWith(module, "", /*wants_extended=*/false);
  if (wire::IsAllocatorLibrary(module.library_name())) {
    entries.merge(CommonEntries(module));
    for (const char* prefix : {"tc_", "mi_"}) entries.merge(EntriesWith(module, prefix, false));
  }
  std::ranges::transform(wire::kHelperNames, plan.head.helpers.begin(), [&](std::string_view name) {
    return module.Exports(name) ? module.Find(name)->address : 0;
  });
  plan.AddSites(module, entries);
  return plan;
}

}  // namespace dowse::patching
