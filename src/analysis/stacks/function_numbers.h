// Tells the functions of a capture apart. An inlined call counts as a function of its own.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <tuple>
#include <vector>

#include "analysis/stacks/namesakes.h"
#include "analysis/stacks/sites.h"

namespace dowse::analysis {

// Numbers the functions from zero, as they are met.
class FunctionNumbers {
 public:
  explicit FunctionNumbers(const capture::Model& model) : model_(model) {}

  // Those in a stack's last frame, innermost first.
  const std::vector<uint32_t>& At(capture::StackId stack);

  size_t size() const { return places_.size(); }
  const Place& operator[](size_t number) const { return places_[number]; }

 private:
  const capture::Model& model_;
  Table<capture::FrameId, std::vector<uint32_t>> by_frame_{model_.frames.size()};
  Namesakes namesakes_{model_};
  // The name, the library and which of their namesakes; for a bare lambda, its caller and line too.
  using Key = std::tuple<std::string, std::string, uint32_t, capture::StringId, uint32_t>;
  absl::flat_hash_map<Key, uint32_t> numbers_;
  std::vector<Place> places_;
};

}  // namespace dowse::analysis
