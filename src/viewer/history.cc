#include "viewer/history.h"

#include <absl/container/flat_hash_map.h>

#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <span>

#include "analysis/measurement/measure.h"
#include "base/units.h"

namespace dowse::viewer {
namespace {

namespace proto = capture::proto;
using capture::Model;

constexpr uint64_t kFewestSteps = 16;

struct JoinedChange {
  uint32_t cell;
  capture::Counters counters;
  std::vector<capture::BucketChange> buckets;
};

class HistoryWriter {
 public:
  HistoryWriter(const analysis::Scope& scope, const CellNumbers& cells, const Limits& limits,
                Columns& columns)
      : scope_(scope), cells_(cells), limits_(limits), columns_(columns) {}

  std::vector<std::string> Write() {
    WriteTicks();
    WriteSamples();
    WriteResidents();
    return std::move(notes_);
  }

 private:
  // Ticks in one step of time are joined, but neither across a dump nor over a spike's top.
  std::vector<bool> KeptTicks(uint64_t step_ns) const {
    const std::vector<capture::Tick>& ticks = model_.ticks;
    std::vector<bool> is_kept(ticks.size(), step_ns == 0);
    double before = 0;
    for (size_t at = 0, top = 0; step_ns != 0 && at < ticks.size(); ++at) {
      if (ticks[at].live_bytes > ticks[top].live_bytes) top = at;
      if (at + 1 != ticks.size() && ticks[at].time_ns / step_ns == ticks[at + 1].time_ns / step_ns)
        continue;
      is_kept[top] = ticks[top].live_bytes > 1.05 * std::max(before, ticks[at].live_bytes);
      is_kept[at] = true;
      before = ticks[at].live_bytes;
      top = std::min(at + 1, ticks.size() - 1);
    }
    for (const proto::Dump& dump : model_.dumps) {
      const auto after =
          std::ranges::upper_bound(ticks, dump.time_ns(), {}, &capture::Tick::time_ns);
      if (after != ticks.begin()) is_kept[after - ticks.begin() - 1] = true;
    }
    return is_kept;
  }

  struct ChangeCounts {
    size_t all = 0;
    std::array<size_t, 65> by_doubling{};  // What is left of them in steps of `finest_ns << index`.
  };

  ChangeCounts CountChanges(uint64_t finest_ns) const {
    ChangeCounts counts;
    std::vector<uint64_t> last_steps(cells_.count + 1, UINT64_MAX);
    model_.ForEachTick([&](const capture::Tick& tick, auto changes) {
      const uint64_t step = tick.time_ns / finest_ns;
      for (const capture::Change& change : changes) {
        const uint32_t cell = cells_.of[change.cell];
        if (cell == 0) continue;
        ++counts.all;
        // Two steps become one after this many doublings.
        const auto doublings = std::bit_width(step ^ std::exchange(last_steps[cell], step));
        if (doublings != 0) ++counts.by_doubling[doublings - 1];
      }
    });
    std::partial_sum(counts.by_doubling.rbegin(), counts.by_doubling.rend(),
                     counts.by_doubling.rbegin());
    return counts;
  }

  uint64_t ChooseStep() {
    constexpr uint64_t kMostTicks = 8192;
    uint64_t step_ns = model_.duration_ns / kMostTicks + 1;
    const ChangeCounts counts = CountChanges(step_ns);
    if (model_.ticks.size() <= kMostTicks && counts.all <= limits_.changes) return 0;
    for (const auto* left = counts.by_doubling.begin();
         step_ns <= model_.duration_ns / kFewestSteps && *left > limits_.changes; ++left)
      step_ns *= 2;
    notes_.push_back(fmt::format("The heap's history is in steps of {}.", FormatDuration(step_ns)));
    return step_ns;
  }

  static void Join(const capture::Change& change, JoinedChange& joined) {
    joined.counters += change.counters;
    for (const capture::BucketChange& bucket : change.buckets) {
      const auto found =
          std::ranges::find(joined.buckets, bucket.bucket, &capture::BucketChange::bucket);
      if (found == joined.buckets.end()) {
        joined.buckets.push_back(bucket);
      } else {
        __builtin_add_overflow(found->blocks, bucket.blocks, &found->blocks);
      }
    }
  }

  void WriteTicks() {
    const std::vector<bool> is_kept = KeptTicks(ChooseStep());
    std::vector<std::pair<uint64_t, size_t>> ticks;  // With the end of its changes.
    std::vector<JoinedChange> changes;
    std::vector<size_t> latest(cells_.count + 1);  // One more than the index.
    model_.ForEachTick([&](const capture::Tick& tick, auto rows) {
      for (const capture::Change& change : rows) {
        const uint32_t cell = cells_.of[change.cell];
        if (cell == 0) continue;
        if (latest[cell] <= (ticks.empty() ? 0 : ticks.back().second)) {
          changes.push_back({cell - 1});
          latest[cell] = changes.size();
        }
        Join(change, changes[latest[cell] - 1]);
      }
      if (is_kept[&tick - model_.ticks.data()]) ticks.emplace_back(tick.time_ns, changes.size());
    });
    columns_.AddJson("ticks.length", ticks.size());
    columns_.Add("ticks.time", ticks, [](const auto& tick) { return tick.first; });
    columns_.Add("ticks.end", ticks, [](const auto& tick) { return tick.second; });
    columns_.AddJson("changes.length", changes.size());
    columns_.Add("changes.cell", changes, &JoinedChange::cell);
    using capture::Counters;
    for (const auto& [name, member] :
         {std::pair("live", &Counters::live), std::pair("allocated", &Counters::allocated),
          std::pair("allocations", &Counters::allocations),
          std::pair("temporary", &Counters::temporary)}) {
      const auto estimate = [member = member](const JoinedChange& row) {
        return row.counters.*member;
      };
      columns_.Add(fmt::format("changes.{}", name), changes,
                   [&](const auto& row) { return estimate(row).value; });
      columns_.Add(fmt::format("changes.{}Variance", name), changes,
                   [&](const auto& row) { return std::round(estimate(row).variance); });
    }
    columns_.Add("changes.buckets", changes,
                 [](const JoinedChange& row) { return row.buckets.size(); });
    std::vector<capture::BucketChange> buckets;
    for (const JoinedChange& row : changes)
      buckets.insert(buckets.end(), row.buckets.begin(), row.buckets.end());
    columns_.AddJson("buckets.length", buckets.size());
    columns_.Add("buckets.index", buckets, &capture::BucketChange::bucket);
    columns_.Add("buckets.blocks", buckets, &capture::BucketChange::blocks);
  }

