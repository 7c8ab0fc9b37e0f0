#include "attach/attacher.h"

#include <thread>

#include "attach/injection.h"
#include "attach/thread_search.h"
#include "attach/wake_signal.h"
#include "process/facts.h"
#include "process/pidfd.h"
#include "ptrace/helper.h"
#include "wire/listening.h"

namespace dowse::attach {
namespace {

using namespace std::chrono_literals;
using wire::Reply;

constexpr auto kBetweenSignals = 100us;

Status StatusOf(const Result<Reply>& reply) {
  DOWSE_TRY(reply.status());
  switch (*reply) {
    case Reply::kDone:
    case Reply::kNotLoaded:  // So there was nothing to detach.
      return {};
    case Reply::kBusy:
      return absl::AlreadyExistsError("another dowse is recording it. Stop that recording first");
    case Reply::kNotNow:
      return NoSafeMoment();
    case Reply::kOtherVersion:
      return Error(
          "it holds the agent of another version of dowse. Use that version, or restart it");
    case Reply::kSandboxed:
      return ForbiddenBySeccomp();
    default:
      return Error("its agent cannot reach dowse. It may have no descriptor or address space left");
  }
}

// Runs the search in a helper. `listen` gets the sockets that it makes in the process.
Result<Answer> SearchInHelper(const Target& target, Injection injection, TableCache& tables,
                              ptrace::Deadline deadline,
                              const std::function<void(UniqueFd)>& listen) {
  // Read here, so that the tables are still known for the next process.
  auto map = AddressMap::Of(process::LiveThreadOf(target.pid), tables);
  if (!map.ok()) return process::HasExited(target.pidfd.get()) ? Gone() : map.status();
  ptrace::Helper helper([&](ptrace::Parent& parent) {
    if (listen) {
      injection.take_socket = [&](UniqueFd socket) {
        if (wire::Listen(socket.get(), injection.request.config.socket_id))
          parent.Send({.descriptor = std::move(socket)});
      };
    }
    const Result<Answer> found =
        ThreadSearch(target, injection, tables, *std::move(map)).Run(deadline, parent);
    const Answer answer = found.value_or(Answer{});
    parent.Send({found.status(), {reinterpret_cast<const char*>(&answer), sizeof answer}});
  });
  ptrace::Message message;
  while ((message = helper.Receive()).descriptor.valid()) listen(std::move(message.descriptor));
  DOWSE_TRY(message.status);
  Answer answer;
  message.bytes.copy(reinterpret_cast<char*>(&answer), sizeof answer);
  return answer;
}

}  // namespace

Result<uint64_t> Attacher::Send(const Target& target, wire::AttachRequest request,
                                ProcessPatches& patches, std::chrono::milliseconds patience) {
  const ptrace::Deadline deadline = ptrace::Now() + patience;
  DOWSE_TRY(CheckProgram(target.pid));
  const pid_t tid = process::LiveThreadOf(target.pid);
  request.config.collector_uid = process::UidAsSeenBy(tid, geteuid());
  Status status = may_ptrace_ ? CheckPtrace(target.pid)
                              : absl::PermissionDeniedError(
                                    "it is not prepared. Start it with libdowse.so.1 in "
                                    "LD_PRELOAD, or leave out --no-ptrace");
  if (status.ok()) {
    std::function<void(UniqueFd)> listen;
    if (const ino_t network = process::NamespaceOf(tid, "net");
        request.verb == wire::Verb::kAttach && network != process::NamespaceOf(getpid(), "net"))
      listen = [this, network](UniqueFd socket) { listen_(std::move(socket), network); };
    const auto search = [&] {
      return SearchInHelper(target, {payload_, request, patches, target.pid}, tables_,
                            ptrace::Now() + patience, listen);
    };
    Result<Answer> answer = search();
    if (answer.status() == ptrace::HelperHung()) answer = search();
    status = answer.ok() ? StatusOf(answer->reply) : answer.status();
    if (status.ok()) return answer->pending_patches;
    if (absl::IsDeadlineExceeded(status)) return absl::UnavailableError(status.message());
  }
  if (!absl::IsPermissionDenied(status)) return status;
  if (!IsPrepared(target.pid)) return ExplainIfUnwakeable(target.pid, status);
  while (absl::IsUnavailable(status = StatusOf(Wake(target, request))) && ptrace::Now() < deadline)
    std::this_thread::sleep_for(kBetweenSignals);
  if (status.ok()) return 0;
  return process::HasExited(target.pidfd.get()) ? Gone() : status;
}

}  // namespace dowse::attach
