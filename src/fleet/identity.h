// Whose data it is.
#pragma once

#include <string>
#include <vector>

#include "fleet/tracker.h"

namespace dowse::fleet {

struct Identity {
  std::string host;
  std::string service;  // If empty, each recording's name.
  std::vector<std::string> labels;

  const std::string& ServiceOf(const Source& source) const {
    return service.empty() ? source.name : service;
  }
};

}  // namespace dowse::fleet
