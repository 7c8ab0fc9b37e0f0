#pragma once

#include <cstdint>
#include <string>

namespace dowse::analysis {

struct Warning {
  // Whether totals may be wrong, or only less clear.
  enum class Kind : uint8_t { kFigures, kDetail };

  // Either of the last two means that the heap's figures are not of all the program's memory.
  enum class Subject : uint8_t { kRecording, kUnseenHeap, kOtherMemory };

  // As a quiet command prints them. What is not from malloc leaves the heap's totals right.
  bool AffectsTotals() const { return kind == Kind::kFigures && subject != Subject::kOtherMemory; }

  Kind kind;
  std::string text;
  Subject subject = Subject::kRecording;
  bool is_of_unseen = kind == Kind::kFigures;  // It then comes before any figure.
};

}  // namespace dowse::analysis
