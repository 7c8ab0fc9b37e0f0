#include "collector/output/renumbering.h"

#include <utility>

namespace dowse::collector {

using capture::FrameId;
using capture::LabelSetId;
using capture::ModuleId;
using capture::StackId;

Renumbering::Renumbering(FileTables& tables) : tables_(tables) {
  tables.update = {};
  tables.threads.StartOver();
  old_modules_ = tables.modules.StartOver();
  old_tree_ = tables.tree.StartOver();
  old_names_ = tables.names.StartOver();
  old_label_sets_ = tables.event_log.StartOver();
  modules_ = decltype(modules_)(old_modules_.size());
  frames_ = decltype(frames_)(old_tree_.frames.size());
  stacks_ = decltype(stacks_)(old_tree_.stacks.size());
  label_sets_ = decltype(label_sets_)(old_label_sets_.size());
}

ModuleId Renumbering::Keep(ModuleId module) {
  if (module != ModuleId{} && modules_[module] == ModuleId{})
    modules_[module] = tables_.modules.Keep(old_modules_[module]);
  return modules_[module];
}

FrameId Renumbering::Keep(FrameId frame) {
  FrameId& kept = frames_[frame];
  if (frame == FrameId{} || kept != FrameId{}) return kept;
  const auto& [address, module, offset] = old_tree_.frames[frame];
  // Several pieces of generated code may have been at one address.
  kept = module == ModuleId{} || !old_modules_[module].key.empty()
             ? tables_.tree.FrameAt(Keep(module), address, offset)
             : tables_.tree.AddFrame(Keep(module), address, offset);
  if (const auto name = old_names_.find(frame); name != old_names_.end())
    tables_.names.Add(kept, name->second);
  return kept;
}

StackId Renumbering::Keep(StackId stack) {
  for (StackId at = stack; at != StackId{} && stacks_[at] == StackId{};
       at = old_tree_.stacks[at].first)
    unkept_.push_back(at);
  for (; !unkept_.empty(); unkept_.pop_back()) {
    const auto [caller, frame] = old_tree_.stacks[unkept_.back()];
    stacks_[unkept_.back()] = tables_.tree.Extend(stacks_[caller], Keep(frame));
  }
  return stacks_[stack];
}

LabelSetId Renumbering::Keep(LabelSetId labels) {
  if (labels != LabelSetId{} && label_sets_[labels] == LabelSetId{}) {
    const auto& [parent, key, value] = old_label_sets_[labels];
    label_sets_[labels] = tables_.event_log.WithLabel(Keep(parent), key, value);
  }
  return label_sets_[labels];
}

}  // namespace dowse::collector
