#include "cli/launch/held_child.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <filesystem>

#include "cli/commands.h"

namespace dowse::cli {
namespace {

[[noreturn]] void RunChild(int socket, const std::vector<std::string>& command,
                           const std::function<void()>& prepare) {
  char go = 0;
  if (read(socket, &go, 1) != 1) _exit(kExitRunFailed);
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  prepare();
  execvp(words[0], words.data());
  const int error = errno;
  send(socket, &error, sizeof error, MSG_NOSIGNAL);
  _exit(kExitNotFound);
}

}  // namespace

Result<HeldChild> HeldChild::Fork(const std::vector<std::string>& command,
                                  const std::function<void()>& prepare) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return SystemError("cannot start a process");
  HeldChild child;
  child.program_ = command[0];
  child.socket_ = UniqueFd(ends[0]);
  const UniqueFd child_end(ends[1]);
  child.pid_ = fork();
  if (child.pid_ < 0) return SystemError("cannot start a process");
  if (child.pid_ == 0) {
    close(ends[0]);
    RunChild(child_end.get(), command, prepare);
  }
  return child;
}

std::optional<HeldChild::Failure> HeldChild::Release() {
  int error = 0;
  send(socket_.get(), "", 1, MSG_NOSIGNAL);
  if (read(socket_.get(), &error, sizeof error) != sizeof error) return std::nullopt;
  waitpid(pid_, nullptr, 0);
  std::error_code ignored;
  const bool has_slash = program_.find('/') != std::string::npos;
  if (error == ENOENT && std::filesystem::is_regular_file(program_, ignored)) {
    return Failure{
        has_slash
            ? Error("cannot run {}: its interpreter is not found; check its #! line and its line "
                    "endings",
                    program_)
            : Error("cannot run {0}: command not found; for the file here, write ./{0}", program_),
        kExitNotFound};
  }
  if (error == ENOENT && !has_slash)
    return Failure{Error("cannot run {}: command not found", program_), kExitNotFound};
  errno = error;
  return Failure{SystemError("cannot run {}", program_),
                 error == ENOENT ? kExitNotFound : kExitCannotExecute};
}

}  // namespace dowse::cli
