#include "collector/stacks/local_names.h"

#include <algorithm>

#include "symbols/demangle.h"

namespace dowse::collector {

LocalNames::Open* LocalNames::OpenOf(capture::ModuleId module, Detail detail) {
  constexpr size_t kMostOpen = 16;
  const std::shared_ptr<const elf::Binary> file = modules_.FileOf(module);
  if (file == nullptr) return nullptr;
  const auto found = std::ranges::find_if(recent_, [&](const Open& open) {
    return open.binary == file.get() && open.detail == detail;
  });
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
  } else {
    recent_.emplace_front(file, detail);
  }
  if (recent_.size() > kMostOpen) recent_.pop_back();
  return &recent_.front();
}

std::vector<symbols::Location> LocalNames::FunctionsAt(capture::ModuleId module, uint64_t address,
                                                       Detail detail) {
  Open* open = OpenOf(module, detail);
  return open != nullptr ? open->symbolizer.Describe(address) : std::vector<symbols::Location>();
}

std::optional<LocalNames::Variable> LocalNames::VariableAt(capture::ModuleId module,
                                                           uint64_t address) {
  Open* open = OpenOf(module, Detail::kFunctions);
  if (open == nullptr || open->symbolizer.module() == nullptr || !open->binary->Unchanged())
    return std::nullopt;
  if (!open->variables) {
    open->variables.emplace();
    for (int i = 1, count = dwfl_module_getsymtab(open->symbolizer.module()); i < count; ++i) {
      GElf_Sym symbol;
      GElf_Addr start = 0;
      const char* name = dwfl_module_getsym_info(open->symbolizer.module(), i, &symbol, &start,
                                                 nullptr, nullptr, nullptr);
      if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_OBJECT)
        open->variables->Add(start, start + symbol.st_size, {name, start});
    }
    open->variables->Sort();
  }
  std::optional<Variable> found;
  open->variables->Find(address, [&](const auto& entry) {
    found = Variable{symbols::Demangle(entry.first), address - entry.second};
    return true;
  });
  return found;
}

}  // namespace dowse::collector
