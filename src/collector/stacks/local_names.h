// Names that the collector needs at once, from local files. The capture's own come later, from the
// FrameNamer.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/output/module_table.h"
#include "symbols/range_index.h"
#include "symbols/symbolizer.h"

namespace dowse::collector {

class LocalNames {
 public:
  using Detail = symbols::Symbolizer::Detail;

  struct Variable {
    std::string name;
    uint64_t offset = 0;
  };

  explicit LocalNames(const ModuleTable& modules) : modules_(modules) {}

  // Addresses are as in the file. The functions are innermost first.
  std::vector<symbols::Location> FunctionsAt(capture::ModuleId module, uint64_t address,
                                             Detail detail);
  std::optional<Variable> VariableAt(capture::ModuleId module, uint64_t address);

 private:
  struct Open {
    Open(const std::shared_ptr<const elf::Binary>& file, Detail wanted)
        : binary(file.get()),
          detail(wanted),
          symbolizer(file, {}, symbols::Reach::kLocalFiles, wanted) {}

    const elf::Binary* binary;
    Detail detail;
    symbols::Symbolizer symbolizer;
    std::optional<symbols::RangeIndex<std::pair<const char*, uint64_t>>> variables;
  };

  Open* OpenOf(capture::ModuleId module, Detail detail);

  const ModuleTable& modules_;
  std::list<Open> recent_;
};

}  // namespace dowse::collector
