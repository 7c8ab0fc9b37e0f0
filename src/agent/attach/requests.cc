#include "agent/attach/requests.h"

#include <poll.h>

#include <cerrno>
#include <charconv>
#include <cstring>

#include "agent/attach/late_hooks.h"
#include "agent/lifecycle.h"
#include "agent/linking/hook_change_lock.h"
#include "agent/linking/libc.h"
#include "agent/linking/loader.h"
#include "agent/linking/next_function.h"
#include "agent/patching/patches.h"
#include "agent/patching/plan_requests.h"
#include "agent/sampling/cpu_sampler.h"
#include "agent/start_values.h"
#include "agent/state.h"
#include "agent/transport/handshake.h"
#include "agent/transport/ring_change.h"
#include "arch/signal_frame.h"
#include "wire/attach_request.h"
#include "wire/packets.h"

namespace dowse::agent {
namespace {

using wire::Reply;

constexpr uint64_t kSilenceMicroseconds = 500'000;
constexpr long kDaemonNanoseconds = 100'000'000;
constexpr long kWakerNanoseconds = WaitBudget::kLongestWait * 1000;  // It tries again.

constinit std::atomic<std::byte*> ready_marker = nullptr;

// While the loader changes its lists, perhaps on this very thread, they cannot be walked. And a
// child that is forked during the walk would inherit their lock.
bool MayWalkLibraries() { return IsLoaderAtRest() && session.forks_under_way == 0; }

bool CollectorHasGone() {
  return session.shared->header.closed != 0 || CollectorSocket(inherited.config).was_refused();
}

// Returns false if it has to be tried again.
bool Detach(Reach reach) {
  StopRecording();
  if (RingChange::IsUnderWay()) return false;
  inherited.configured = false;
  RemovePatches(reach);
  if (inherited.has_late_hooks) RemoveLateHooks(reach);
  if (reach == Reach::kEveryLibrary) inherited.has_late_hooks = false;
  ReleaseSession();
  return true;
}

Reply HandleRequest(const wire::AttachRequest& request) {
  if (request.version != wire::kProtocolVersion) return Reply::kOtherVersion;
  if (!MayCallKernel()) return Reply::kSandboxed;
  const HookChangeLock lock;
  if (!lock || !MayWalkLibraries()) return Reply::kNotNow;
  const bool is_ours = request.config.secret == inherited.config.secret;
  if (IsRecording() && !is_ours && !CollectorHasGone()) return Reply::kBusy;
  if (request.verb == wire::Verb::kAttach && IsRecording() && is_ours && !CollectorHasGone())
    return Reply::kDone;
  if (!Detach(Reach::kEveryLibrary)) return Reply::kNotNow;
  if (request.verb == wire::Verb::kDetach) return Reply::kDone;
  if (!JoinLate(request.config)) return Reply::kUnreachable;
  InstallLateHooks();
  inherited.has_late_hooks = true;
  WithLoaderLock([&] { inherited.was_running ? PatchRunning(request.plans) : PatchAtStart(); });
  if (inherited.config.cpu_period_ns != 0) SetJoinTimers();

  return Reply::kDone;
}

void FetchRequest(uint64_t socket_id, long patience_ns, bool may_handle) {
  const CollectorSocket socket({.socket_id = socket_id});
  if (!socket.connected()) return;
  pollfd readable{socket.fd(), POLLIN, 0};
  timespec patience{0, patience_ns};
  SystemCall(SYS_ppoll, &readable, 1, &patience, nullptr, 0);
  wire::AttachRequest request{.version = 0};
  const auto receive = [&] { return SystemCall(SYS_read, socket.fd(), &request, sizeof request); };
  if (wire::ReceivePacket(receive) <= 0) return;
  request.plans = nullptr;
  const Reply reply = may_handle ? HandleRequest(request) : Reply::kNotNow;
  SystemCall(SYS_sendto, socket.fd(), &reply, sizeof reply, MSG_NOSIGNAL, nullptr, 0);
}

// A later glibc may hide a wait's number elsewhere. An old one's libpthread would take the signal
// if it were loaded late.
bool CanBeWoken() {
  constexpr int kNewestKnown = 43;
  return arch::kCanRestartWaits && GlibcMinorVersion() <= kNewestKnown &&
         thread_functions.try_lock != nullptr;
}

}  // namespace

void BeforeFork() {
  constexpr int kMostNaps = 10'000;
  ++session.forks_under_way;
  for (int left = kMostNaps; left != 0 && session.is_changing && MayCallKernel(); --left) {
    timespec nap{0, 100'000};
    SystemCall(SYS_ppoll, nullptr, 0, &nap, nullptr, 0);
  }
}

void AfterForkInParent() { --session.forks_under_way; }

void PrepareForAttach() {
  const char* setting = FindVariable(InitialEnvironment(), wire::kDaemonVariable);
  if (setting != nullptr && std::strcmp(setting, "off") == 0) return;
  if (CanBeWoken()) {
    inherited.is_wakeable = true;
    ClaimSampleSignal();
    InstallDormantHooks();
    const ScopedDescriptor marker(
        SystemCall(SYS_memfd_create, wire::kReadyMarker.data(), MFD_CLOEXEC));
    ready_marker = MappingOrNull<std::byte>(
        SystemCall(SYS_mmap, nullptr, PageBytes(), PROT_NONE, MAP_PRIVATE, marker.get(), 0));
  }
  FetchRequest(setting != nullptr ? wire::HashOf(setting) : wire::kDaemonSocketId,
               kDaemonNanoseconds, true);
}

void WithdrawReadyMarker() {
  if (std::byte* marker = ready_marker.exchange(nullptr))
    SystemCall(SYS_munmap, marker, PageBytes());
}

ExecGuard::ExecGuard(bool is_exec)
    : is_armed_(is_exec && inherited.is_wakeable && MayCallKernel()) {
  const SignalAction ignore{reinterpret_cast<uintptr_t>(SIG_IGN)};
  if (is_armed_) before_ = ExchangeSignalAction(wire::kAgentSignal, &ignore);
}

ExecGuard::~ExecGuard() {
  // Another thread's exec may have been under way, and has the handler to put back.
  if (is_armed_ && before_.handler != reinterpret_cast<uintptr_t>(SIG_IGN))
    ExchangeSignalAction(wire::kAgentSignal, &before_);
}

void OnWakeSignal(const siginfo_t& information, ucontext_t& interrupted) {
  if (!inherited.is_wakeable) return;
  const uintptr_t pc = arch::InterruptedBy(interrupted).pc;
  const link_map* module = ModuleAt(pc);
  // The agent's own waits keep their deadlines. Restarted at each signal, they would never end.
  const bool was_waiting = module != &AgentMap() && arch::RestartInterruptedWait(interrupted);
  // Elsewhere in these, the thread could be in the middle of taking the loader's lock.
  const bool is_safe = was_waiting || (!IsPartOfLibc(module) && module != &AgentMap());
  if (MayCallKernel())
    FetchRequest(reinterpret_cast<uintptr_t>(information.si_ptr), kWakerNanoseconds, is_safe);
}

void WatchCollector() {
  if (!inherited.was_attached || !IsRecording()) return;
  const wire::Header& header = session.shared->header;
  if (header.closed != 0) return StopRecording();
  if (MicrosecondsSince(session.watched_time.load(std::memory_order_relaxed)) <
      kSilenceMicroseconds)
    return;
  session.watched_time = Now();
  const uint32_t beat = header.heartbeat;
  if (session.watched_beat.exchange(beat) == beat && MayCallKernel() && CollectorHasGone())
    StopRecording();
}

void DetachIfStopped() {
  if (!inherited.was_attached || !inherited.configured || !MayCallKernel()) return;
  // The caller of malloc may hold a lock that a thread inside the loader is waiting for. The hooks
  // that this leaves in other libraries only pass calls on.
  if (const HookChangeLock lock;
      lock && MayWalkLibraries() && inherited.configured && !IsRecording())
    Detach(Reach::kWithoutLock);
}

}  // namespace dowse::agent

dowse::wire::Reply dowse_agent_obey(const dowse::wire::AttachRequest* request) {
  const dowse::wire::Reply reply = dowse::agent::HandleRequest(*request);
  if (reply == dowse::wire::Reply::kDone && request->plans != nullptr)
    request->plans->pending = reinterpret_cast<uintptr_t>(dowse::agent::PatchesForTracer());
  return reply;
}
