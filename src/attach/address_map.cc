#include "attach/address_map.h"

#include <sys/stat.h>

#include <algorithm>

#include "arch/instructions.h"
#include "attach/target.h"
#include "process/facts.h"
#include "process/loaded_image.h"
#include "wire/attach_request.h"

namespace dowse::attach {

Result<AddressMap> AddressMap::Of(pid_t tid, TableCache& cache) {
  // The memory is opened first. If it can still be read later, there has been no exec since.
  AddressMap map(tid, cache);
  map.ReadObjects();
  DOWSE_TRY(map.FindLibc());
  return map;
}

AddressMap AddressMap::WithoutLibc(pid_t tid, TableCache& cache) {
  AddressMap map(tid, cache);
  map.ReadObjects();
  return map;
}

void AddressMap::ReadObjects() {
  regions_ = process::RegionsOf(tid_);
  for (const process::Region& region : regions_) {
    if (region.offset != 0 || (region.path.empty() && !region.is_vdso)) continue;
    // In a small file, several segments begin in the first page.
    if (!objects_.empty() && region.start < mappings_.back().end &&
        region.inode == objects_.back().region.inode)
      continue;
    // Reading a mere data file, or a device, could block or have effects.
    const auto is_its_code = [&](const process::Region& other) {
      return other.is_code && other.inode == region.inode && other.start >= region.start;
    };
    const std::span<const process::Region> rest(&region, std::to_address(regions_.cend()));
    const auto run_end = std::ranges::find_if(rest.subspan(1), [&](const auto& other) {
      return other.inode != region.inode && other.inode != 0;
    });
    if (std::none_of(rest.begin(), run_end, is_its_code)) continue;
    const auto image = process::LoadedImage::At(memory_, region.start);
    if (!image) continue;
    // The one before may have been a plain mapping of a library's file.
    if (!mappings_.empty()) mappings_.back().end = std::min(mappings_.back().end, region.start);
    mappings_.push_back({region.start, image->range().end, image->bias(), nullptr,
                         static_cast<uint32_t>(objects_.size())});
    objects_.push_back({region, *image, FindRole(region, *image)});
  }
  // The loader has such code too, and so has a static program. For some CPUs only the vDSO has.
  const auto search = [this](const auto& is_wanted) {
    for (auto object = objects_.rbegin(); object != objects_.rend(); ++object) {
      if (libc_.signal_return == 0 && is_wanted(*object))
        libc_.signal_return = object->image.FindCode(memory_, arch::kSignalReturnCode);
    }
  };
  search([](const Object& object) { return object.region.is_vdso; });
  search([](const Object& object) { return object.role == Role::kLibc; });
  search([](const Object& /*object*/) { return true; });
}

Role AddressMap::FindRole(const process::Region& region, const process::LoadedImage& image) const {
  const auto defines = [&](const char* name) {
    return image.FindFunction(memory_, name).has_value();
  };
  if (region.path.starts_with(fmt::format("/memfd:{}", wire::kLibraryFileName)) ||
      defines("dowse_agent_obey"))
    return Role::kAgent;
  // Before 2.34, libpthread and libdl are libraries of their own.
  if (defines("gnu_get_libc_version") || defines("__pthread_initialize_minimal") ||
      defines("_dlfcn_hook"))
    return Role::kLibc;
  if (defines("_dl_debug_state")) return Role::kLoader;
  if (!defines("malloc")) return Role::kOther;
  const auto program = process::ProgramBehindLoader(tid_);
  return region.path.starts_with(program ? program->path : process::ExecutablePathOf(tid_))
             ? Role::kProgramWithAllocator
             : Role::kAllocator;
}

Status AddressMap::FindLibc() {
  // With dlmopen there are more. Later mappings get lower addresses, so the last is the first.
  const auto found = std::find_if(objects_.rbegin(), objects_.rend(), [this](const Object& object) {
    return object.role == Role::kLibc && object.image.FindFunction(memory_, "gnu_get_libc_version");
  });
  if (found == objects_.rend()) return absl::UnavailableError("it has not loaded glibc");
  const process::LoadedImage& image = found->image;
  const auto find = [&](const char* name) {
    return image.FindFunction(memory_, name).value_or(process::AddressRange{});
  };
  const bool is_old = find("dlopen").start == 0;
  libc_ = {find(is_old ? "_dl_addr" : "dladdr").start,
           find(is_old ? "__libc_dlopen_mode" : "dlopen").start,
           find(is_old ? "__libc_dlsym" : "dlsym").start,
           find("dlerror").start,
           find("__errno_location").start,
           find("__register_atfork").start,
           libc_.signal_return,
           find("dl_iterate_phdr")};
  for (const Object& object : objects_) {
    if (object.role != Role::kLibc) continue;
    // Under --locks, the usual name leads to the hook.
    for (const char* name : {"pthread_mutex_lock", "__pthread_mutex_lock"}) {
      if (const auto code = object.image.FindFunction(memory_, name))
        libc_.locks_mutex.push_back(*code);
    }
  }
  const uint64_t added_in_2_17 = find("secure_getenv").start;
  if (!memory_.Read<char>(image.range().start))
    return absl::UnavailableError("it keeps starting other programs. Attach to the last of them");
  if (std::min({libc_.dladdr, libc_.dlopen, libc_.dlsym, libc_.errno_location,
                libc_.register_atfork, libc_.signal_return, added_in_2_17}) == 0)
    return Error("its glibc is older than 2.17. Run it with a newer one");
  if (const uint64_t state = find("__libc_dlerror_result").start, error = find("errno").start;
      state != 0 && error != 0)
    libc_.dlerror_from_errno = static_cast<int64_t>(state - error);
  OpenTables(mappings_[objects_.rend() - found - 1]);
  return {};
}

uint64_t AddressMap::AgentEntry() const {
  uint64_t entry = 0;
  for (const Object& object : objects_) {
    const bool is_plain_mapping =
        object.region.is_code && object.region.path.starts_with("/memfd:");
    const auto found = object.role == Role::kAgent && !is_plain_mapping
                           ? object.image.FindFunction(memory_, "dowse_agent_obey")
                           : std::nullopt;
    // Of several, the one that exports its hooks is in charge.
    if (found && (entry == 0 || object.image.FindFunction(memory_, "malloc"))) entry = found->start;
  }
  return entry;
}

const process::Region* AddressMap::RegionAt(uint64_t address) const {
  const auto after = std::ranges::upper_bound(regions_, address, {}, &process::Region::start);
  return after != regions_.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

const process::Region* AddressMap::MainStack() const {
  const auto found = std::ranges::find_if(regions_, &process::Region::is_main_stack);
  return found != regions_.end() ? &*found : nullptr;
}

bool AddressMap::Knows(uint64_t address) const {
  const process::Region* region = RegionAt(address);
  return region != nullptr && region->is_code;
}

bool AddressMap::OpenTables(const unwind::Mapping& mapping) {
  const process::Region& region = objects_[mapping.module].region;
  auto& tables =
      (*cache_)[fmt::format("{} {} {}", region.inode, region.path, mapping.end - mapping.start)];
  if (tables == nullptr) {
    UniqueFd file = OpenRegularFile(fmt::format("/proc/{}/root{}", tid_, region.path));
    if (struct stat status{}; fstat(file.get(), &status) != 0 || status.st_ino != region.inode)
      file = process::CopyLoadedImage(tid_, mapping.start, mapping.bias);
    const auto binary = elf::Binary::Open(std::move(file), region.path);
    if (binary == nullptr) return false;
    tables = std::make_unique<unwind::CallFrames>(binary);
    tables->RuleAt(binary->first_address());
  }
  mappings_[mapping.module].call_frames = tables.get();
  return true;
}

}  // namespace dowse::attach
