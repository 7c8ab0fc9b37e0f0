#include "agent/hooks/child_environment.h"

#include <unistd.h>

#include <array>
#include <cstring>
#include <string_view>

#include "agent/linking/loaded_object.h"
#include "agent/start_values.h"
#include "wire/session.h"

namespace dowse::agent {
namespace {

using wire::kConfigVariable;
using wire::kPreloadVariable;

constinit std::array<char, kConfigVariable.size() + 2 * sizeof(wire::Config) + 1> config_entry{};

char* Append(char* end, std::string_view text) {
  std::memcpy(end, text.data(), text.size());
  end[text.size()] = '\0';
  return end + text.size();
}

bool NamesAgent(const char* preload) {
  return preload != nullptr && std::strstr(preload, wire::kAgentFileName.data()) != nullptr;
}

}  // namespace

void RememberSettings(wire::Config config, uint64_t own_key) {
  config.ancestor_key = own_key;
  wire::WriteConfig(config, Append(config_entry.data(), kConfigVariable));
}

const char* AgentPath() { return AgentMap().l_name; }

ChildEnvironment::ChildEnvironment(char* const* original, Aim aim)
    : original_(original),
      aim_(aim),
      preload_(FindVariable(original, kPreloadVariable)),
      lacks_config_(aim == Aim::kWithAgent && FindVariable(original, kConfigVariable) == nullptr),
      changes_preload_(NamesAgent(preload_) != (aim == Aim::kWithAgent)) {
  if (!lacks_config_ && !changes_preload_) return;
  while (original != nullptr && original[count_] != nullptr) ++count_;
  bytes_needed_ = (count_ + 3) * sizeof(char*) + kPreloadVariable.size() +
                  std::strlen(AgentPath()) + (preload_ != nullptr ? std::strlen(preload_) : 0) + 2;
}

char* const* ChildEnvironment::Build(void* memory) const {
  if (bytes_needed_ == 0) return original_;
  auto** const entries = static_cast<char**>(memory);
  char** next = entries;
  for (size_t i = 0; i < count_; ++i) {
    if (!changes_preload_ || !Sets(original_[i], kPreloadVariable)) *next++ = original_[i];
  }
  if (lacks_config_) *next++ = config_entry.data();
  if (changes_preload_) {
    char* const entry = reinterpret_cast<char*>(entries + count_ + 3);
    char* const value = Append(entry, kPreloadVariable);
    char* end = aim_ == Aim::kWithAgent ? Append(value, AgentPath()) : value;
    for (const char* at = preload_; at != nullptr && *at != '\0';) {
      const std::string_view library(at, std::strcspn(at, ": "));
      at += library.size() + std::strspn(at + library.size(), ": ");
      if (library.empty() || library.ends_with(wire::kAgentFileName)) continue;
      end = Append(end == value ? end : Append(end, ":"), library);
    }
    if (end != value) *next++ = entry;
  }
  *next = nullptr;
  return entries;
}

size_t ShellCommandBytes(const char* command) {
  const ChildEnvironment current(environ, ChildEnvironment::Aim::kWithAgent);
  if (command == nullptr || current.bytes_needed() == 0 || std::strchr(AgentPath(), '\'')) return 0;
  constexpr size_t kSyntaxBytes = 80;
  return config_entry.size() + std::strlen(AgentPath()) + std::strlen(command) + kSyntaxBytes;
}

const char* BuildShellCommand(const char* command, char* memory) {
  char* end = Append(Append(memory, "export "), config_entry.data());
  if (!NamesAgent(FindVariable(environ, kPreloadVariable))) {
    end = Append(Append(end, " LD_PRELOAD='"), AgentPath());
    end = Append(end, "'\"${LD_PRELOAD:+:$LD_PRELOAD}\"");
  }
  Append(Append(end, "; "), command);
  return memory;
}

}  // namespace dowse::agent
