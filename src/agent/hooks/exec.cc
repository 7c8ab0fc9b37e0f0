// Every way of starting a program. These run after vfork too, so they change no shared state.
#include <alloca.h>
#include <spawn.h>
#include <unistd.h>

#include <charconv>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "agent/attach/requests.h"
#include "agent/hooks/child_environment.h"
#include "agent/hooks/table.h"
#include "agent/lifecycle.h"
#include "agent/linking/next_function.h"
#include "agent/start_values.h"
#include "agent/state.h"
#include "agent/transport/handshake.h"
#include "wire/executable.h"

namespace dowse::agent {
namespace {

using wire::HelloKind;
using wire::Obstacle;

struct Program {
  int directory = AT_FDCWD;
  const char* path = nullptr;
  bool searches_path = false;
};

Obstacle Inspect(const Program& program) {
  if (program.path == nullptr) return Obstacle::kNone;
  // Preloading would leave a trace in programs that outlive the attach.
  if (inherited.was_attached) return Obstacle::kAttachedParent;
  if (!ScopedDescriptor(SystemCall(SYS_openat, AT_FDCWD, AgentPath(), O_RDONLY | O_CLOEXEC))
           .valid()) {
    return Obstacle::kAgentUnreadable;
  }
  if (program.searches_path)
    return wire::InspectCommand(program.path, FindVariable(environ, "PATH="));
  if (*program.path != '\0') return wire::InspectExecutable(program.directory, program.path);
  std::array<char, 32> path{"/proc/self/fd/"};
  std::to_chars(&path[std::strlen(path.data())], &path.back(), program.directory);
  return wire::InspectExecutable(AT_FDCWD, path.data());
}

// Speaks for a program that will have no agent. With no obstacle, only checks that it could speak.
void SendNotice(HelloKind kind, Obstacle obstacle, char* const* arguments, pid_t spawned = 0) {
  const CollectorSocket socket(inherited.config);
  if (!socket.connected() && kind != HelloKind::kExecFailed) return NoteUnreachedChild();
  if (obstacle == Obstacle::kNone) return;
  const long pid = spawned != 0 ? spawned : SystemCall(SYS_getpid);
  const ScopedDescriptor pidfd(SystemCall(SYS_pidfd_open, pid, 0));
  const wire::Hello hello{.kind = kind,
                          .obstacle = obstacle,
                          .time = Now(),
                          .parent_key = inherited.key,
                          .spawned_pid = spawned};
  socket.Send(hello, arguments, {pidfd.get()});
}

// Calls `start` with the environment that the new program should have. `spawned` is where
// posix_spawn leaves the child's pid; it is null for an exec.
template <typename Start>
int Launch(const Program& program, char* const* arguments, char* const* environment,
           const pid_t* spawned, Start start) {
  EnsureStarted();
  const ExecGuard guard(/*is_exec=*/spawned == nullptr);
  if (!inherited.configured) return start(environment);
  const int32_t only_pid = inherited.config.only_pid;
  // A seccomp filter outlives exec, and might kill the new program for its agent's handshake.
  const bool sandboxed = !MayCallKernel();
  const bool follows =
      !sandboxed && (only_pid == 0 || (spawned == nullptr && only_pid == SystemCall(SYS_getpid)));
  const Obstacle obstacle = follows ? Inspect(program) : Obstacle::kNone;
  const ChildEnvironment child(environment, follows && !wire::RejectsPreload(obstacle)
                                                ? ChildEnvironment::Aim::kWithAgent
                                                : ChildEnvironment::Aim::kWithoutAgent);
  if (sandboxed && only_pid == 0) NoteUnreachedChild();
  if (follows && spawned == nullptr) SendNotice(HelloKind::kUnseenExec, obstacle, arguments);

  if (spawned == nullptr) NoteCpuTime();
  const int result =
      start(inherited.was_attached ? environment : child.Build(alloca(child.bytes_needed())));

  if (follows && spawned == nullptr && obstacle != Obstacle::kNone) {
    SendNotice(HelloKind::kExecFailed, obstacle, nullptr);
  } else if (follows && spawned != nullptr && result == 0) {
    SendNotice(HelloKind::kUnseenSpawn, obstacle, arguments, *spawned);
  }
  return result;
}

template <typename Spawn>
int LaunchSpawn(const Program& program, pid_t* pid, char* const* arguments,
                char* const* environment, Spawn spawn) {
  pid_t unwanted = 0;
  if (pid == nullptr) pid = &unwanted;
  return Launch(program, arguments, environment, pid,
                [&](char* const* variables) { return spawn(pid, variables); });
}

template <typename Spawn>
int LaunchWithPidfd(const Program& program, const int* pidfd, char* const* arguments,
                    char* const* environment, Spawn spawn) {
  return LaunchSpawn(program, nullptr, arguments, environment, [&](pid_t* child, auto* variables) {
    const int error = spawn(variables);
    if (error == 0 && inherited.configured && MayCallKernel()) {
      void* get_pid = FindOnce([] { return FindDefinition("pidfd_getpid", LibcMap()); });
      const int programs_errno = errno;
      *child = reinterpret_cast<pid_t (*)(int)>(get_pid)(*pidfd);
      errno = programs_errno;
    }
    return error;
  });
}

// Gathers the arguments of an execl. `exec` can then read on from `rest`.
template <typename Exec>
int WithArgumentList(const char* first, va_list& rest, Exec exec) {
  va_list counter;
  va_copy(counter, rest);
  size_t count = 0;
  for (const char* word = first; word != nullptr; word = va_arg(counter, const char*)) ++count;
  va_end(counter);
  auto** arguments = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (size_t i = 1; i <= count; ++i) arguments[i] = va_arg(rest, char*);
  return exec(arguments);
}

template <typename Run>
auto WithShellCommand(const char* command, Run run) {
  EnsureStarted();
  const bool follows = inherited.configured && !inherited.was_attached &&
                       inherited.config.only_pid == 0 && MayCallKernel();
  const size_t bytes = follows ? ShellCommandBytes(command) : 0;
  return run(bytes == 0 ? command : BuildShellCommand(command, static_cast<char*>(alloca(bytes))));
}

}  // namespace
}  // namespace dowse::agent

