// The part of a Feed that turns stack copies into stacks, and teaches the agent their rules.
#include <algorithm>
#include <span>

#include "collector/feed.h"

namespace dowse::collector {
namespace {

namespace proto = capture::proto;
using capture::FrameId;
using unwind::Ending;
using wire::RecordKind;

constexpr size_t kJobsPerBatch = 512;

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

void Feed::Resolve(std::vector<SlowRecord>& records, UnwinderPool& pool) {
  std::ranges::stable_sort(records, {},
                           [](const SlowRecord& record) { return record.header->time; });
  std::vector<UnwindJob> jobs(std::min(records.size(), kJobsPerBatch));
  std::vector<Stream*> askers;
  std::vector<FrameId> frames;
  const auto finish_batch = [&] {
    pool.Run(std::span(jobs).first(askers.size()));
    for (size_t i = 0; i < askers.size(); ++i) {
      wire::StackCopyRecord& record = *jobs[i].record;
      Learn(jobs[i], frames);
      if (record.ticket != 0) askers[i]->reader.Answer(record.ticket);
      // The record is our own copy, and carries the result to its turn in this spent field.
      if (record.address != 0) record.ticket = IndexOf(StackOf(jobs[i], frames));
    }
    askers.clear();
  };

  for (const auto& [header, stream] : records) {
    const auto* module = reinterpret_cast<const wire::ModuleRecord*>(header);
    if (header->kind() == RecordKind::kModuleUnload) {
      modules_.Unload(module->start);
    } else if (header->kind() == RecordKind::kModuleLoad) {
      if (!modules_.Load(*module, ledger_.binaries.Find(pid_, executable_.get(), *module)))
        NoteCorruption();
    } else {
      jobs[askers.size()].record = reinterpret_cast<wire::StackCopyRecord*>(header);
      jobs[askers.size()].mappings = modules_.Snapshot();
      askers.push_back(stream);
      if (askers.size() == jobs.size()) finish_batch();
    }
  }
  finish_batch();
}

void Feed::Learn(const UnwindJob& job, std::vector<FrameId>& frames) {
  frames.clear();
  for (const unwind::Frame& frame : job.frames) {
    if (frame.mapping == nullptr) {
      frames.push_back(job.record->address != 0
                           ? ledger_.tree.FrameAt(ledger_.binaries.GeneratedCode(), frame.address)
                           : FrameId{});
      continue;
    }
    const uint64_t stamp = frame.mapping->is_permanent ? wire::kPermanentStamp
                                                       : wire::StampAfter(job.record->unload_count);
    // Only a permanent module is sure to be what the rule was made for.
    if (const wire::WalkRule* known = rules_.Find(frame.address, stamp);
        known != nullptr && frame.mapping->is_permanent) {
      frames.push_back(static_cast<FrameId>(known->frame));
      continue;
    }
    const capture::ModuleId module{frame.mapping->module};
    frames.push_back(frame.mapping->is_agent ? FrameId{}
                                             : ledger_.tree.FrameAt(module, NamedAddress(frame)));
    if (!end_time_) rules_.Publish(frame.address, stamp, ReduceForAgent(frame.rule, frames.back()));
  }
}

capture::StackId Feed::StackOf(const UnwindJob& job, const std::vector<FrameId>& frames) {
  constexpr size_t kHalf = wire::kMaxFrames / 2;
  StackTree& tree = ledger_.tree;
  // The agent's own frames come first, and do not count towards the limit.
  const std::span shown(
      std::ranges::find_if(frames, [](FrameId frame) { return frame != FrameId{}; }), frames.end());
  capture::StackId stack = tree.Extend({}, StackTree::FrameOf(CutOf(job)));
  for (size_t left = shown.size(); left != 0; --left) {
    if (shown.size() - left == kHalf && left > kHalf) {
      stack = tree.Extend(stack, StackTree::FrameOf(proto::CUT_FRAMES_OMITTED));
      left = kHalf;
    }
    stack = tree.Extend(stack, shown[left - 1]);
  }
  return stack;
}

}  // namespace dowse::collector
