// Logs and tables also have lines that end in a number. Any one of those could be an odd stack, so
// it is the file as a whole that is judged.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>

#include "base/status.h"

namespace dowse::formats::folded {

// Digits, perhaps with a minus, a fraction and an exponent. An address such as 0x10 is no value.
bool IsDecimal(absl::string_view word);

class Lookalikes {
 public:
  // `stack` is the line without its value.
  void Add(absl::string_view stack, uint64_t line);

  // An error if the lines are more likely something else.
  Status Judge() const;

  bool has_calls() const { return has_calls_; }

 private:
  struct Sign {
    uint64_t lines = 0;
    uint64_t first_line = 0;
  };

  uint64_t lines_ = 0;
  bool has_calls_ = false;
  Sign second_value_;
  Sign time_of_day_;
  Sign prose_;
};

}  // namespace dowse::formats::folded
