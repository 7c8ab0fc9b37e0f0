// Decides, before an exec, whether the agent can be preloaded into a program. The launcher and the
// agent's exec hooks both ask, so this allocates nothing and is safe after vfork.
#pragma once

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <string_view>

#include "arch/elf.h"
#include "arch/system_call.h"
#include "wire/elf_reader.h"
#include "wire/session.h"

namespace dowse::wire {

// These loaders fail, or complain on the program's stderr, if LD_PRELOAD names the agent.
constexpr bool RejectsPreload(Obstacle obstacle) {
  return obstacle == Obstacle::kOtherArchitecture || obstacle == Obstacle::kAgentUnreadable;
}

// A source for elf_reader.h, in which addresses are offsets. What lies past the end reads as zeros.
struct OpenFile {
  long fd;

  template <typename T>
  std::optional<T> Read(uint64_t offset) const {
    T value{};
    if (arch::SystemCall(SYS_pread64, fd, &value, sizeof value, offset) <= 0) return std::nullopt;
    return value;
  }
};

inline Obstacle InspectElf(OpenFile file, const Elf64_Ehdr& header) {
  if (!elf::Is64Bit(header) || header.e_machine != arch::kElfMachine)
    return Obstacle::kOtherArchitecture;
  Elf64_Phdr dynamic{};
  for (unsigned i = 0; i < header.e_phnum; ++i) {
    const auto segment = file.Read<Elf64_Phdr>(elf::SegmentOffset(header, i));
    if (!segment) return Obstacle::kNone;
    if (segment->p_type == PT_DYNAMIC) dynamic = *segment;
    if (segment->p_type == PT_INTERP) return Obstacle::kNone;
  }
  // The loader, run as a program, has no interpreter either. Only it has a library name.
  const elf::DynamicSection section =
      elf::ReadDynamicSection(file, dynamic.p_offset, std::min<uint64_t>(dynamic.p_filesz, 1024),
                              [](uint64_t value) { return value; });
  return section.library_name ? Obstacle::kNone : Obstacle::kStatic;
}

// Follows `#!` lines, as the kernel does. A file that cannot be read has no known obstacle.
inline Obstacle InspectExecutable(int directory, const char* path, int scripts_left = 4) {
  struct stat status {};
  if (arch::SystemCall(SYS_newfstatat, directory, path, &status, 0) < 0 ||
      !S_ISREG(status.st_mode)) {
    return Obstacle::kNone;
  }
  const bool changes_identity =
      ((status.st_mode & S_ISUID) != 0 && status.st_uid != arch::SystemCall(SYS_getuid)) ||
      ((status.st_mode & S_ISGID) != 0 && status.st_gid != arch::SystemCall(SYS_getgid));
  Obstacle obstacle = changes_identity ? Obstacle::kSetuid : Obstacle::kNone;
  const long fd = arch::SystemCall(SYS_openat, directory, path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return obstacle;

  std::array<char, 256> start{};
  arch::SystemCall(SYS_read, fd, start.data(), start.size() - 1);
  Elf64_Ehdr header;
  std::memcpy(&header, start.data(), sizeof header);
  if (elf::HasMagic(header)) {
    if (const Obstacle found = InspectElf({fd}, header); found != Obstacle::kNone) obstacle = found;
  } else if (start[0] == '#' && start[1] == '!' && scripts_left > 0) {
    char* interpreter = &start[2] + std::strspn(&start[2], " \t");
    interpreter[std::strcspn(interpreter, " \t\n")] = '\0';
    obstacle = InspectExecutable(AT_FDCWD, interpreter, scripts_left - 1);
  }
  arch::SystemCall(SYS_close, fd);
  return obstacle;
}

// As InspectExecutable, for the file that execvp would choose.
inline Obstacle InspectCommand(const char* command, const char* search_path) {
  if (std::strchr(command, '/') != nullptr) return InspectExecutable(AT_FDCWD, command);
  const size_t command_length = std::strlen(command);
  for (const char* entry = search_path != nullptr ? search_path : "/bin:/usr/bin";; ++entry) {
    const size_t length = std::strcspn(entry, ":");
    if (std::array<char, 1024> path{}; length + command_length + 2 <= path.size()) {
      std::memcpy(path.data(), entry, length);
      if (length != 0) path[length] = '/';
      std::memcpy(&path[length != 0 ? length + 1 : 0], command, command_length + 1);
      if (arch::SystemCall(SYS_faccessat, AT_FDCWD, path.data(), X_OK) == 0) {
        return InspectExecutable(AT_FDCWD, path.data());
      }
    }
    entry += length;
    if (*entry == '\0') return Obstacle::kNone;
  }
}

}  // namespace dowse::wire
