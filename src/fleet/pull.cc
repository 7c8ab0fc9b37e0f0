#include "fleet/pull.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "base/progress.h"
#include "base/units.h"
#include "fleet/dump_history.h"
#include "fleet/stack_text.h"

namespace dowse::fleet {
namespace {

constexpr uint64_t kSteps = 30;
constexpr size_t kFewestDumpsForGrowth = 8;
constexpr size_t kMostIdsInQuery = 4000;
constexpr uint64_t kLookBackMs = 86'400'000;
constexpr uint64_t kLeastPatienceMs = 60'000;

using Sums = absl::flat_hash_map<uint64_t, Amounts>;

class Puller {
 public:
  Puller(const ClickHouse& server, const Wanted& wanted) : server_(server), wanted_(wanted) {}

  Result<formats::Imported> Run() {
    DOWSE_TRY(ListDumps());
    if (hosts_.empty()) return NothingFound();
    std::vector<DumpHistory::Instance> instances;
    for (auto& [id, instance] : instances_) instances.push_back(std::move(instance));
    DumpHistory history(std::move(instances), wanted_.since_ms);
    const std::vector<uint64_t> moments = history.Moments(kSteps);
    const uint64_t start_ms = moments[0];
    Describe(history, moments);
    std::vector<std::pair<uint64_t, Sums>> steps;
    for (const uint64_t time_ms : moments) {
      ReportProgress("merging the hosts", steps.size(), moments.size());
      auto sums = SumsAt(time_ms, history.AdvanceTo(time_ms));
      DOWSE_TRY(sums.status());
      steps.emplace_back((time_ms - start_ms) * 1'000'000, *std::move(sums));
    }
    builder_.start().set_unix_time_ns(start_ms * 1'000'000);
    DOWSE_TRY(MakeCells(steps));
    EnterSteps(steps);
    return builder_.Finish();
  }

 private:
  std::string Where(uint64_t from_ms, uint64_t to_ms) const {
    return fmt::format("WHERE service = {} AND time >= toDateTime({}) AND time <= toDateTime({})",
                       ClickHouse::Literal(wanted_.service), from_ms / 1000, to_ms / 1000);
  }

  // Of the dumps before the span, only each process's last is needed.
  Status ListDumps() {
    std::string filter = fmt::format(" AND time_ms <= {}", wanted_.until_ms);
    const auto literal = [](std::string* out, const std::string& text) {
      *out += ClickHouse::Literal(text);
    };
    if (!wanted_.hosts.empty())
      filter += fmt::format(" AND has([{}], host)", absl::StrJoin(wanted_.hosts, ",", literal));
    for (const std::string& label : wanted_.labels)
      filter += fmt::format(" AND has(labels, {})", ClickHouse::Literal(label));
    const uint64_t step_ms = (wanted_.until_ms - wanted_.since_ms) / (100 * kSteps) + 1;
    const auto rows = server_.Select(fmt::format(
        "SELECT instance, max(time_ms) AS at_ms, argMax(batch, number) AS chosen, "
        "min(time_ms) AS first_ms, argMin(batch, number) AS first_batch, "
        "min(start_ms) AS since_ms, min(number) AS first_number, any(host) AS its_host, "
        "toUInt32(any(pid)) AS its_pid, "
        "max(has_ended) AS ended, min(has_heap) AS heap, max(period_ms) AS period, "
        "max(mean_interval) AS widest, max(cpu_period_ns) AS cpu, "
        "max(dropped_records + was_interrupted) AS dropped FROM dowse_dumps {}{} "
        "GROUP BY instance, if(time_ms < {}, 0, intDiv(time_ms, {})) ORDER BY at_ms, ended",
        Where(wanted_.since_ms - std::min(wanted_.since_ms, kLookBackMs), wanted_.until_ms), filter,
        wanted_.since_ms, step_ms > 1000 ? step_ms : 1));
    DOWSE_TRY(rows.status());
    for (const Row& row : *rows) Note(row);
    return {};
  }

