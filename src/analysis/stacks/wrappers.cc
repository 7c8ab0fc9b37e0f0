#include "analysis/stacks/wrappers.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <deque>

#include "analysis/stacks/sites.h"

namespace dowse::analysis {
namespace {

// A short or sampled recording may show only one caller of these.
constexpr const char* kKnownWrappers =
    R"((re)?palloc\w*|pn?strdup|MemoryContext(Alloc\w*|Strdup)|)"
    R"((AllocSet|Generation|Slab|Bump)(Alloc|Realloc|ContextCreate)\w*|)"
    R"(_?sds(try)?(new\w*|dup|empty|fromlonglong|MakeRoomFor\w*|cat\w*|cpy\w*|Resize|growzero)|)"
    R"((try)?[cC]reate(Raw|Embedded)?StringObject|)"
    R"(ggc_\w*(re)?alloc\w*|_obstack_(newchunk|begin\w*)|ngx_p[cn]?alloc\w*|apr_pc?alloc|)"
    R"(\w+_(m|c|re)alloc|_e(m|c|re)alloc\w*|luaM_\w+|_?talloc\w*)";

struct Amounts {
  double blocks = 0;
  std::array<double, 3> bytes{};  // Allocated, live, and at the peak.

  void Add(const Amounts& other) {
    blocks += other.blocks;
    std::ranges::transform(bytes, other.bytes, bytes.begin(), std::plus());
  }
};

struct Candidate {
  Place place;
  Amounts amounts;
  absl::flat_hash_map<const Candidate*, Amounts> callers;
  absl::flat_hash_set<size_t> own_calls;

  bool SizeDependsOnCaller() const {
    double least = 1e300;
    double most = 0;
    for (const auto& [caller, its] : callers) {
      if (its.blocks <= 0) continue;
      least = std::min(least, its.bytes[0] / its.blocks);
      most = std::max(most, its.bytes[0] / its.blocks);
    }
    return most >= 2 * least;
  }

  bool IsWrapper(const Amounts& whole) const {
    static const RE2 kKnown(kKnownWrappers);
    constexpr size_t kMostOwnCalls = 4;
    if (callers.empty() || place.library == capture::kPythonCode) return false;
    if (RE2::FullMatch(place.function, kKnown)) return true;
    double share = 0;
    for (size_t i = 0; i < whole.bytes.size(); ++i)
      share = std::max(share, amounts.bytes[i] / std::max(whole.bytes[i], 1.0));
    if (share < 0.1 || callers.size() < 3) return false;
    const bool varies = SizeDependsOnCaller();
    if (varies && SoundsLikeAllocator(place.function)) return true;
    if (own_calls.size() > kMostOwnCalls) return false;
    return share >= 0.5 ? callers.size() >= (varies ? 4 : 8) : varies && callers.size() >= 8;
  }
};

class WrapperSearch {
 public:
  WrapperSearch(const capture::Model& model, const Sites& sites) : model_(model), sites_(sites) {}

  std::set<std::string> Run() {
    Amounts whole;
    for (const capture::CellId id : model_.cells.ids()) {
      const capture::Cell& cell = model_.cells[id];
      const Amounts amounts{
          cell.total.allocations.value,
          {cell.total.allocated.value, cell.total.live.value, cell.at_process_peak.value}};
      if (!capture::HoldsBlocks(cell.heap) || amounts.bytes == Amounts().bytes) continue;
      whole.Add(amounts);
      Add(sites_.SiteOf(cell.stack), amounts);
    }
    std::set<std::string> found;
    for (const Candidate& candidate : candidates_) {
      if (candidate.IsWrapper(whole)) found.insert(candidate.place.function);
    }
    return found;
  }

 private:
  void Add(Call call, const Amounts& amounts) {
    std::array<const Candidate*, Sites::kMostInnerCalls + 1> seen{};
    for (const Candidate*& slot : seen) {
      Call caller = call;
      do caller = CallerOf(model_, caller);
      while (caller.stack != capture::StackId{} && sites_.PassesOver(caller));
      if (caller.stack == capture::StackId{} || FrameOf(caller).is_cut()) return;
      Candidate& here = CandidateAt(call);
      const Candidate& above = CandidateAt(caller);
      if (IsStartUpCode(above.place)) return;
      if (std::ranges::count(seen, &here) == 0) here.amounts.Add(amounts);
      slot = &here;
      here.own_calls.insert(IndexOfCall(model_, call));
      if (&above != &here) here.callers[&above].Add(amounts);
      if (!sites_.MayBeInnerCall(call) || FrameOf(call).module != FrameOf(caller).module) return;
      call = caller;
    }
  }

  const capture::Frame& FrameOf(Call call) const {
    return model_.frames[model_.stacks[call.stack].frame];
  }

  Candidate& CandidateAt(Call call) {
    Candidate*& known = by_call_[IndexOfCall(model_, call)];
    if (known != nullptr) return *known;
    Place place = PlaceOf(model_, call);
    Candidate*& named = by_name_[place.function];
    if (named == nullptr) named = &candidates_.emplace_back(Candidate{std::move(place)});
    return *(known = named);
  }

  const capture::Model& model_;
  const Sites& sites_;
  std::deque<Candidate> candidates_;
  std::vector<Candidate*> by_call_ = std::vector<Candidate*>(CallIndexCount(model_));
  absl::flat_hash_map<std::string, Candidate*> by_name_;
};

}  // namespace

std::set<std::string> FindWrappers(const capture::Model& model, const Sites& sites) {
  return WrapperSearch(model, sites).Run();
}

bool SoundsLikeAllocator(const std::string& function) {
  static const RE2 kWords("(?i)alloc|arena|grow|reserve|resize|expand|(str|mem)dup");
  return RE2::PartialMatch(function.substr(function.rfind(':') + 1), kWords);
}

}  // namespace dowse::analysis
