// The stacks that a recording's totals refer to, with their names. Each file numbers its stacks
// afresh and leaves out the dead ones; here they keep their ids from file to file.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "capture/model.h"

namespace dowse::fleet {

class StackCatalog {
 public:
  enum class Names : uint8_t { kKept, kLeftOut };

  explicit StackCatalog(Names names = Names::kKept) : names_(names) {}

  // Has the tables that name a stack, and what the last source said of the recording.
  const capture::Model& model() const { return model_; }

  // From now on, `source` is another model than before.
  void ChangeSource();

  // Takes in what has come since the last call, such as names.
  void Follow(const capture::Model& source);

  capture::StackId Enter(const capture::Model& source, capture::StackId stack);

  // Stands for all stacks that have been forgotten.
  capture::StackId Overflow();

 private:
  capture::ModuleId EnterModule(const capture::proto::Module& module);
  capture::FrameId EnterFrame(const capture::Model& source, capture::FrameId frame);
  capture::FrameId FrameAt(capture::ModuleId module, uint64_t address, uint32_t offset);
  capture::StackId Extend(capture::StackId caller, capture::FrameId frame);
  capture::StringId Intern(const std::string& text);
  void CopyNames(const capture::Model& source, capture::FrameId from, capture::FrameId to);

  Names names_;
  capture::Model model_;
  absl::flat_hash_map<std::pair<std::string, std::string>, capture::ModuleId> modules_;
  absl::flat_hash_map<std::pair<capture::ModuleId, uint64_t>, capture::FrameId> frames_;
  absl::flat_hash_map<std::pair<capture::StackId, capture::FrameId>, capture::StackId> stacks_;
  absl::flat_hash_map<std::string, capture::StringId> strings_{{"", {}}};

  // By the source's ids. Zero if it has not been entered.
  std::vector<capture::FrameId> source_frames_;
  std::vector<capture::StackId> source_stacks_;
  size_t source_locations_ = 0;
};

}  // namespace dowse::fleet
