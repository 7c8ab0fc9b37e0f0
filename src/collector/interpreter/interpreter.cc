#include "collector/interpreter/interpreter.h"

#include <span>
#include <utility>

namespace dowse::collector {

using wire::InterpretedFrame;

std::unique_ptr<Interpreter> Interpreter::Of(const wire::InterpreterFacts& facts,
                                             FileTables& tables, const StackBuilder& builder) {
  const size_t layout = facts.layout;
  if (layout == 0 || layout > python::kLayouts.size()) return nullptr;
  return std::make_unique<Interpreter>(facts, python::kLayouts[layout - 1], tables, builder);
}

Interpreter::Interpreter(const wire::InterpreterFacts& facts, const python::Layout& layout,
                         FileTables& tables, const StackBuilder& builder)
    : layout_(layout),
      codes_(tables.tree, tables.modules, tables.names),
      blocked_(facts, layout, codes_),
      weaver_(tables.tree, tables.modules, builder) {}

bool Interpreter::Take(const wire::RecordHeader& record, RingState& ring) {
  if (record.kind() == wire::RecordKind::kCode)
    return record.operand() >= sizeof(wire::CodeRecord) &&
           TakeCode(record.As<wire::CodeRecord>(), ring.unfinished_code);
  return record.operand() >= sizeof(wire::InterpretedStackRecord) &&
         TakeStack(record.As<wire::InterpretedStackRecord>(), ring);
}

InterpretedStackId Interpreter::Root(bool is_cut) {
  if (!is_cut) return {};
  return weaver_.Extend({.frame = capture::StackTree::FrameOf(capture::proto::CUT_FRAMES_OMITTED)});
}

bool Interpreter::TakeStack(const wire::InterpretedStackRecord& record, RingState& ring) {
  const std::span frames(reinterpret_cast<const InterpretedFrame*>(&record + 1),
                         (record.header.operand() - sizeof record) / sizeof(InterpretedFrame));
  if (record.kept_frames >= ring.path.size() ||
      record.kept_frames + frames.size() > wire::kMaxInterpretedFrames)
    return false;
  ring.path.resize(record.kept_frames + 1);
  if (record.kept_frames == 0) ring.path[0] = Root(record.is_cut != 0);
  for (const InterpretedFrame& frame : frames) {
    ring.path.push_back(weaver_.Extend(
        {ring.path.back(), codes_.FrameAt(frame.code, frame.position), frame.is_entry != 0}));
  }
  return true;
}

bool Interpreter::TakeCode(const wire::CodeRecord& record, RawCode& code) {
  if (record.is_first != 0) code = {record.first_line, record.first_position};
  if (record.part > wire::CodePart::kLines ||
      sizeof record + record.piece_bytes > record.header.operand())
    return false;
  RawCode::Part& part = code.parts[static_cast<size_t>(record.part)];
  if (part.bytes.size() + record.piece_bytes > wire::kMaxCodePartBytes) return false;
  part.bytes.append(reinterpret_cast<const char*>(&record + 1), record.piece_bytes);
  part.letter_bytes = record.letter_bytes;
  if (record.is_last != 0)
    codes_.Add(record.address, PythonCode(std::exchange(code, {}), layout_.minor));
  return true;
}

capture::StackId Interpreter::WeaveBlocked(capture::StackId native, pid_t tid, int memory) {
  if (!weaver_.HasEvaluator(native)) return native;
  const std::span<const InterpretedFrame> frames = blocked_.Read(tid, memory);
  InterpretedStackId stack = Root(frames.size() == wire::kMaxInterpretedFrames);
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    stack = weaver_.Extend(
        {stack, blocked_.codes().FrameAt(frame->code, frame->position), frame->is_entry != 0});
  }
  return weaver_.Weave(native, stack);
}

void Interpreter::CarryOver(Renumbering& renumbering) {
  codes_.ForgetFrames();
  blocked_.codes().Clear();
  const StackWeaver::Calls old = weaver_.StartOver();
  for (RingState& ring : rings_) {
    InterpretedStackId caller{};
    for (InterpretedStackId& stack : ring.path) {
      if (stack == InterpretedStackId{}) continue;
      caller = stack =
          weaver_.Extend({caller, renumbering.Keep(old[stack].frame), old[stack].is_entry});
    }
  }
}

uint64_t Interpreter::held_bytes() const {
  return codes_.held_bytes() + blocked_.codes().held_bytes() + weaver_.held_bytes();
}

void DescribeInterpreter(const wire::InterpreterFacts& interpreter,
                         capture::proto::Process& facts) {
  const unsigned version = interpreter.version;
  if (version == 0 || interpreter.layout != 0) return;
  facts.set_python_pools(interpreter.hides_objects != 0);
  facts.set_unknown_python(version == 1 ? "3.8 or older"
                                        : fmt::format("{}.{}", version >> 8U, version & 0xffU));
}

}  // namespace dowse::collector
