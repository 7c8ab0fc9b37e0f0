// The tables of wall time.
#include <algorithm>

#include "analysis/summaries/wall_times.h"
#include "base/units.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

using analysis::Metric;
using analysis::WallRow;

Rows RowsOf(std::span<const WallRow> sites, size_t most, const ReportLayout& layout) {
  double whole = 0;
  for (const WallRow& site : sites) whole += site.figure.value();
  Rows rows;
  for (const WallRow& site : sites.first(std::min(sites.size(), most))) {
    if (!rows.empty() && IsNoise(site.figure, whole, layout)) continue;
    rows.push_back(
        {Amount(site.figure.value(), Metric::kWall), ErrorBar(site.figure, Metric::kWall),
         fmt::format("{:.1f}%", 100 * site.figure.value() / whole), std::string(site.kind)});
    DescribeSite(site, rows);
  }
  return rows;
}

}  // namespace

void AddWallSites(Page& page, const capture::Model& model, const analysis::Measurement& wall,
                  const analysis::Sites& sites, bool with_callers) {
  const analysis::WallTimes times(model, wall);
  const std::vector<WallRow> all = times.BySite(sites);
  const auto idle = std::ranges::find(all, true, &WallRow::is_idle);
  const analysis::Measurement busy = times.WithoutIdling();
  page.AddTable(idle == all.end() ? "Wall time by site" : "Wall time by site, without idling",
                RowsOf({all.begin(), idle}, page.layout.rows, page.layout), "rlrlnf");
  page.AddTable(fmt::format("Idle for {}, waiting for work or for other threads",
                            Amount(wall.total.value() - busy.total.value(), Metric::kWall)),
                RowsOf({idle, all.end()}, std::max<size_t>(page.layout.rows / 3, 1), page.layout),
                "rlrlnf");
  if (with_callers) AddCallers(page, model, busy, sites);
}

void AddWallThreads(Page& page, const capture::Model& model, const analysis::Measurement& wall) {
  const std::vector<analysis::ThreadRow> threads = analysis::WallTimes(model, wall).ByThread();
  const auto figures = [](const analysis::ThreadRow& row) {
    std::vector<std::string> cells;
    for (const double time : {row.total(), row.running, row.runnable, row.blocked})
      cells.push_back(time >= 0.5 ? Amount(time, Metric::kWall) : "0");
    cells.emplace_back(row.idle > row.total() / 2 ? "idle" : row.main_wait);
    return cells;
  };
  Rows rows{{"time", "running", "runnable", "blocked", "mostly"}};
  for (const analysis::ThreadRow& row : First(threads, page.layout.rows)) {
    const capture::proto::Thread& thread = model.threads[row.thread];
    const int32_t pid = model.processes[capture::ProcessId{thread.process()}].facts.pid();
    rows.push_back(figures(row));
    rows.back().insert(rows.back().end(),
                       {Printable(thread.name()),
                        thread.tid() != 0 ? fmt::format("pid {}, tid {}", pid, thread.tid())
                                          : fmt::format("pid {}", pid)});
  }
  analysis::ThreadRow rest;
  for (size_t i = rows.size() - 1; i < threads.size(); ++i) {
    rest = {{},
            rest.running + threads[i].running,
            rest.runnable + threads[i].runnable,
            rest.blocked + threads[i].blocked,
            rest.idle + threads[i].idle};
  }
  if (threads.size() > page.layout.rows)
    rows.emplace_back(figures(rest))
        .push_back(
            fmt::format("({})", Counted(threads.size() - page.layout.rows, "other", "others")));
  if (!threads.empty()) page.AddTable("Wall time by thread", rows, "rrrrlff");
}

}  // namespace dowse::cli
