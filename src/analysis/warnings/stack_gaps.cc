#include "analysis/warnings/stack_gaps.h"

#include <vector>

#include "capture/stack_folder.h"
#include "capture/waits.h"

namespace dowse::analysis {

namespace proto = capture::proto;

Gaps GapsIn(const capture::Model& model, const Measurement& measurement, const Sites& sites) {
  std::vector<bool> is_cut(model.stacks.size());
  for (const capture::StackId id : model.stacks.ids()) {
    const capture::Stack& stack = model.stacks[id];
    const capture::Frame& frame = model.frames[stack.frame];
    is_cut[IndexOf(id)] = stack.caller == capture::StackId{}
                              ? frame.is_cut() && !capture::IsWaitMark(frame.address) &&
                                    frame.address != proto::CUT_HOLDER_UNKNOWN &&
                                    frame.address != proto::CUT_BRIEF_WAITS
                              : is_cut[IndexOf(stack.caller)];
  }
  Gaps gaps;
  for (const capture::CellId id : model.cells.ids()) {
    const capture::StackId stack = model.cells[id].stack;
    const double value = measurement.cells[id].value;
    const capture::Frame& leaf = model.frames[model.stacks[stack].frame];
    if (leaf.is_cut() && leaf.address == proto::CUT_NOT_SAMPLED) {
      gaps.unsampled += value;
    } else if (is_cut[IndexOf(stack)]) {
      gaps.cut += value;
    }
    const capture::Frame& site = model.frames[model.stacks[sites.SiteOf(stack).stack].frame];
    if (site.location_count != 0 || site.is_cut() ||
        model.modules[site.module].path() == capture::kGeneratedCode)
      continue;
    // What an interpreter allocates before its first frame is of no interest to its user.
    if (!sites.has_python() || !capture::IsInterpreter(model.modules[site.module].path()))
      gaps.unnamed += value;
  }
  return gaps;
}

}  // namespace dowse::analysis
