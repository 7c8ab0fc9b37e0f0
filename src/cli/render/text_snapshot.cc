// The sections of a snapshot's report.
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>

#include "analysis/summaries/retained.h"
#include "base/units.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

using analysis::Retainer;
using SnapshotFacts = capture::proto::Snapshot;

std::string Size(uint64_t bytes) { return FormatBytes(static_cast<double>(bytes)); }

uint64_t ResidentIn(const SnapshotFacts& facts) {
  uint64_t resident = 0;
  for (const analysis::ResidentShare& share : analysis::ResidentSharesOf(facts))
    resident += share.bytes;
  return resident;
}

class HolderTable {
 public:
  explicit HolderTable(const analysis::Profile& profile) : tree_(analysis::RetainersOf(profile)) {}

  void AddTo(Page& page) {
    const Retainer& top = tree_[0];
    // The tail of a real program is long, and of no interest.
    const bool shows_all = page.layout.rows == SIZE_MAX;
    size_t shown = 0;
    double rest = top.retained;
    for (const uint32_t root : First(top.children, page.layout.rows)) {
      if (!shows_all && tree_[root].retained < top.retained / 1000) break;
      AddRow(tree_[root], 0);
      rest -= tree_[root].retained;
      ++shown;
    }
    if (shown < top.children.size())
      rows_.push_back(
          {FormatBytes(rest), Share(rest),
           fmt::format("({})", Counted(top.children.size() - shown, "other", "others"))});
    page.AddTable("Held by", rows_, "rrff");
    if (has_guess_)
      page.text += page.terminal.Dim("  A type with a ? is told from its shape alone.") + "\n";
  }

 private:
  std::string Share(double bytes) const {
    return fmt::format("{:.0f}%", 100 * bytes / tree_[0].retained);
  }

  std::string NameOf(const Retainer& retainer) {
    has_guess_ |= retainer.name.ends_with('?');
    return (retainer.blocks > 1 ? FormatCount(retainer.blocks) + " × " : "") +
           Printable(retainer.name);
  }

  // A row follows the path for as long as that does not fork. Large forks get rows of their own.
  void AddRow(const Retainer& first, size_t depth) {
    constexpr size_t kDeepestRow = 4;
    constexpr size_t kWidestHolder = 60;
    constexpr size_t kMostForks = 4;
    std::string holder = std::string(2 * depth, ' ') +
                         (first.is_type ? "→" : Shortened(NameOf(first), kWidestHolder));
    std::string path = first.is_type ? NameOf(first) : "";
    const Retainer* at = &first;
    while (!at->children.empty()) {
      const Retainer& child = tree_[at->children[0]];
      if (child.retained < 0.9 * (at->retained - at->own_bytes) ||
          child.retained < 0.03 * first.retained)
        break;
      const bool is_field = child.name.starts_with('.');
      path += (path.empty() || is_field ? "" : " → ") + NameOf(child);
      at = &child;
    }
    const size_t row = rows_.size();
    rows_.push_back({FormatBytes(first.retained), Share(first.retained), holder, path});
    for (const uint32_t child : First(at->children, depth < kDeepestRow ? kMostForks : 0)) {
      if (tree_[child].retained >= 0.03 * tree_[0].retained) AddRow(tree_[child], depth + 1);
    }
    if (rows_.size() == row + 1 && path.empty() && !at->children.empty())
      rows_[row].back() = NameOf(tree_[at->children[0]]) + ", …";
  }

  std::vector<Retainer> tree_;
  Rows rows_;
  bool has_guess_ = false;
};

