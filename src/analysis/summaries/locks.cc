#include "analysis/summaries/locks.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace dowse::analysis {
namespace {

namespace proto = capture::proto;
using capture::CellId;
using capture::LockId;

struct LockSum {
  // Lengths within about 1% of each other share an entry.
  struct Lengths {
    double longest = 0;
    double waits = 0;
  };

  void Add(const LockSum& other) {
    time += other.time;
    for (const auto& [step, its] : other.lengths) Add(step, its);
    for (const auto& [cell, blame] : other.holders) holders[cell] += blame;
  }
  void Add(long step, const Lengths& more) {
    Lengths& own = lengths[step];
    own = {std::max(own.longest, more.longest), own.waits + more.waits};
  }

  capture::LockTime time;
  std::map<long, Lengths> lengths;
  std::map<CellId, double> holders;
  std::map<CellId, double> waiters;
};

std::map<LockId, LockSum> SumsOf(const Scope& scope, Metric metric) {
  std::map<LockId, LockSum> sums;
  scope.model().ForEachSample([&](const capture::TimeSample& stored) {
    const capture::TimeSample sample = Clipped(stored, scope.selection());
    if (!sample.is_of_lock() || sample.nanoseconds == 0) return;
    LockSum& sum = sums[sample.lock];
    // Whichever threads are selected, the holders may be any.
    (sample.kind == proto::Samples::LOCK_BLAME ? sum.holders : sum.waiters)[sample.cell] +=
        sample.nanoseconds;
    if (sample.kind != SampleKindOf(metric) || !scope.Has(sample.cell)) return;
    const capture::LockTime time = capture::LockTime::Of(sample);
    sum.time += time;
    sum.Add(std::lround(64 * std::log2(sample.wait_length)), {sample.wait_length, time.waits});
  });
  return sums;
}

double PercentileOf(const LockSum& sum, double share) {
  double waits = 0;
  for (const auto& [step, lengths] : sum.lengths) {
    if ((waits += lengths.waits) >= share * sum.time.waits) return lengths.longest;
  }
  return 0;
}

std::optional<Caller> HeaviestHolder(const Profile& profile, const LockSum& sum) {
  const capture::Model& model = profile.model();
  std::map<std::tuple<std::string, std::string, uint32_t>, Caller> by_site;
  double whole = 0;
  for (const auto& [cell, blame] : sum.holders) {
    const Place place = PlaceOf(model, profile.sites.SiteOf(model.cells[cell].stack));
    by_site.try_emplace({place.function, place.file, place.line}, Caller{place, 0})
        .first->second.share += blame;
    whole += blame;
  }
  if (by_site.empty()) return std::nullopt;
  Caller heaviest = std::ranges::max_element(by_site, {}, [](const auto& entry) {
                      return entry.second.share;
                    })->second;
  heaviest.share /= whole;
  return heaviest;
}

}  // namespace

LockNames::LockNames(const Profile& profile)
    : model_(profile.model()),
      sites_(Sites::Of(model_, profile.scope.selection(), /*is_for_time=*/false).value()) {
  for (const LockId id : model_.locks.ids())
    offsets_[model_.locks[id].variable()].insert(model_.locks[id].offset());
}

LockName LockNames::Of(LockId lock, capture::StackId user) const {
  constexpr size_t kMostFields = 4;  // More are taken for an array.
  const proto::Lock& row = model_.locks[lock];
  if (row.kind() == proto::Lock::INTERPRETER) return {"Python's GIL"};
  if (!row.variable().empty()) {
    const size_t fields = offsets_.at(row.variable()).size();
    return {fields == 1 || fields > kMostFields
                ? row.variable()
                : fmt::format("{}+{:#x}", row.variable(), row.offset())};
  }
  const bool has_block = row.block_cell() != 0;
  const Place place = PlaceOf(
      model_, sites_.SiteOf(has_block ? model_.cells[CellId{row.block_cell()}].stack : user));
  return {fmt::format("{} in {}", has_block ? "allocated" : "taken", place.function), place,
          !has_block};
}

std::string_view NameOf(proto::Lock::Kind kind) {
  switch (kind) {
    case proto::Lock::MUTEX:
      return "mutex";
    case proto::Lock::READ_WRITE:
      return "rwlock";
    case proto::Lock::INTERPRETER:
      return "gil";
    default:
      return "futex";
  }
}

std::vector<LockRow> ByLock(const Profile& profile, const Measurement& measurement) {
  const capture::Model& model = profile.model();
  const LockNames names(profile);
  std::map<std::tuple<std::string, std::string, uint32_t>, std::pair<LockRow, LockSum>> by_name;
  for (const auto& [lock, sum] : SumsOf(profile.scope, measurement.metric)) {
    if (sum.time.time.value == 0) continue;
    const auto& users = sum.waiters.empty() ? sum.holders : sum.waiters;
    const CellId user =
        std::ranges::max_element(users, {}, [](const auto& entry) { return entry.second; })->first;
    LockName name = names.Of(lock, model.cells[user].stack);
    const Place place = name.place.value_or(Place{});
    auto& [row, whole] = by_name[{name.text, place.file, place.line}];
    row.name = std::move(name);
    row.kind = model.locks[lock].kind();
    ++row.locks;
    whole.Add(sum);
  }
  std::vector<LockRow> rows;
  for (auto& [key, entry] : by_name) {
    auto& [row, sum] = entry;
    row.figure = {sum.time.time};
    row.waits = sum.time.waits;
    row.p99_ns = PercentileOf(sum, 0.99);
    row.longest_ns = sum.lengths.rbegin()->second.longest;
    row.holder = HeaviestHolder(profile, sum);
    rows.push_back(std::move(row));
  }
  std::ranges::stable_sort(rows, std::greater(),
                           [](const LockRow& row) { return row.figure.value(); });
  return rows;
}

}  // namespace dowse::analysis
