#include "symbols/debuginfod.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <dlfcn.h>

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/files.h"

namespace dowse::symbols {
namespace {

using std::chrono::seconds;
using std::chrono::steady_clock;

constexpr std::chrono::minutes kPauseAfterSilence{30};

// libdebuginfod is optional, and slow to load, so it is opened on first use.
struct ClientLibrary {
  template <typename Function>
  Function* Find(const char* name) const {
    return handle != nullptr ? reinterpret_cast<Function*>(dlsym(handle, name)) : nullptr;
  }

  using Progress = int(void* client, long done, long total);
  void* handle = dlopen("libdebuginfod.so.1", RTLD_LAZY);
  void* (*begin)() = Find<void*()>("debuginfod_begin");
  void (*end)(void*) = Find<void(void*)>("debuginfod_end");
  void (*set_progress)(void*,
                       Progress*) = Find<void(void*, Progress*)>("debuginfod_set_progressfn");
  void (*set_data)(void*, void*) = Find<void(void*, void*)>("debuginfod_set_user_data");
  void* (*get_data)(void*) = Find<void*(void*)>("debuginfod_get_user_data");
  const char* (*get_url)(void*) = Find<const char*(void*)>("debuginfod_get_url");  // The newest.
  int (*find)(void*, const char*, int,
              char**) = Find<int(void*, const char*, int, char**)>("debuginfod_find_debuginfo");
};

const ClientLibrary& TheClientLibrary() {
  static const ClientLibrary kLibrary;
  return kLibrary;
}

struct ServerState {
  ServerPolicy policy;
  std::mutex mutex;
  steady_clock::time_point paused_until;
  bool has_warned = false;
};

// Never destroyed, since a download may be stuck in the resolver as the process ends.
ServerState& TheServers() {
  static auto& state = *new ServerState;
  return state;
}

std::vector<std::string> ServerUrls() {
  return absl::StrSplit(EnvironmentVariable("DEBUGINFOD_URLS"), ' ', absl::SkipEmpty());
}

std::string ServersWithoutPasswords() {
  std::vector<std::string> urls = ServerUrls();
  for (std::string& url : urls) {
    const size_t scheme = url.find("://");
    const size_t host = scheme != std::string::npos ? scheme + 3 : 0;
    if (const size_t at = url.rfind('@'); at != std::string::npos && at >= host)
      url.erase(host, at + 1 - host);
  }
  return absl::StrJoin(urls, ", ");
}

// As in the library, zero or less means no limit.
std::optional<seconds> UsersTimeout() {
  constexpr std::chrono::years kNoLimit{1};
  int count = 0;
  if (!absl::SimpleAtoi(EnvironmentVariable("DEBUGINFOD_TIMEOUT"), &count)) return std::nullopt;
  return count > 0 ? seconds(count) : kNoLimit;
}

void WarnOnce(const std::string& trouble) {
  ServerState& servers = TheServers();
  std::unique_lock lock(servers.mutex);
  if (std::exchange(servers.has_warned, true) || !servers.policy.warn) return;
  lock.unlock();
  servers.policy.warn(fmt::format(
      "the debuginfod server {} {}, so some names may be missing. `dowse symbolize` adds them to a "
      "capture later; DEBUGINFOD_TIMEOUT gives the seconds to wait",
      ServersWithoutPasswords(), trouble));
}

void NoteSilence(const std::string& trouble) {
  {
    const std::lock_guard lock(TheServers().mutex);
    TheServers().paused_until = steady_clock::now() + kPauseAfterSilence;
  }
  WarnOnce(trouble);
}

struct Transfer {
  const std::function<bool(bool)>& go_on;
  seconds patience = UsersTimeout().value_or(TheServers().policy.silence);
  steady_clock::time_point last_news = steady_clock::now();
  long bytes = 0;
  bool is_cancelled = false;
};

int WatchTransfer(void* client, long done, long /*total*/) {
  // The library wakes once a second, and not quite on time.
  constexpr std::chrono::milliseconds kSlack{100};
  Transfer& transfer = *static_cast<Transfer*>(TheClientLibrary().get_data(client));
  // Until a server has sent something, `done` only counts the calls.
  const bool is_arriving = TheClientLibrary().get_url(client) != nullptr;
  const auto now = steady_clock::now();
  if (is_arriving && std::exchange(transfer.bytes, done) != done) transfer.last_news = now;
  if (now - transfer.last_news + kSlack >= transfer.patience) {
    transfer.is_cancelled = true;
    NoteSilence(fmt::format("sent nothing for {} s", transfer.patience.count()));
  }
  if (transfer.go_on && !transfer.go_on(is_arriving)) transfer.is_cancelled = true;
  return transfer.is_cancelled ? 1 : 0;
}

// The rules are those of debuginfod-client-config(7).
std::string CacheDirectory() {
  if (std::string chosen = EnvironmentVariable("DEBUGINFOD_CACHE_PATH"); !chosen.empty())
    return chosen;
  const std::string home = EnvironmentVariable("HOME", "/");
  if (std::string old = home + "/.debuginfod_client_cache"; eaccess(old.c_str(), F_OK) == 0)
    return old;
  const std::string caches = EnvironmentVariable("XDG_CACHE_HOME");
  return (caches.empty() ? home + "/.cache" : caches) + "/debuginfod_client";
}

}  // namespace

void SetServerPolicy(ServerPolicy policy) { TheServers().policy = std::move(policy); }

seconds PatienceAtEnd() {
  const ServerPolicy& policy = TheServers().policy;
  const std::optional<seconds> timeout = UsersTimeout();
  return timeout && policy.heeds_timeout_at_end ? policy.at_end - policy.silence + *timeout
                                                : policy.at_end;
}

bool MayAskServers() {
  const std::lock_guard lock(TheServers().mutex);
  return !ServerUrls().empty() && steady_clock::now() >= TheServers().paused_until;
}

std::string CachePathOf(const std::string& build_id) {
  if (build_id.empty() || ServerUrls().empty()) return "";
  return fmt::format("{}/{}/debuginfo", CacheDirectory(), absl::BytesToHexString(build_id));
}

bool Download(const std::string& build_id, const std::function<bool(bool)>& go_on) {
  if (build_id.empty() || !MayAskServers()) return false;
  const ClientLibrary& library = TheClientLibrary();
  if (library.get_url == nullptr) return false;
  const std::unique_ptr<void, void (*)(void*)> client(library.begin(), library.end);
  if (client == nullptr) return false;
  Transfer transfer{go_on};
  library.set_data(client.get(), &transfer);
  library.set_progress(client.get(), WatchTransfer);
  const int result =
      library.find(client.get(), build_id.data(), static_cast<int>(build_id.size()), nullptr);
  if (const UniqueFd file(result); file.valid()) return true;
  if (result == -ETIME) NoteSilence("is too slow");
  // elfutils 0.188 caches a cancelled download as "not found", which would stop `dowse symbolize`.
  if (std::error_code ignored;
      transfer.is_cancelled && std::filesystem::file_size(CachePathOf(build_id), ignored) == 0)
    unlink(CachePathOf(build_id).c_str());
  return false;
}

void WarnOfUnfinishedDownloads() { WarnOnce("had not sent everything when the recording ended"); }

}  // namespace dowse::symbols