  void Note(const Row& row) {
    const auto number = [&](const char* key) { return ClickHouse::NumberIn(row.at(key)); };
    const uint64_t time_ms = number("at_ms");
    const uint64_t patience_ms =
        number("ended") != 0 ? 0 : std::max(3 * number("period"), kLeastPatienceMs);
    DumpHistory::Instance& instance = instances_[number("instance")];
    const bool is_first = instance.dumps.empty();
    if (is_first) instance = {{row.at("its_host"), number("its_pid")}, number("since_ms")};
    if (is_first && time_ms >= wanted_.since_ms && number("first_number") > 1 &&
        instance.start_ms < wanted_.since_ms) {
      instance.start_ms = number("first_ms");
      late_baselines_.push_back({instance.start_ms, number("first_batch")});
      instance.dumps.push_back(late_baselines_.back());
      builder_.Warn(
          "The earlier dumps of some processes are missing. What those allocated, and their CPU "
          "time, count only from their first dump in this span.");
    }
    instance.dumps.push_back({time_ms, number("chosen")});
    instance.fresh_until_ms = time_ms + patience_ms;
    instance.has_ended = number("ended") != 0;
    if (time_ms < wanted_.since_ms) return;
    hosts_.insert(row.at("its_host").get<std::string>());
    facts_.set_mean_interval(std::max(facts_.mean_interval(), number("widest")));
    builder_.start().set_cpu_period_ns(std::max(builder_.start().cpu_period_ns(), number("cpu")));
    has_heap_ |= number("heap") != 0;
    lacks_some_heap_ |= number("heap") == 0;
    if (number("dropped") != 0)
      builder_.Warn(
          "Some processes lost records. Totals are too low, and freed blocks may show as live.");
  }

  Status NothingFound() const {
    const auto rows =
        server_.Select("SELECT DISTINCT service FROM dowse_dumps ORDER BY service LIMIT 20");
    DOWSE_TRY(rows.status());
    const bool has_filter = !wanted_.hosts.empty() || !wanted_.labels.empty();
    return Error("no dump of '{}' matches {}in that time; the server has: {}", wanted_.service,
                 has_filter ? "that --host or --label " : "",
                 absl::StrJoin(*rows, ", ", [](std::string* out, const Row& row) {
                   *out += row.at("service").get<std::string>();
                 }));
  }

  Status AddUp(std::vector<StoredDump> dumps, Sums& sums) const {
    std::string columns;
    const Amounts none;
    ForEachColumn(none, [&](const char* name, double /*value*/) {
      columns += fmt::format(", sum({0}) AS all_{0}", name);
    });
    std::ranges::sort(dumps, {}, &StoredDump::time_ms);
    for (size_t first = 0; first < dumps.size(); first += kMostIdsInQuery) {
      const auto some =
          std::span(dumps).subspan(first, std::min(dumps.size() - first, kMostIdsInQuery));
      const auto rows = server_.Select(
          fmt::format("SELECT stack{} FROM dowse_samples {} AND batch IN ({}) GROUP BY stack",
                      columns, Where(some.front().time_ms, some.back().time_ms),
                      absl::StrJoin(some, ",", [](std::string* out, const StoredDump& dump) {
                        *out += std::to_string(dump.batch);
                      })));
      DOWSE_TRY(rows.status());
      for (const Row& row : *rows)
        ForEachColumn(
            sums[ClickHouse::NumberIn(row.at("stack"))], [&](const char* name, double& value) {
              value += std::clamp(row.at(fmt::format("all_{}", name)).get<double>(), 0.0, 1e30);
            });
    }
    return {};
  }

  // Each process gives its latest dump. One that has gone keeps what it allocated, but holds
  // nothing.
  Result<Sums> SumsAt(uint64_t time_ms, const DumpHistory::Moment& moment) {
    DOWSE_TRY(AddUp(moment.gone, settled_));
    std::vector<StoredDump> baselines;
    std::erase_if(late_baselines_, [&](const StoredDump& dump) {
      if (dump.time_ms <= time_ms) baselines.push_back(dump);
      return dump.time_ms <= time_ms;
    });
    Sums before_span;
    DOWSE_TRY(AddUp(baselines, before_span));
    for (const auto& [stack, amounts] : before_span) settled_[stack] += -amounts;
    for (auto& [stack, amounts] : settled_) amounts.ForgetLive();
    Sums sums = settled_;
    DOWSE_TRY(AddUp(moment.present, sums));
    return sums;
  }

