// The formats that a profile can be written in.
//
// To add one, give it a folder with an `Export`, and a row in export.cc. For an import, also let
// `ReadAny` in import.cc recognise its files.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "analysis/profile/profile.h"

namespace dowse::formats {

struct ExportFormat {
  std::string_view name;                     // For --format.
  std::vector<std::string_view> extensions;  // The usual one first.
  bool is_text = false;
  bool has_timeline = false;  // It needs Detail::kEveryTick, and a metric that is in traces.

  // False, with errno set, if writing failed.
  bool (*write)(const analysis::Profile& profile, int fd);

  // For a format that can keep heaps apart, when the user has chosen none.
  bool (*write_every_heap)(const analysis::Profile& profile, int fd) = nullptr;
};

std::span<const ExportFormat> ExportFormats();

}  // namespace dowse::formats