namespace agent = dowse::agent;

extern "C" {

DOWSE_EXPORT int execve(const char* path, char* const arguments[],
                        char* const variables[]) noexcept {
  return agent::Launch(
      {.path = path}, arguments, variables, nullptr,
      [&](char* const* environment) { return DOWSE_NEXT(execve)(path, arguments, environment); });
}

DOWSE_EXPORT int execvpe(const char* file, char* const arguments[],
                         char* const variables[]) noexcept {
  return agent::Launch(
      {.path = file, .searches_path = true}, arguments, variables, nullptr,
      [&](char* const* environment) { return DOWSE_NEXT(execvpe)(file, arguments, environment); });
}

DOWSE_EXPORT int fexecve(int fd, char* const arguments[], char* const variables[]) noexcept {
  return agent::Launch({fd, ""}, arguments, variables, nullptr, [&](char* const* environment) {
    return DOWSE_NEXT(fexecve)(fd, arguments, environment);
  });
}

DOWSE_EXPORT int execveat(int directory, const char* path, char* const arguments[],
                          char* const variables[], int flags) noexcept {
  return agent::Launch(
      {directory, path}, arguments, variables, nullptr, [&](char* const* environment) {
        return DOWSE_NEXT_OR(execveat, -1)(directory, path, arguments, environment, flags);
      });
}

DOWSE_EXPORT int execv(const char* path, char* const arguments[]) noexcept {
  return execve(path, arguments, environ);
}

DOWSE_EXPORT int execvp(const char* file, char* const arguments[]) noexcept {
  return execvpe(file, arguments, environ);
}

DOWSE_EXPORT int execl(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result =
      agent::WithArgumentList(first, rest, [&](char** all) { return execv(path, all); });
  va_end(rest);
  return result;
}

DOWSE_EXPORT int execlp(const char* file, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result =
      agent::WithArgumentList(first, rest, [&](char** all) { return execvp(file, all); });
  va_end(rest);
  return result;
}

DOWSE_EXPORT int execle(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = agent::WithArgumentList(
      first, rest, [&](char** all) { return execve(path, all, va_arg(rest, char* const*)); });
  va_end(rest);
  return result;
}

DOWSE_EXPORT int posix_spawn(pid_t* pid, const char* path,
                             const posix_spawn_file_actions_t* actions,
                             const posix_spawnattr_t* attributes, char* const arguments[],
                             char* const variables[]) {
  return agent::LaunchSpawn(
      {.path = path}, pid, arguments, variables, [&](pid_t* child, auto* environment) {
        return DOWSE_NEXT(posix_spawn)(child, path, actions, attributes, arguments, environment);
      });
}

DOWSE_EXPORT int posix_spawnp(pid_t* pid, const char* file,
                              const posix_spawn_file_actions_t* actions,
                              const posix_spawnattr_t* attributes, char* const arguments[],
                              char* const variables[]) {
  return agent::LaunchSpawn({.path = file, .searches_path = true}, pid, arguments, variables,
                            [&](pid_t* child, auto* environment) {
                              return DOWSE_NEXT(posix_spawnp)(child, file, actions, attributes,
                                                              arguments, environment);
                            });
}

DOWSE_EXPORT int pidfd_spawn(int* pidfd, const char* path,
                             const posix_spawn_file_actions_t* actions,
                             const posix_spawnattr_t* attributes, char* const arguments[],
                             char* const variables[]) {
  return agent::LaunchWithPidfd({.path = path}, pidfd, arguments, variables,
                                [&](auto* environment) {
                                  return DOWSE_NEXT_OR(pidfd_spawn, ENOSYS)(
                                      pidfd, path, actions, attributes, arguments, environment);
                                });
}

DOWSE_EXPORT int pidfd_spawnp(int* pidfd, const char* file,
                              const posix_spawn_file_actions_t* actions,
                              const posix_spawnattr_t* attributes, char* const arguments[],
                              char* const variables[]) {
  return agent::LaunchWithPidfd({.path = file, .searches_path = true}, pidfd, arguments, variables,
                                [&](auto* environment) {
                                  return DOWSE_NEXT_OR(pidfd_spawnp, ENOSYS)(
                                      pidfd, file, actions, attributes, arguments, environment);
                                });
}

DOWSE_EXPORT int system(const char* command) {
  return agent::WithShellCommand(command,
                                 [](const char* text) { return DOWSE_NEXT(system)(text); });
}

DOWSE_EXPORT FILE* popen(const char* command, const char* mode) {
  return agent::WithShellCommand(command,
                                 [&](const char* text) { return DOWSE_NEXT(popen)(text, mode); });
}

}  // extern "C"
