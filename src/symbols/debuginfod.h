// Downloads debug files from the servers in $DEBUGINFOD_URLS, into libdebuginfod's cache.
//
// Left to itself, the library gives a silent server 90 s, three times over, for every file. Here
// the whole process waits for it once. Files are passed on only through the cache, which each
// thread opens with its own rights.
#pragma once

#include <chrono>
#include <functional>
#include <string>

namespace dowse::symbols {

// How long a command waits for servers. A user's $DEBUGINFOD_TIMEOUT replaces `silence`, and moves
// `at_end` by as much.
struct ServerPolicy {
  std::chrono::seconds silence{3};  // For the next byte.
  std::chrono::seconds at_end{5};   // For the downloads of a recording that has ended.
  bool heeds_timeout_at_end = true;
  std::function<void(const std::string&)> warn;  // Called from any thread.
};

// Call it before any download.
void SetServerPolicy(ServerPolicy policy);

std::chrono::seconds PatienceAtEnd();

// False if there are no servers, or they have been silent of late.
bool MayAskServers();

// Where the cache would have this file. Empty if there are no servers.
std::string CachePathOf(const std::string& build_id);

// Whether the file is now in the cache. `go_on` is asked about once a second at least, and is told
// whether the file has begun to arrive.
bool Download(const std::string& build_id,
              const std::function<bool(bool is_arriving)>& go_on = nullptr);

// Tells the user, once, that some names are missing because the servers were not waited for.
void WarnOfUnfinishedDownloads();

}  // namespace dowse::symbols
