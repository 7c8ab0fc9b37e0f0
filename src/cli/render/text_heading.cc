// The first two lines of a report: what was recorded, how it ended, and how exactly.
#include <algorithm>
#include <cstring>

#include "base/units.h"
#include "cli/render/page.h"

namespace dowse::cli {
namespace {

namespace proto = capture::proto;

class HeadingWriter {
 public:
  HeadingWriter(Page& page, const analysis::Profile& profile,
                std::span<const capture::ProcessId> ranked)
      : page_(page), profile_(profile), ranked_(ranked) {}

  void Write() {
    if (model_.start.has_import()) return AddImportHeading();
    if (!model_.start.targets().empty() && profile_.scope.selection().pids.empty())
      return AddAttachHeading();
    // The command's ending is that of the last program that its process ran.
    const proto::Process* first = &model_.processes[std::ranges::min(ranked_)].facts;
    const proto::Process* last = first;
    for (const capture::ProcessId id : model_.processes.ids()) {
      const proto::Process& facts = model_.processes[id].facts;
      if (facts.parent() == last->id() && facts.pid() == last->pid()) last = &facts;
    }
    const bool is_whole = profile_.scope.selection().pids.empty();
    const std::string command =
        is_whole ? capture::CommandLineOf(model_.start.command()) : capture::TitleOf(*last);
    const uint64_t end_ns =
        std::max(last->end_ns() != 0 ? last->end_ns() : model_.duration_ns, first->start_ns());
    page_.text += fmt::format(
        "{}\n{} after {}{}\n", terminal_.Bold(Shortened(Printable(command), terminal_.width())),
        EndingInWords(*last), FormatDuration(end_ns - (is_whole ? 0 : first->start_ns())),
        Method());
  }

 private:
  void AddAttachHeading() {
    const std::string title = ranked_.size() == 1
                                  ? capture::TitleOf(model_.processes[ranked_[0]].facts)
                                  : "attach " + model_.start.targets();
    const proto::Process& only = model_.processes[ranked_[0]].facts;
    const uint64_t end_ns = only.end_ns() != 0 ? only.end_ns() : model_.duration_ns;
    page_.text += fmt::format(
        "{}\n{} {}{}\n", terminal_.Bold(Shortened(Printable(title), terminal_.width())),
        ranked_.size() == 1 ? fmt::format("pid {}, {} after", only.pid(), EndingInWords(only))
                            : Counted(ranked_.size(), "process", "processes") + " over",
        FormatDuration(ranked_.size() == 1 ? end_ns - std::min(end_ns, only.start_ns())
                                           : model_.duration_ns),
        Method());
  }

  void AddImportHeading() {
    const proto::Process& first = model_.processes[ranked_[0]].facts;
    std::string title = capture::CommandLineOf(first.command());
    if (title.empty() && first.pid() > 0) title = fmt::format("pid {}", first.pid());
    if (ranked_.size() > 1) title = Counted(ranked_.size(), "process", "processes");
    if (ranked_.size() > 1 && first.summary() != proto::SUMMARY_NONE)
      title = capture::CommandLineOf(model_.start.command());
    if (!title.empty())
      page_.text += terminal_.Bold(Shortened(Printable(title), terminal_.width())) + "\n";
    page_.text += fmt::format(
        "imported from {}{}{}\n", Printable(model_.start.import().format()),
        model_.duration_ns != 0 ? ", over " + FormatDuration(model_.duration_ns) : "",
        profile_.scope.IsExact() || model_.start.import().has_no_unit() ? "" : Method());
  }

  std::string Method() const {
    if (!profile_.scope.IsVisible() || analysis::IsTime(profile_.measurement.metric)) return "";
    if (profile_.scope.IsExact()) {
      if (profile_.WarnsOf(analysis::Warning::Subject::kUnseenHeap)) return "; not all was seen";
      return profile_.WarnsOf(analysis::Warning::Subject::kOtherMemory)
                 ? "; malloc's blocks recorded exactly"
                 : "; every allocation recorded";
    }
    uint64_t interval = 0;
    for (const capture::ProcessId id : ranked_)
      interval = std::max(interval, model_.processes[id].facts.mean_interval());
    if (interval == 0) return "; records were lost";
    return fmt::format("; sampled about every {} (± is a 95% interval)",
                       FormatBytes(static_cast<double>(interval)));
  }

  Page& page_;
  const Terminal& terminal_ = page_.terminal;
  const analysis::Profile& profile_;
  const capture::Model& model_ = profile_.model();
  std::span<const capture::ProcessId> ranked_;
};

}  // namespace

std::string EndingInWords(const proto::Process& facts) {
  const char* name =
      facts.ending() == proto::ENDING_SIGNAL ? sigabbrev_np(facts.ending_code()) : nullptr;
  return name != nullptr ? fmt::format("{} (SIG{})", capture::EndingOf(facts), name)
                         : capture::EndingOf(facts);
}

void AddHeading(Page& page, const analysis::Profile& profile,
                std::span<const capture::ProcessId> ranked) {
  HeadingWriter(page, profile, ranked).Write();
}

}  // namespace dowse::cli
