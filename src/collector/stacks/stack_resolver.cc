#include "collector/stacks/stack_resolver.h"

#include <algorithm>
#include <utility>

#include "collector/events/event_parts.h"

namespace dowse::collector {

StackResolver::StackResolver(capture::ProcessId process, pid_t pid, UniqueFd executable,
                             wire::SharedMemory& memory, const Options& options, const Clock& clock,
                             FileTables& tables)
    : clock_(clock),
      tree_(tables.tree),
      modules_(process, pid, std::move(executable), tables.modules,
               options.cpu_period_ns != 0 ? &tables.update : nullptr),
      generated_code_(pid, options.is_attaching ? std::nullopt : std::optional(clock.unix_start()),
                      tables.modules, tables.tree, tables.names),
      frame_numbers_(tables.tree),
      builder_(options.cpu_period_ns != 0, tables.tree, generated_code_),
      copies_(pid, memory, modules(), {modules(), tables.modules, clock}, frame_numbers_, builder_,
              resolved_),
      blocked_(pid, options.leaf_only, {modules(), tables.modules, clock}, builder_) {}

bool StackResolver::ResolveEarly(std::vector<EarlyRecord>& records, UnwinderPool& pool) {
  using wire::RecordKind;
  if (!resolved_.empty()) resolved_.clear();
  if (records.empty()) return true;
  // Whatever the clock did, each ring's copies must stay in their order.
  for (const EarlyRecord* before = nullptr; EarlyRecord & record : records) {
    const bool follows = before != nullptr && before->ring == record.ring;
    record.order = std::max(record.header->time, follows ? before->order : 0);
    before = &record;
  }
  std::ranges::stable_sort(records, {}, &EarlyRecord::order);
  bool is_sound = true;
  for (const auto& [header, ring, order] : records) {
    if (header->kind() == RecordKind::kStackCopy) {
      is_sound &= copies_.Add(*reinterpret_cast<wire::StackCopyRecord*>(header), ring, pool);
    } else if (header->kind() == RecordKind::kAddresses) {
      resolved_[header] = builder_.StackOf(header->As<wire::AddressesRecord>(), modules());
    } else if (header->kind() == RecordKind::kModuleLoad) {
      is_sound &= modules_.Load(header->As<wire::ModuleRecord>(), clock_.Nanoseconds(header->time));
    } else if (header->kind() == RecordKind::kModuleUnload) {
      modules_.Unload(header->As<wire::ModuleUnloadRecord>());
    } else {
      const auto& event = header->As<wire::EventRecord>();
      generated_code_.Name(event.first, event.second, EventParts(event).message);
    }
  }
  copies_.Finish(pool);
  return is_sound;
}

std::optional<capture::StackId> StackResolver::StackOf(const wire::AllocationRecord& record,
                                                       WalkedStack& walked) {
  if (!walked.Apply(record.stack, &record + 1, frame_numbers_, generated_code_, tree_))
    return std::nullopt;
  return walked.id();
}

std::optional<capture::StackId> StackResolver::StackOf(const wire::WalkedStackRecord& record,
                                                       WalkedStack& walked) {
  if (!walked.Apply(record.stack, &record + 1, frame_numbers_, generated_code_, tree_))
    return std::nullopt;
  if (record.was_interrupted == 0 || !walked.ends_in_agent()) return walked.id();
  return tree_.Extend(walked.id(), capture::StackTree::FrameOf(capture::proto::CUT_IN_AGENT));
}

void StackResolver::BeginCarryOver(Renumbering& renumbering, uint64_t time_ns) {
  frame_numbers_.CarryOver(renumbering, modules());
  modules_.CarryOver(renumbering, time_ns);
  builder_.StartOver();
  copies_.ForgetModules();
  blocked_.ForgetModules();
}

}  // namespace dowse::collector
