#include "capture/stack_folder.h"

#include <vector>

#include "base/text.h"

namespace dowse::capture {

bool IsInterpreter(std::string_view path) {
  std::string_view name = BaseName(path);
  if (name.starts_with("lib")) name.remove_prefix(3);
  return name == "python" || name.starts_with("python3") || name.starts_with("platform-python");
}

void StackFolder::AddModule(const proto::Module& module) {
  if (frames_ == InterpreterFrames::kFolded && module.path() == kPythonCode) {
    kinds_.Add(Kind::kInterpreted);
  } else {
    kinds_.Add(IsInterpreter(module.path()) ? Kind::kInterpreter : Kind::kOther);
  }
}

void StackFolder::AddStack(StackId caller, FrameId frame) {
  const Row above = rows_[caller];
  if (above.is_folded) {
    rows_.Add({Extend(above.id, frame), true});
  } else if (KindOf(frame) == Kind::kInterpreted) {
    rows_.Add({Extend(Fold(above.id), frame), true});
  } else {
    rows_.Add({model_.stacks.Add({above.id, frame}), false});
  }
}

StackId StackFolder::Fold(StackId native) {
  std::vector<StackId> missing;
  for (; native != StackId{} && !folded_.contains(native); native = model_.stacks[native].caller)
    missing.push_back(native);
  StackId folded = folded_[native];
  for (; !missing.empty(); missing.pop_back()) {
    const auto [caller, frame] = model_.stacks[missing.back()];
    const bool is_unchanged = folded == caller && KindOf(frame) != Kind::kInterpreter;
    folded = folded_[missing.back()] = is_unchanged ? missing.back() : Extend(folded, frame);
  }
  return folded;
}

StackId StackFolder::Extend(StackId caller, FrameId frame) {
  if (KindOf(frame) == Kind::kInterpreter) return caller;
  const auto [entry, is_new] = extended_.try_emplace({caller, frame});
  if (is_new) entry->second = model_.stacks.Add({caller, frame});
  return entry->second;
}

}  // namespace dowse::capture
