// Reads captures for the page, with the same answers that `report`, `leaks` and `diff` give.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/commands.h"
#include "viewer/bundle.h"

namespace dowse::cli {

class BundleReader {
 public:
  // The metric, heap and times of the selection are only where the page starts.
  static Result<BundleReader> Open(const SelectionArguments& arguments,
                                   const std::optional<std::string>& baseline,
                                   const viewer::Limits& limits);

  Result<viewer::Bundle> Read(const std::string& file) const;

 private:
  struct Side;
  static Result<std::shared_ptr<const Side>> ReadSide(const std::string& file,
                                                      const SelectionArguments& arguments);

  SelectionArguments arguments_;
  viewer::Limits limits_{};
  std::shared_ptr<const Side> baseline_;
};

}  // namespace dowse::cli
