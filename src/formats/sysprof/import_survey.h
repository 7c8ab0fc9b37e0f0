// The first pass over a Sysprof capture, whose frames are in no order.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/input.h"
#include "formats/sysprof/import_names.h"

namespace dowse::formats::sysprof {

struct Survey {
  using Frame = dowse::sysprof::Frame;

  struct Life {
    std::string_view command;
    int32_t parent = 0;
    std::optional<int64_t> start_ns;
    std::optional<int64_t> end_ns;
  };

  std::vector<Frame> timed;  // In the order of time.
  std::vector<Frame> files;  // In the order of the capture.
  std::map<int32_t, Life> lives;
  std::string fault;                      // Completes a sentence that starts with the file's name.
  std::optional<extras::Sysprof> extras;  // If dowse wrote the capture, and it is unchanged.
};

// `frames` is all that follows the file's header.
Result<Survey> SurveyOf(std::string_view frames, Unpacker& unpacker, ImportNames& names,
                        CaptureBuilder& builder);

}  // namespace dowse::formats::sysprof
