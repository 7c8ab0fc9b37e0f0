#pragma once

#include <string>

#include "recording/arguments.h"

namespace dowse::daemon {

struct Request {
  std::string verb;       // list, start, stop or dump.
  std::string recording;  // A number or a name.
  std::string name;       // For the new recording or dump.
  recording::Arguments arguments;
};

}  // namespace dowse::daemon
