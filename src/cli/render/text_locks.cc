// The table of locks, and the threads that were stuck at the end.
#include <algorithm>
#include <cmath>

#include "analysis/summaries/hangs.h"
#include "base/short_names.h"
#include "base/units.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

using analysis::Hang;
using analysis::Metric;

std::string ThreadName(const capture::proto::Thread& thread) {
  return fmt::format("{} (tid {})", Printable(thread.name()), thread.tid());
}

std::string Spoken(const analysis::LockName& name) {
  return (name.place ? "the lock " : "") + Printable(PlainFunctionName(name.text));
}

void AddStack(Page& page, const std::vector<analysis::Place>& stack) {
  Rows rows;
  for (const analysis::Place& place : First(stack, std::max<size_t>(page.layout.rows / 2, 4)))
    rows.push_back({"  ", FunctionOf(place), FileAndLine(place)});
  for (const std::string& line : LayOut(rows, "lnf", page.terminal.width()))
    page.text.append(line).append("\n");
}

void AddOwner(Page& page, const Hang& hang) {
  if (hang.owner_tid == 0) {
    page.text += hang.kind == capture::proto::Lock::READ_WRITE
                     ? "  Readers hold it.\n"
                     : "  This kind of lock does not say who holds it.\n";
  } else if (hang.owner == nullptr) {
    page.text += fmt::format("  It is held by tid {}, which has ended or is in another process.\n",
                             hang.owner_tid);
  } else {
    page.text += fmt::format(
        "  It is held by {}, which is {}{}\n", ThreadName(*hang.owner),
        hang.owner_wait.empty() ? "running" : fmt::format("blocked ({})", hang.owner_wait),
        hang.owner_stack.empty() ? "." : ":");
    AddStack(page, hang.owner_stack);
  }
}

void AddHang(Page& page, const Hang& hang) {
  const analysis::HungThread& first = hang.waiters[0];
  const size_t others = hang.waiters.size() - 1;
  page.text += fmt::format(
      "  {}{} waited at least {} for {}:\n", ThreadName(*first.thread),
      others != 0 ? " and " + Counted(others, "other thread", "other threads") + " have" : " has",
      FormatDuration(first.waited_ns), Spoken(hang.lock));
  AddStack(page, first.stack);
  AddOwner(page, hang);
}

}  // namespace

void AddHangs(Page& page, const analysis::Profile& profile) {
  const std::vector<Hang> hangs = analysis::HangsIn(profile);
  const size_t shown = std::max<size_t>(page.layout.rows / 2, 4);
  for (size_t i = 0; i < std::min(hangs.size(), shown); ++i) {
    page.text += "\n";
    if (i == 0 || hangs[i].deadlock != hangs[i - 1].deadlock) {
      const auto length = std::ranges::count(hangs, hangs[i].deadlock, &Hang::deadlock);
      std::string title = length == 1
                              ? "Deadlock: a thread waits for a lock that it holds"
                              : fmt::format("Deadlock: {} threads wait for each other", length);
      if (hangs[i].deadlock == 0) title = "Still waiting at the end";
      page.text += page.terminal.Bold(title) + "\n";
    }
    AddHang(page, hangs[i]);
  }
  if (hangs.size() > shown)
    page.text += fmt::format("\n  Threads wait for {} too; --top 0 shows all.\n",
                             Counted(hangs.size() - shown, "other lock", "other locks"));
}

void AddLocks(Page& page, const analysis::Profile& profile, const analysis::Measurement& measured,
              size_t most) {
  const std::vector<analysis::LockRow> locks = analysis::ByLock(profile, measured);
  const auto time = [](double nanoseconds) { return Amount(nanoseconds, Metric::kLockWait); };
  Rows rows{{"time", "", "waits", "p99", "longest"}};
  bool lacks_name = false;
  for (const analysis::LockRow& lock : First(locks, most)) {
    rows.push_back({time(lock.figure.value()), ErrorBar(lock.figure, measured.metric),
                    FormatCount(std::max(std::round(lock.waits), 1.0)), time(lock.p99_ns),
                    time(lock.longest_ns),
                    Printable(PlainFunctionName(lock.name.text)) +
                        (lock.locks > 1 ? fmt::format(" ({} locks)", lock.locks) : ""),
                    lock.name.place ? FileAndLine(*lock.name.place) : ""});
    lacks_name |= lock.name.is_by_use && lock.kind != capture::proto::Lock::FUTEX;
    if (!lock.holder) continue;
    rows.push_back({"", "", "", "", "",
                    fmt::format("  {:.0f}% held by {}", std::max(100 * lock.holder->share, 1.0),
                                FunctionOf(*lock.holder)),
                    FileAndLine(*lock.holder)});
  }
  if (locks.empty()) return;
  page.AddTable(TitleFor(fmt::format("{} by lock", TitleOf(measured.metric)), most, locks.size()),
                rows, "rlrrrnf");
  if (lacks_name && !page.layout.is_brief && !profile.scope.IsExact())
    page.text += "  For a lock on the heap, `dowse run --locks --exact` shows who allocated it.\n";
}

}  // namespace dowse::cli
