#include "collector/stacks/copy_unwinder.h"

#include <algorithm>
#include <span>

#include "arch/registers.h"
#include "wire/rule_step.h"

namespace dowse::collector {
namespace {

namespace proto = capture::proto;
using capture::FrameId;
using unwind::Ending;

constexpr size_t kJobsPerBatch = 512;

bool IsRuleRequest(const wire::StackCopyRecord& record) {
  return record.purpose == wire::CopyPurpose::kRuleRequest;
}

proto::Cut CutOf(const UnwindJob& job) {
  switch (job.ending) {
    case Ending::kRoot:
      return proto::CUT_NONE;
    case Ending::kNoInformation:
      return proto::CUT_NO_UNWIND_INFO;
    case Ending::kBinaryMissing:
      return proto::CUT_BINARY_MISSING;
    case Ending::kUnsupportedRule:
      return proto::CUT_UNSUPPORTED_RULE;
    default:
      return job.record->holds_whole_stack != 0 ? proto::CUT_LEFT_THE_STACK
                                                : proto::CUT_STACK_TOO_LARGE;
  }
}

}  // namespace

bool CopyUnwinder::Add(wire::StackCopyRecord& record, uint32_t ring, UnwinderPool& pool) {
  BaseCopy* base = record.becomes_base != 0 ? &bases_[ring] : nullptr;
  const std::optional<unwind::StackCopy> stack =
      base != nullptr ? base->Apply(record) : StackIn(record);
  frames_.clear();
  if (!stack) return Conclude(record, ring, proto::CUT_LEFT_THE_STACK), false;
  if (FollowRules(record, *stack, base)) return Conclude(record, ring, proto::CUT_NONE), true;
  pool.Add(record, *stack, modules_.Snapshot());
  job_rings_.push_back(ring);
  if (job_rings_.size() == kJobsPerBatch) Finish(pool);
  return true;
}

void CopyUnwinder::ForgetModules() {
  all_modules_.Forget();
  for (auto& [ring, base] : bases_) base.ForgetSteps();
}

uint64_t CopyUnwinder::held_bytes() const {
  uint64_t bytes = rules_.held_bytes();
  for (const auto& [ring, base] : bases_) bytes += base.held_bytes();
  return bytes;
}

void CopyUnwinder::Finish(UnwinderPool& pool) {
  const std::span<UnwindJob> jobs = pool.Finish();
  for (size_t i = 0; i < jobs.size(); ++i) {
    const auto announced = jobs[i].mappings;
    if (!IsRuleRequest(*jobs[i].record)) CrossUnannounced(jobs[i]);
    Learn(jobs[i], *announced);
    Conclude(*jobs[i].record, job_rings_[i], CutOf(jobs[i]));
  }
  job_rings_.clear();
}

void CopyUnwinder::Conclude(const wire::StackCopyRecord& record, uint32_t ring, proto::Cut cut) {
  if (IsRuleRequest(record)) {
    ++requests_answered_;
    return rules_.Answer(ring, record.ticket);
  }
  if (record.was_interrupted != 0 && !frames_.empty() && frames_[0] == FrameId{})
    frames_[0] = capture::StackTree::FrameOf(proto::CUT_IN_AGENT);
  resolved_[&record.header] = builder_.StackOf(cut, frames_);
}

// A starting program sends thousands of copies, and the sooner they are answered the fewer follow.
// Nearly all need only the rules that the agent uses, which are ten times as fast as the full ones.
bool CopyUnwinder::FollowRules(const wire::StackCopyRecord& record, unwind::StackCopy stack,
                               BaseCopy* base) {
  arch::FrameRegisters at{record.registers[arch::kPc], record.registers[arch::kSp],
                          record.registers[arch::kFp]};
  at.set_link(record.registers[arch::kReturnColumn]);
  std::span<const BaseCopy::Step> outer;
  steps_.clear();
  for (uint64_t address = at.pc; outer.empty(); address = at.pc - 1) {
    wire::WalkRule rule = rules_.Find(address, wire::StampAfter(record.unload_count));
    if (rule.step == wire::Step::kUnknown) {
      const unwind::Mapping* mapping = modules_.At(address);
      if (mapping == nullptr || mapping->call_frames == nullptr) return false;
      rule = Publish({address, mapping, &mapping->call_frames->RuleAt(address - mapping->bias)},
                     record);
    }
    steps_.push_back({at, frame_numbers_.FrameOf(rule.frame)});
    if (rule.step == wire::Step::kRoot) break;
    if (rule.step != wire::Step::kFromSp && rule.step != wire::Step::kFromFp) return false;
    if (uintptr_t fp_slot = 0; !wire::StepOut(rule, stack, at, fp_slot) || at.pc == 0) return false;
    if (base != nullptr) outer = base->StepsTo(at);
  }
  for (const BaseCopy::Step& step : steps_) frames_.push_back(step.frame);
  for (size_t left = outer.size(); left != 0; --left) frames_.push_back(outer[left - 1].frame);
  if (base != nullptr) base->SetSteps(steps_, outer.size());
  return true;
}

wire::WalkRule CopyUnwinder::Publish(const unwind::Frame& frame,
                                     const wire::StackCopyRecord& record) {
  const unwind::Mapping& mapping = *frame.mapping;
  const wire::WalkRule rule =
      ReduceForAgent(frame.rule, frame_numbers_.NumberOf(builder_.FrameOf(frame)));
  rules_.Publish(
      frame.address,
      mapping.is_permanent ? wire::kPermanentStamp : wire::StampAfter(record.unload_count), rule);
  return rule;
}

// A thread that cannot wait for an answer sends its stack without announcing what is on it.
void CopyUnwinder::CrossUnannounced(UnwindJob& job) {
  size_t stranger =
      std::ranges::find(job.frames, nullptr, &unwind::Frame::mapping) - job.frames.begin();
  if (stranger == job.frames.size()) return;
  if (std::exchange(unload_count_, job.record->unload_count) != job.record->unload_count)
    all_modules_.Forget();
  all_modules_.Refresh();
  // Generated code may be called from such a library as well.
  for (; stranger < job.frames.size(); ++stranger) {
    const unwind::Frame& frame = job.frames[stranger];
    if (frame.mapping != nullptr || !all_modules_.Find(pid_, frame.address)) continue;
    UnwindJob again{job.record, job.stack, all_modules_.Snapshot()};
    again.Run();
    // An inner library may have been unloaded since.
    const auto is_same = [](const unwind::Frame& left, const unwind::Frame& right) {
      return left.address == right.address &&
             (left.mapping != nullptr ? left.mapping->module : 0) ==
                 (right.mapping != nullptr ? right.mapping->module : 0);
    };
    if (again.frames.size() <= stranger ||
        !std::ranges::equal(std::span(job.frames).first(stranger),
                            std::span(again.frames).first(stranger), is_same))
      return;
    again.own_bytes = std::move(job.own_bytes);
    job = std::move(again);
  }
}

// Nothing would retire the rules of a module that the agent does not know to be there.
void CopyUnwinder::Learn(const UnwindJob& job, const AddressSpace::Mappings& announced) {
  frames_.clear();
  const bool has_only_announced = job.mappings.get() == &announced;
  for (const unwind::Frame& frame : job.frames) {
    const unwind::Mapping* then =
        has_only_announced ? frame.mapping : unwind::MappingAt(announced, frame.address);
    if (then != nullptr && frame.mapping != nullptr && then->module == frame.mapping->module) {
      const wire::WalkRule known =
          rules_.Find(frame.address, wire::StampAfter(job.record->unload_count));
      frames_.push_back(frame_numbers_.FrameOf(
          (known.step != wire::Step::kUnknown ? known : Publish(frame, *job.record)).frame));
    } else if (!IsRuleRequest(*job.record)) {
      frames_.push_back(builder_.FrameOf(frame));
    }
  }
}

}  // namespace dowse::collector
