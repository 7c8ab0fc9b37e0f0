#include "daemon/protocol.h"

#include <algorithm>
#include <cctype>
#include <type_traits>

namespace dowse::daemon {
namespace {

constexpr size_t kLongestName = 64;
constexpr int kDeepestNesting = 2;

template <typename AnyRequest, typename Visit>
void ForEachField(AnyRequest& request, Visit visit) {
  auto& given = request.arguments;
  visit("verb", request.verb), visit("recording", request.recording), visit("as", request.name);
  visit("duration", given.duration), visit("interval", given.interval),
      visit("buffer", given.buffer);
  visit("when_full", given.when_full), visit("cpu", given.cpu), visit("wall", given.wall);
  visit("dump_every", given.dump_every), visit("dump_after", given.dump_after);
  visit("max_memory", given.max_memory), visit("max_cpu", given.max_cpu),
      visit("threads", given.threads);
  visit("seed", given.seed), visit("no_heap", given.no_heap),
      visit("no_callchain", given.no_callchain);
  visit("exact", given.exact), visit("no_children", given.no_children), visit("pids", given.pids);
  visit("names", given.names), visit("executables", given.executables), visit("all", given.all);
  visit("no_running", given.no_running), visit("no_ptrace", given.no_ptrace),
      visit("later", given.later);
  visit("config_path", given.config_path), visit("config", given.config),
      visit("leaks", given.leaks);
  visit("allocators", given.allocators), visit("locks", given.locks);
}

template <typename T>
constexpr bool kIsOptional = requires(T value) {
  value.has_value();
};

// It becomes part of a file's name, and must not read as a number or a time.
bool IsName(const std::string& name) {
  return name.size() <= kLongestName && std::isalpha(static_cast<unsigned char>(name[0])) != 0 &&
         std::ranges::all_of(name, [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
         });
}

}  // namespace

std::string LineOf(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string Encode(const Request& request) {
  Json json;
  ForEachField(request, [&]<typename T>(const char* key, const T& value) {
    if constexpr (kIsOptional<T>) {
      if (value) json[key] = *value;
    } else {
      json[key] = value;
    }
  });
  return LineOf(json);
}

Result<Request> DecodeRequest(std::string_view line) try {
  const auto json = nlohmann::json::parse(line, [](int depth, auto /*event*/, auto& /*parsed*/) {
    if (depth > kDeepestNesting) throw std::length_error("it is nested too deeply");
    return true;
  });
  Request request;
  ForEachField(request, [&]<typename T>(const char* key, T& value) {
    if (!json.contains(key)) return;
    if constexpr (kIsOptional<T>) {
      value = json[key].get<typename T::value_type>();
    } else {
      json[key].get_to(value);
    }
  });
  if (!request.name.empty() && !IsName(request.name))
    return Error("--as takes a letter and then up to {} letters, digits, '-', '_' or '.'",
                 kLongestName - 1);
  return request;
} catch (const std::exception& failure) {
  return Error("the request makes no sense: {:.200}", failure.what());
}

}  // namespace dowse::daemon
