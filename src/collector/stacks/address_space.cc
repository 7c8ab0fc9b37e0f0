#include "collector/stacks/address_space.h"

#include <algorithm>

namespace dowse::collector {

bool AddressSpace::Load(const wire::ModuleRecord& record, const FoundModule& module) {
  if (record.start >= record.end || mappings_->size() == kMaxModulesPerProcess) return false;
  Mappings& mappings = Remove(record.start, record.end);
  mappings.insert(std::ranges::upper_bound(mappings, record.start, {}, &unwind::Mapping::start),
                  {.start = record.start,
                   .end = record.end,
                   .bias = record.bias,
                   .call_frames = module.binary != nullptr ? &module.binary->call_frames : nullptr,
                   .module = IndexOf(module.id),
                   .is_permanent = record.is_permanent != 0,
                   .is_agent = record.is_agent != 0});
  binaries_.insert(module.binary);
  return true;
}

void AddressSpace::CarryOver(Renumbering& renumbering) {
  mappings_ = std::make_shared<Mappings>(*mappings_);
  absl::flat_hash_set<const unwind::CallFrames*> loaded;
  for (unwind::Mapping& mapping : *mappings_) {
    mapping.module = IndexOf(renumbering.Keep(capture::ModuleId{mapping.module}));
    loaded.insert(mapping.call_frames);
  }
  absl::erase_if(binaries_, [&](const std::shared_ptr<OpenBinary>& binary) {
    return binary == nullptr || !loaded.contains(&binary->call_frames);
  });
}

AddressSpace::Mappings& AddressSpace::Remove(uint64_t start, uint64_t end) {
  if (mappings_.use_count() > 1) mappings_ = std::make_shared<Mappings>(*mappings_);
  std::erase_if(*mappings_, [=](const unwind::Mapping& mapping) {
    return mapping.start < end && start < mapping.end;
  });
  return *mappings_;
}

}  // namespace dowse::collector
