// The part of a Pipeline that turns stack copies into stacks, and teaches the agent their rules.
#include <algorithm>
#include <span>

#include "arch/registers.h"
#include "collector/processes/pipeline.h"
#include "process/threads.h"
#include "wire/rule_step.h"

namespace dowse::collector {
namespace {

namespace proto = capture::proto;
using capture::FrameId;
using unwind::Ending;
using wire::RecordKind;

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

// Trampolines are returned into without having made a call, so stepping back leaves them.
uint64_t NamedAddress(const unwind::Frame& frame) {
  using Kind = unwind::FrameRule::Kind;
  const bool is_trampoline = frame.rule != nullptr && (frame.rule->kind == Kind::kSignal ||
                                                       frame.rule->kind == Kind::kContextRoot);
  return frame.address - frame.mapping->bias + (is_trampoline ? 1 : 0);
}

}  // namespace

void Pipeline::Resolve(std::vector<SlowRecord>& records, UnwinderPool& pool) {
  std::ranges::stable_sort(records, {},
                           [](const SlowRecord& record) { return record.header->time; });
  std::vector<FrameId> frames;
  const auto settle = [&](const wire::StackCopyRecord& record, uint32_t ring, proto::Cut cut) {
    if (IsRuleRequest(record)) return rings_.Answer(ring, record.ticket);
    if (record.was_interrupted != 0 && !frames.empty() && frames[0] == FrameId{})
      frames[0] = capture::StackTree::FrameOf(proto::CUT_IN_AGENT);
    resolved_[&record.header] = StackOf(cut, frames);
  };
  std::vector<uint32_t> askers;
  const auto finish_batch = [&] {
    const std::span<UnwindJob> jobs = pool.Finish();
    for (size_t i = 0; i < jobs.size(); ++i) {
      const auto announced = jobs[i].mappings;
      if (!IsRuleRequest(*jobs[i].record)) CrossUnannounced(jobs[i]);
      Learn(jobs[i], *announced, frames);
      settle(*jobs[i].record, askers[i], CutOf(jobs[i]));
    }
    askers.clear();
  };

  for (const auto& [header, ring] : records) {
    const auto* module = reinterpret_cast<const wire::ModuleRecord*>(header);
    auto* copy = reinterpret_cast<wire::StackCopyRecord*>(header);
    if (header->kind() == RecordKind::kModuleUnload) {
      modules_.Unload(reinterpret_cast<const wire::ModuleUnloadRecord*>(header)->address);
    } else if (header->kind() == RecordKind::kModuleLoad) {
      LoadModule(*module);
    } else if (header->kind() == RecordKind::kEvent) {
      const auto& event = *reinterpret_cast<const wire::EventRecord*>(header);
      generated_code_.Name(event.first, event.second, EventParts(event).message);
    } else if (header->kind() == RecordKind::kAddresses) {
      resolved_[header] = StackOf(*reinterpret_cast<const wire::AddressesRecord*>(header));
    } else if (FollowRules(*copy, frames)) {
      settle(*copy, ring, proto::CUT_NONE);
    } else {
      pool.Add(*copy, modules_.Snapshot());
      askers.push_back(ring);
      if (askers.size() == kJobsPerBatch) finish_batch();
    }
  }
  finish_batch();
}

// A starting program sends thousands of copies, and the sooner they are answered the fewer follow.
// Nearly all need only the rules that the agent uses, which are ten times as fast as the full ones.
bool Pipeline::FollowRules(const wire::StackCopyRecord& record, std::vector<FrameId>& frames) {
  const unwind::StackCopy stack = StackIn(record);
  arch::FrameRegisters at{record.registers[arch::kPc], record.registers[arch::kSp],
                          record.registers[arch::kFp]};
  uint64_t address = at.pc;
  for (frames.clear();;) {
    wire::WalkRule rule = rules_.Find(address, wire::StampAfter(record.unload_count));
    if (rule.step == wire::Step::kUnknown) {
      const unwind::Mapping* mapping = modules_.At(address);
      if (mapping == nullptr || mapping->call_frames == nullptr) return false;
      rule = Publish({address, mapping, &mapping->call_frames->RuleAt(address - mapping->bias)},
                     record);
    }
    frames.push_back(agent_frames_.FrameOf(rule.frame));
    if (rule.step == wire::Step::kRoot) return true;
    if (rule.step != wire::Step::kFromSp && rule.step != wire::Step::kFromFp) return false;
    if (uintptr_t fp_slot = 0; !wire::StepOut(rule, stack, at, fp_slot) || at.pc == 0) return false;
    address = at.pc - 1;
  }
}

void Pipeline::LoadModule(const wire::ModuleRecord& record) {
  FoundModule module = ledger_.binaries.Find(pid_, executable_.get(), record);
  // Once the main thread has ended, /proc tells of the process only by another.
  if (module.binary == nullptr) {
    if (const auto tids = process::ThreadsOf(pid_); tids.size() > 1)
      module = ledger_.binaries.Find(tids[1], executable_.get(), record);
  }
  if (!modules_.Load(record, module)) return NoteCorruption();
  AddMappingRow(*modules_.At(record.start), ledger_.clock.Nanoseconds(record.header.time));
}

void Pipeline::AddMappingRow(const unwind::Mapping& mapping, uint64_t time_ns) {
  if (ledger_.options.cpu_period_ns == 0) return;
  proto::Mapping& row = *ledger_.update.add_mappings();
  row.set_process(IndexOf(account_.process));
  row.set_module(mapping.module);
  row.set_time_ns(time_ns);
  row.set_start(mapping.start);
  row.set_end(mapping.end);
  row.set_bias(mapping.bias);
}

FrameId Pipeline::FrameOf(const unwind::Frame& frame) {
  if (frame.mapping == nullptr) return generated_code_.FrameAt(frame.address);
  if (frame.mapping->is_agent) return {};
  // Time is summed by function, which in a stripped binary only the unwind tables can tell.
  const uint64_t address = NamedAddress(frame);
  const bool needs_start =
      ledger_.options.cpu_period_ns != 0 && frame.mapping->call_frames != nullptr;
  const uint64_t start = needs_start ? frame.mapping->call_frames->FunctionStart(address) : 0;
  return ledger_.tree.FrameAt(capture::ModuleId{frame.mapping->module}, address,
                              start != 0 ? address - start : 0);
}

capture::StackId Pipeline::StackOf(const wire::AddressesRecord& record) {
  std::vector<FrameId> frames;
  for (uint64_t address : std::span(reinterpret_cast<const uint64_t*>(&record + 1),
                                    (record.header.operand() - sizeof record) / 8)) {
    const unwind::Mapping* mapping = modules_.At(address);
    // A program may give functions' own addresses as well as return addresses.
    if (record.was_interrupted == 0 && mapping != nullptr && mapping->call_frames != nullptr &&
        mapping->call_frames->FunctionStart(address - mapping->bias) != address - mapping->bias) {
      --address;
    }
    frames.push_back(FrameOf({address, mapping, nullptr}));
  }
  if (record.was_interrupted != 0 && frames == std::vector{FrameId{}})
    frames[0] = capture::StackTree::FrameOf(proto::CUT_IN_AGENT);
  return StackOf(proto::CUT_NONE, frames);
}

wire::WalkRule Pipeline::Publish(const unwind::Frame& frame, const wire::StackCopyRecord& record) {
  const unwind::Mapping& mapping = *frame.mapping;
  const wire::WalkRule rule = ReduceForAgent(frame.rule, agent_frames_.NumberOf(FrameOf(frame)));
  rules_.Publish(
      frame.address,
      mapping.is_permanent ? wire::kPermanentStamp : wire::StampAfter(record.unload_count), rule);
  ++ledger_.rules_published;
  return rule;
}

// A thread that cannot wait for an answer sends its stack without announcing what is on it.
void Pipeline::CrossUnannounced(UnwindJob& job) {
  size_t stranger =
      std::ranges::find(job.frames, nullptr, &unwind::Frame::mapping) - job.frames.begin();
  if (stranger == job.frames.size()) return;
  if (std::exchange(unload_count_, job.record->unload_count) != job.record->unload_count)
    all_modules_.Forget();
  all_modules_.Follow(modules_);
  // Generated code may be called from such a library as well.
  for (; stranger < job.frames.size(); ++stranger) {
    const unwind::Frame& frame = job.frames[stranger];
    if (frame.mapping != nullptr || !all_modules_.Find(pid_, frame.address)) continue;
    UnwindJob again{job.record, all_modules_.Snapshot()};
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
    job = std::move(again);
  }
}

// Nothing would retire the rules of a module that the agent does not know to be there.
void Pipeline::Learn(const UnwindJob& job, const AddressSpace::Mappings& announced,
                 std::vector<FrameId>& frames) {
  frames.clear();
  const bool has_only_announced = job.mappings.get() == &announced;
  for (const unwind::Frame& frame : job.frames) {
    const unwind::Mapping* then =
        has_only_announced ? frame.mapping : unwind::MappingAt(announced, frame.address);
    if (then != nullptr && frame.mapping != nullptr && then->module == frame.mapping->module) {
      const wire::WalkRule known =
          rules_.Find(frame.address, wire::StampAfter(job.record->unload_count));
      frames.push_back(agent_frames_.FrameOf(
          (known.step != wire::Step::kUnknown ? known : Publish(frame, *job.record)).frame));
    } else if (!IsRuleRequest(*job.record)) {
      frames.push_back(FrameOf(frame));
    }
  }
}

capture::StackId Pipeline::StackOf(proto::Cut cut, std::vector<FrameId>& frames) {
  constexpr size_t kHalf = wire::kMaxFrames / 2;
  std::erase(frames, FrameId{});
  if (frames.size() > wire::kMaxFrames) {
    frames[kHalf] = capture::StackTree::FrameOf(proto::CUT_FRAMES_OMITTED);
    frames.erase(frames.begin() + kHalf + 1, frames.end() - kHalf);
  }
  if (cut != proto::CUT_NONE) frames.push_back(capture::StackTree::FrameOf(cut));

  // Most of it is what the last copy had.
  capture::StackId stack{};
  for (size_t depth = 0; depth < frames.size(); ++depth) {
    const FrameId frame = frames[frames.size() - 1 - depth];
    if (depth == last_copied_.size() || last_copied_[depth].first != frame) {
      last_copied_.resize(depth);
      last_copied_.emplace_back(frame, ledger_.tree.Extend(stack, frame));
    }
    stack = last_copied_[depth].second;
  }
  return stack;
}

}  // namespace dowse::collector
