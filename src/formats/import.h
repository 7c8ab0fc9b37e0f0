// Turns another tool's file into a capture. The format is recognised by the contents.
#pragma once

#include <string>

#include "base/status.h"
#include "capture/capture.pb.h"

namespace dowse::formats {

struct Imported {
  std::string capture;
  capture::proto::Import about;
};

// Errors complete a sentence that starts with the file's name.
Result<Imported> Import(int fd);
Result<Imported> ImportBytes(std::string bytes);

}  // namespace dowse::formats
