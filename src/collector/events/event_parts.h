// The payload and the texts that follow an event record.
#pragma once

#include <string_view>

#include "wire/records.h"

namespace dowse::collector {

// Each text ends before any byte that is not UTF-8.
struct EventParts {
  explicit EventParts(const wire::EventRecord& record);

  std::string_view payload;
  std::string_view group;
  std::string_view name;
  std::string_view message;
  bool is_flawed;
};

}  // namespace dowse::collector
