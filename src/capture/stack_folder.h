// Gives a file's stacks their ids in the model, and folds the interpreter's own frames away.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string_view>
#include <utility>

#include "capture/model.h"

namespace dowse::capture {

// Python's own C functions, in stacks that have Python frames to speak for them.
enum class InterpreterFrames : uint8_t { kFolded, kShown };

// By its name. The functions of a program that has the interpreter built in are its user's too.
bool IsInterpreter(std::string_view path);

class StackFolder {
 public:
  StackFolder(Model& model, InterpreterFrames frames) : model_(model), frames_(frames) {}

  // Call these two for the file's rows, in their order. `caller` is a row of the file.
  void AddModule(const proto::Module& module);
  void AddStack(StackId caller, FrameId frame);

  size_t rows() const { return rows_.size(); }
  StackId IdOf(StackId row) const { return rows_[row].id; }

 private:
  enum class Kind : uint8_t { kOther, kInterpreter, kInterpreted };
  struct Row {
    StackId id{};
    bool is_folded = false;
  };

  Kind KindOf(FrameId frame) const { return kinds_[model_.frames[frame].module]; }
  StackId Fold(StackId native);
  StackId Extend(StackId caller, FrameId frame);

  Model& model_;
  InterpreterFrames frames_;
  Table<ModuleId, Kind> kinds_;
  Table<StackId, Row> rows_;
  absl::flat_hash_map<StackId, StackId> folded_;
  absl::flat_hash_map<std::pair<StackId, FrameId>, StackId> extended_;
};

}  // namespace dowse::capture
