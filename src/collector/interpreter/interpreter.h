// All that the rest of the collector knows of the interpreter in one process.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "collector/interpreter/blocked_frames.h"
#include "collector/interpreter/stack_weaver.h"
#include "wire/records.h"

namespace dowse::collector {

class Interpreter {
 public:
  // What one ring's earlier records have established.
  struct RingState {
    std::vector<InterpretedStackId> path{1};  // At each depth from zero.
    RawCode unfinished_code;
  };

  // Null unless the agent has found one that is known.
  static std::unique_ptr<Interpreter> Of(const wire::InterpreterFacts& facts, FileTables& tables,
                                         const StackBuilder& builder);
  Interpreter(const wire::InterpreterFacts& facts, const python::Layout& layout, FileTables& tables,
              const StackBuilder& builder);

  // It lasts as long as the interpreter.
  RingState& AddRing() { return rings_.emplace_back(); }

  // False if the record makes no sense.
  bool Take(const wire::RecordHeader& record, RingState& ring);

  // Each adds the interpreted frames to a native stack: of a ring's record, or of a blocked thread.
  capture::StackId Weave(capture::StackId native, const RingState& ring) {
    return weaver_.Weave(native, ring.path.back());
  }
  capture::StackId WeaveBlocked(capture::StackId native, pid_t tid, int memory);

  void CarryOver(Renumbering& renumbering);
  uint64_t held_bytes() const;

 private:
  bool TakeStack(const wire::InterpretedStackRecord& record, RingState& ring);
  bool TakeCode(const wire::CodeRecord& record, RawCode& code);
  InterpretedStackId Root(bool is_cut);

  const python::Layout& layout_;
  CodeTable codes_;
  BlockedFrames blocked_;
  StackWeaver weaver_;
  std::deque<RingState> rings_;
};

// Also for one that is not known.
void DescribeInterpreter(const wire::InterpreterFacts& interpreter, capture::proto::Process& facts);

}  // namespace dowse::collector
