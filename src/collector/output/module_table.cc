#include "collector/output/module_table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <mutex>
#include <utility>

#include "arch/pages.h"
#include "elf/runtime.h"
#include "process/facts.h"
#include "process/loaded_image.h"
#include "process/mappings.h"
#include "wire/attach_request.h"
#include "wire/shared_memory.h"

namespace dowse::collector {
namespace {

using File = std::shared_ptr<const elf::Binary>;

constexpr size_t kMostUnusedFiles = 256;
constexpr off_t kLargestSnapshot = 2 << 20;

UniqueFd Duplicate(int fd) { return UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }

// Plug-ins get rebuilt in place while their host runs, so small ones are copied.
UniqueFd Snapshot(UniqueFd file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || status.st_size > kLargestSnapshot) return file;
  UniqueFd copy(memfd_create("dowse-library", MFD_CLOEXEC));
  off_t offset = 0;
  const bool copied = sendfile(copy.get(), file.get(), &offset, status.st_size) == status.st_size;
  return copied ? std::move(copy) : std::move(file);
}

// All recordings in this process share what has been worked out about a file. Anybody can forge a
// build id, so that is not the key.
std::shared_ptr<OpenBinary> Share(const File& file, const std::string& identity) {
  if (identity.empty()) return std::make_shared<OpenBinary>(file);
  static std::mutex mutex;
  static absl::flat_hash_map<std::string, std::weak_ptr<OpenBinary>> cache;
  const std::lock_guard lock(mutex);
  absl::erase_if(cache, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<OpenBinary>& entry = cache[identity + file->path()];
  std::shared_ptr<OpenBinary> binary = entry.lock();
  if (binary == nullptr || !binary->file->Unchanged())
    entry = binary = std::make_shared<OpenBinary>(file);
  return binary;
}

// Tries each place where the file may be. A name proves nothing: the file may have been upgraded,
// or the process may live in a container.
class Search {
 public:
  Search(pid_t pid, const wire::ModuleRecord& record, std::string build_id)
      : pid_(pid),
        record_(record),
        build_id_(std::move(build_id)),
        path_(reinterpret_cast<const char*>(&record + 1), record.path_bytes) {}

  File Run(int executable) {
    if (record_.is_executable != 0) {
      if (File file = Try(Duplicate(executable))) return file;
    }
    // An injected agent has no file that would outlive its process.
    if (record_.is_agent != 0) {
      if (File file = Try(OpenRegularFile(LibraryPath(wire::kLibraryFileName)))) return file;
    }
    if (path_.find('/') != std::string::npos) {
      const char* start = path_.starts_with('/') ? "root" : "cwd/";
      if (File file = Try(OpenRegularFile(fmt::format("/proc/{}/{}{}", pid_, start, path_))))
        return file;
      if (File file = Try(OpenRegularFile(path_))) return file;
    }
    if (const auto mapped = process::FileMappedAt(pid_, record_.start)) {
      path_ = mapped->path;
      if (File file = Try(OpenRegularFile(mapped->link))) return file;
      if (File file = mapped->deleted ? nullptr : Try(OpenRegularFile(path_))) return file;
    }
    if (path_.empty()) path_ = process::PathOf(executable);
    return Check(
        elf::Binary::Open(process::CopyLoadedImage(pid_, record_.start, record_.bias), path_));
  }

  const std::string& path() const { return path_; }
  const std::string& identity() const { return identity_; }

 private:
  File Try(UniqueFd fd) {
    if (!fd.valid()) return nullptr;
    const std::string identity = elf::FileIdentity(fd.get());
    std::string path = process::PathOf(fd.get());
    if (record_.is_permanent == 0) fd = Snapshot(std::move(fd));
    File file = Check(elf::Binary::Open(std::move(fd), std::move(path)));
    if (file != nullptr) identity_ = identity;
    return file;
  }

  File Check(File file) const {
    const bool matches = file != nullptr &&
                         file->build_id().substr(0, record_.build_id.size()) == build_id_ &&
                         file->loaded_bytes() == record_.end - record_.start;
    return matches ? std::move(file) : nullptr;
  }

  pid_t pid_;
  const wire::ModuleRecord& record_;
  std::string build_id_;
  std::string path_;
  std::string identity_;
};

bool IsInSystemFolder(std::string_view path) {
  return !path.starts_with("/usr/local/") &&
         std::ranges::any_of(std::array{"/usr/", "/lib", "/bin/", "/sbin/"},
                             [&](const char* start) { return path.starts_with(start); });
}

}  // namespace

FoundModule ModuleTable::Find(pid_t pid, int executable, const wire::ModuleRecord& record) {
  const std::string build_id(record.build_id.begin(),
                             record.build_id.begin() + record.build_id_bytes);
  const auto is_usable = [this](capture::ModuleId id) {
    return modules_[id].binary != nullptr && modules_[id].binary->file->Unchanged();
  };
  if (const auto known = ids_.find(build_id); known != ids_.end() && is_usable(known->second)) {
    return {known->second, modules_[known->second].binary};
  }
  Search search(pid, record, build_id);
  const File file = search.Run(executable);
  const std::string key = build_id.empty() ? "file " + search.identity() + search.path() : build_id;
  capture::ModuleId& id = ids_[key];
  if (id == capture::ModuleId{}) {
    const std::string& path = file != nullptr ? file->path() : search.path();
    id = Add(key, path, file != nullptr ? file->build_id() : build_id, record.is_executable != 0,
             IsInSystemFolder(path) ? process::DistributionOf(pid) : "");
  }
  if (!is_usable(id)) {
    modules_[id].binary = file != nullptr ? Share(file, search.identity()) : nullptr;
    ++opened_since_closing_;
  }
  return {id, modules_[id].binary};
}

capture::ModuleId ModuleTable::Add(std::string key, const std::string& path,
                                   const std::string& build_id, bool is_executable,
                                   const std::string& distribution) {
  capture::proto::Module& row = *update_.add_modules();
  row.set_path(path);
  row.set_build_id(build_id);
  row.set_is_executable(is_executable);
  row.set_distribution(distribution);
  return modules_.Add({row, std::move(key)});
}

capture::ModuleId ModuleTable::PythonCode() {
  const std::string key(64, 'p');  // Longer than a build id.
  capture::ModuleId& id = ids_[key];
  if (id == capture::ModuleId{}) id = Add(key, capture::kPythonCode, "", false);
  return id;
}

FoundModule ModuleTable::FindMapped(pid_t pid, const std::string& path, ino_t inode,
                                    wire::ModuleRecord& record) {
  UniqueFd fd = OpenRegularFile(fmt::format("/proc/{}/root{}", pid, path));
  // The process may have gone.
  if (struct stat status{};
      !fd.valid() && stat(path.c_str(), &status) == 0 && status.st_ino == inode)
    fd = OpenRegularFile(path);
  const File file = elf::Binary::Open(std::move(fd), path);
  if (file == nullptr) return {};
  record.start += file->first_address() % kPageBytes;
  record.end = record.start + file->loaded_bytes();
  record.bias = record.start - file->first_address();
  record.is_agent = path.ends_with(wire::kAgentFileName) || path.ends_with(wire::kLibraryFileName);
  record.build_id_bytes = file->build_id().copy(reinterpret_cast<char*>(record.build_id.data()),
                                                record.build_id.size());
  struct {
    wire::ModuleRecord record;
    std::array<char, wire::kMaxPathBytes> path;
  } named{record};
  named.record.path_bytes = path.copy(named.path.data(), named.path.size());
  return Find(pid, -1, named.record);
}

bool ModuleTable::IsGo(int executable) {
  const auto [entry, is_new] = is_go_.try_emplace(elf::FileIdentity(executable));
  if (const File file = is_new ? elf::Binary::Open(Duplicate(executable), "") : nullptr)
    entry->second = elf::DetectRuntime(*file, /*looks_for_allocator=*/false) == elf::Runtime::kGo;
  return entry->second;
}

File ModuleTable::FileOf(capture::ModuleId module) const {
  return modules_[module].binary != nullptr ? modules_[module].binary->file : nullptr;
}

void ModuleTable::CloseUnused() {
  if (opened_since_closing_ < kMostUnusedFiles) return;
  opened_since_closing_ = 0;
  for (const capture::ModuleId id : modules_.ids()) {
    if (modules_[id].binary.use_count() == 1) modules_[id].binary = nullptr;
  }
}

ModuleTable::Modules ModuleTable::StartOver() {
  ids_.clear();
  kept_.clear();
  is_go_.clear();
  opened_since_closing_ = 0;
  return std::exchange(modules_, {});
}

capture::ModuleId ModuleTable::Keep(Module module) {
  *update_.add_modules() = module.row;
  kept_.push_back(module.binary);
  const capture::ModuleId id = modules_.Add(std::move(module));
  if (!modules_[id].key.empty()) ids_[modules_[id].key] = id;
  return id;
}

uint64_t ModuleTable::held_bytes() const {
  constexpr uint64_t kPerModule = 512;
  uint64_t bytes = modules_.size() * kPerModule;
  for (const capture::ModuleId id : modules_.ids())
    bytes += modules_[id].binary != nullptr ? sizeof(OpenBinary) : 0;
  return bytes;
}

}  // namespace dowse::collector