void AddFragmentation(Page& page, const SnapshotFacts& facts) {
  constexpr size_t kFew = 4;
  const SnapshotFacts::Arena total = analysis::TotalOf(facts);
  if (total.free() + total.cached() < total.in_use() / 20 && page.layout.rows != SIZE_MAX) return;
  const size_t most = page.layout.rows == SIZE_MAX ? SIZE_MAX : kFew;
  std::vector<SnapshotFacts::Arena> arenas(facts.arenas().begin(), facts.arenas().end());
  std::erase_if(arenas, [](const auto& arena) { return arena.free() + arena.cached() == 0; });
  std::ranges::stable_sort(arenas, std::greater(),
                           [](const auto& arena) { return arena.free() + arena.cached(); });
  Rows rows{{"free", "returnable", "cached", "in use"}};
  for (const auto& arena : First(arenas, most))
    rows.push_back({Size(arena.free()), Size(arena.returnable()), Size(arena.cached()),
                    Size(arena.in_use()), Printable(arena.name())});
  if (!arenas.empty())
    page.AddTable(TitleFor("Free but kept, by arena", most, arenas.size()), rows, "rrrrl");

  std::vector<int> sizes;
  for (int bits = 1; bits < total.free_by_size_size(); ++bits) {
    if (total.free_by_size(bits) > (most == kFew ? total.free() / 50 : 0)) sizes.push_back(bits);
  }
  std::ranges::stable_sort(sizes, std::greater(),
                           [&](int bits) { return total.free_by_size(bits); });
  rows.clear();
  for (const int bits : First(sizes, most))
    rows.push_back({Size(total.free_by_size(bits)),
                    fmt::format("in pieces of {} to {}", Size(uint64_t{1} << (bits - 1)),
                                Size(uint64_t{1} << bits))});
  page.AddTable("Free by size", rows, "rl");
}

}  // namespace

void AddSnapshotHeading(Page& page, const analysis::Profile& profile) {
  const capture::Model& model = profile.model();
  const SnapshotFacts& facts = model.start.snapshot();
  const SnapshotFacts::Arena total = analysis::TotalOf(facts);
  page.text += fmt::format(
      "{}\nsnapshot of pid {}{}{}\n\n",
      page.terminal.Bold(Shortened(Printable(capture::CommandLineOf(model.start.command())),
                                   page.terminal.width())),
      model.processes[capture::ProcessId{1}].facts.pid(),
      facts.core().empty() ? "" : ", from " + Printable(facts.core()),
      facts.pause_ns() == 0 ? "" : ", which paused for " + FormatDuration(facts.pause_ns()));
  if (facts.has_resident())
    page.text +=
        Size(ResidentIn(facts)) + (facts.allocators().empty() ? " resident\n" : " resident: ");
  if (facts.allocators().empty()) return;
  double blocks = 0;
  for (const capture::CellId id : model.cells.ids()) blocks += model.cells[id].total.live_blocks;
  page.text +=
      fmt::format("{} in use in {}, {} free but kept by the allocator\n", Size(total.in_use()),
                  Counted(std::llround(std::clamp(blocks, 0.0, 9e18)), "block", "blocks"),
                  Size(total.free() + total.cached()));
  if (facts.resident().rest() > ResidentIn(facts) / 4)
    page.text +=
        fmt::format("{} is in mappings that the program manages itself, and is not listed here.\n",
                    Size(facts.resident().rest()));
  if (facts.untouched_bytes() > total.in_use() / 20)
    page.text += fmt::format("{} of what is in use has never been touched, and is not resident.\n",
                             Size(facts.untouched_bytes()));
  if (total.returnable() > total.in_use() / 100)
    page.text += fmt::format("{} could return {}{}.\n",
                             facts.allocators(0) == "jemalloc" ? "A purge" : "malloc_trim",
                             facts.has_resident() ? "" : "up to ", Size(total.returnable()));
}

void AddHolders(Page& page, const analysis::Profile& profile) {
  HolderTable(profile).AddTo(page);
  const SnapshotFacts& facts = profile.model().start.snapshot();
  AddFragmentation(page, facts);
  if (facts.resident().allocator() >= ResidentIn(facts) * 9 / 10 && page.layout.rows != SIZE_MAX &&
      !facts.allocators().empty())
    return;
  Rows rows;
  for (const analysis::ResidentShare& share : analysis::ResidentSharesOf(facts)) {
    if (share.bytes != 0) rows.push_back({Size(share.bytes), share.title});
  }
  page.AddTable("RSS", rows, "rl");
}

}  // namespace dowse::cli
