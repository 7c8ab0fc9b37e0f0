// Takes the tables from one file to the next.
//
// Each file numbers its modules, frames, stacks and label sets afresh. Whoever holds such an id
// exchanges it here, which enters its row into the new file. All that nobody asks for is forgotten.
#pragma once

#include "collector/output/file_tables.h"

namespace dowse::collector {

class Renumbering {
 public:
  // Empties the tables and their update.
  explicit Renumbering(FileTables& tables);

  capture::ModuleId Keep(capture::ModuleId module);
  capture::FrameId Keep(capture::FrameId frame);
  capture::StackId Keep(capture::StackId stack);
  capture::LabelSetId Keep(capture::LabelSetId labels);

  // Zero unless it has been kept.
  capture::FrameId IfKept(capture::FrameId frame) const { return frames_[frame]; }

 private:
  FileTables& tables_;

  // What the old ids meant.
  ModuleTable::Modules old_modules_;
  capture::StackTree::Rows old_tree_;
  GeneratedNames::Names old_names_;
  Table<capture::LabelSetId, capture::EventLog::LabelSet> old_label_sets_;

  // From old ids to new.
  Table<capture::ModuleId, capture::ModuleId> modules_;
  Table<capture::FrameId, capture::FrameId> frames_;
  Table<capture::StackId, capture::StackId> stacks_;
  Table<capture::LabelSetId, capture::LabelSetId> label_sets_;
  std::vector<capture::StackId> unkept_;  // Kept for its memory.
};

}  // namespace dowse::collector