  void Describe(const DumpHistory& history, const std::vector<uint64_t>& moments) {
    capture::proto::Import& about = builder_.about();
    about.set_format("ClickHouse");
    about.set_lacks_temporary(true);
    builder_.start().set_ignores_heap(!has_heap_);
    builder_.start().set_interval(facts_.mean_interval());
    if (has_heap_ && lacks_some_heap_)
      builder_.Warn("The heap of some processes could not be seen.");
    builder_.Note(fmt::format(
        "This is the sum over {}, at {} moments. The peak is the highest of those. What a process "
        "held before its recording began is not counted.",
        Counted(hosts_.size(), "host", "hosts"), moments.size()));
    if (!has_heap_) return;
    if (history.MostDumps() < kFewestDumpsForGrowth)
      builder_.Note(fmt::format("No process has over {} here, which may be too few to show growth.",
                                Counted(history.MostDumps(), "dump", "dumps")));
    if (const std::vector<uint64_t> endings = history.Endings(); !endings.empty())
      builder_.Note(fmt::format(
          "{} ended, the first at {}. An end takes memory out of the sum, which can hide growth; "
          "`dowse leaks --to` stops before it.",
          Counted(endings.size(), "process", "processes"),
          FormatDuration((endings[0] - moments[0]) * 1'000'000)));
  }

  Status MakeCells(const std::vector<std::pair<uint64_t, Sums>>& steps) {
    facts_.add_command(wanted_.service);
    const capture::ProcessId process = builder_.AddProcess(0);
    builder_.processes()[process] = facts_;
    const capture::ThreadId thread = builder_.ThreadFor(process, 0);

    std::set<uint64_t> all;
    for (const auto& [time_ns, sums] : steps) {
      for (const auto& [stack, amounts] : sums) all.insert(stack);
    }
    const std::vector stacks(all.begin(), all.end());
    for (size_t first = 0; first < stacks.size(); first += kMostIdsInQuery) {
      const auto rows = server_.Select(fmt::format(
          "SELECT stack, any(frames) AS text FROM dowse_stacks WHERE stack IN ({}) GROUP BY stack",
          absl::StrJoin(
              std::span(stacks).subspan(first, std::min(stacks.size() - first, kMostIdsInQuery)),
              ",")));
      DOWSE_TRY(rows.status());
      for (const Row& row : *rows)
        cells_[ClickHouse::NumberIn(row.at("stack"))] =
            builder_.CellFor(thread, StackFrom(row.at("text").get<std::string>(), builder_));
    }
    for (const uint64_t stack : stacks) {
      if (cells_.contains(stack)) continue;
      builder_.Warn("Some stacks are missing from dowse_stacks, and show as [no stack].");
      cells_[stack] = builder_.CellFor(thread, {});
    }
    return {};
  }

  void EnterSteps(const std::vector<std::pair<uint64_t, Sums>>& steps) {
    // What was allocated before the span is left out, but what was live then is not.
    Sums entered = steps[0].second;
    for (auto& [stack, amounts] : entered) amounts.ForgetLive();
    for (const auto& [time_ns, sums] : steps) {
      for (const auto& [stack, amounts] : sums) {
        Amounts change = -std::exchange(entered[stack], amounts);
        Enter(change += amounts, cells_.at(stack), time_ns, builder_);
      }
    }
    builder_.LastUntil(steps.back().first);
  }

  const ClickHouse& server_;
  const Wanted& wanted_;
  std::map<uint64_t, DumpHistory::Instance> instances_;
  bool has_heap_ = false;
  bool lacks_some_heap_ = false;
  std::set<std::string> hosts_;
  std::vector<StoredDump> late_baselines_;  // First dumps that include time before the span.
  Sums settled_;  // Of the processes that have gone, less those baselines.
  capture::proto::Process facts_;
  formats::CaptureBuilder builder_;
  absl::flat_hash_map<uint64_t, capture::CellId> cells_;
};

}  // namespace

Result<formats::Imported> Pull(const ClickHouse& server, const Wanted& wanted) try {
  return Puller(server, wanted).Run();
} catch (const Row::exception& failure) {
  return Error("the server's tables are not as dowse makes them: {:.200}", failure.what());
}

}  // namespace dowse::fleet