  struct Stretch {
    uint32_t cell = 0;
    double start_ns = 0;
    double end_ns = 0;
    capture::Times times;
    capture::Estimate lock_wait;
    capture::Estimate lock_blame;
  };

  std::vector<Stretch> StretchesAt(int64_t step_ns) const {
    std::vector<Stretch> stretches;
    absl::flat_hash_map<std::pair<uint32_t, int64_t>, size_t> places;
    model_.ForEachSample([&](const capture::TimeSample& sample) {
      const uint32_t cell = cells_.of[sample.cell];
      if (cell == 0) return;
      const auto end_ns = static_cast<double>(sample.end_ns);
      const size_t place =
          step_ns == 0
              ? stretches.size()
              : places.try_emplace({cell, sample.end_ns / step_ns}, stretches.size()).first->second;
      if (place == stretches.size()) stretches.push_back({cell - 1, end_ns, end_ns});
      Stretch& stretch = stretches[place];
      stretch.start_ns = std::min(stretch.start_ns, end_ns - sample.nanoseconds);
      stretch.end_ns = std::max(stretch.end_ns, end_ns);
      stretch.times += model_.TimesOf(sample);
      if (sample.is_of_lock())
        (sample.kind == proto::Samples::LOCK_WAIT ? stretch.lock_wait : stretch.lock_blame) +=
            capture::LockTime::Of(sample).time;
    });
    return stretches;
  }

  void WriteSamples() {
    uint64_t step_ns =
        model_.history.sample_count() > limits_.samples ? model_.duration_ns / 2048 + 1 : 0;
    std::vector<Stretch> rows = StretchesAt(static_cast<int64_t>(step_ns));
    while (rows.size() > limits_.samples && step_ns <= model_.duration_ns / kFewestSteps)
      rows = StretchesAt(static_cast<int64_t>(step_ns *= 4));
    if (step_ns != 0)
      notes_.push_back(
          fmt::format("Time samples are joined in steps of {}.", FormatDuration(step_ns)));
    columns_.AddJson("samples.length", rows.size());
    columns_.Add("samples.cell", rows, &Stretch::cell);
    columns_.Add("samples.end", rows, &Stretch::end_ns);
    columns_.Add("samples.span", rows,
                 [](const Stretch& row) { return row.end_ns - row.start_ns; });
    columns_.Add("samples.cpu", rows, [](const Stretch& row) { return row.times.cpu.value; });
    columns_.Add("samples.wall", rows, [this](const Stretch& row) {
      return model_.has_wall_time() || model_.start.import().has_no_unit()
                 ? analysis::TimeIn(model_, row.times, analysis::Metric::kWall).value
                 : 0;
    });
    columns_.Add("samples.lockWait", rows, [](const Stretch& row) { return row.lock_wait.value; });
    columns_.Add("samples.lockBlame", rows,
                 [](const Stretch& row) { return row.lock_blame.value; });
    columns_.Add("samples.lockWeight", rows, [](const Stretch& row) {
      capture::Estimate time = row.lock_wait;
      time += row.lock_blame;
      return time.value > 0 ? time.variance / time.value : 0;
    });
    // What one sample stands for.
    columns_.Add("samples.weight", rows, [](const Stretch& row) {
      const capture::Estimate& time = row.times.wall.value > 0 ? row.times.wall : row.times.cpu;
      return time.value > 0 ? std::round(time.variance / time.value) : 0;
    });
  }

  void WriteResidents() {
    const uint64_t step_ns = model_.duration_ns / 2048 + 1;
    std::vector<const proto::Resident*> rows;
    Table<capture::ProcessId, size_t> latest(model_.processes.size());
    for (const proto::Resident& row : model_.residents) {
      if (!scope_.Has(capture::ProcessId{row.process()})) continue;
      size_t& place = latest[capture::ProcessId{row.process()}];
      if (place == 0 || rows[place - 1]->time_ns() / step_ns != row.time_ns() / step_ns) {
        rows.push_back(&row);
        place = rows.size();
      }
      rows[place - 1] = &row;
    }
    columns_.AddJson("residents.length", rows.size());
    columns_.Add("residents.process", rows, &proto::Resident::process);
    columns_.Add("residents.time", rows, &proto::Resident::time_ns);
    columns_.Add("residents.bytes", rows, &proto::Resident::bytes);
  }

  const analysis::Scope& scope_;
  const Model& model_ = scope_.model();
  const CellNumbers& cells_;
  const Limits& limits_;
  Columns& columns_;
  std::vector<std::string> notes_;
};

}  // namespace

std::vector<std::string> WriteHistory(const analysis::Scope& scope, const CellNumbers& cells,
                                      const Limits& limits, Columns& columns) {
  return HistoryWriter(scope, cells, limits, columns).Write();
}

}  // namespace dowse::viewer
