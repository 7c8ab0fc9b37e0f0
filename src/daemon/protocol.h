// What `dowse ctl` and the daemon say to each other: one line of JSON each way, then the end.
//
// A reply has "error", or else "recordings" and perhaps "warnings".
#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/status.h"
#include "daemon/request.h"

namespace dowse::daemon {

using Json = nlohmann::ordered_json;

inline constexpr size_t kMostRequestBytes = 8 << 20;

std::string LineOf(const Json& json);
std::string Encode(const Request& request);
Result<Request> DecodeRequest(std::string_view line);

}  // namespace dowse::daemon
