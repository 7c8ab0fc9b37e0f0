#include "capture/symbols_builder.h"

namespace dowse::capture {

uint32_t SymbolsBuilder::Intern(const std::string& text) {
  const auto [entry, is_new] = indices_.try_emplace(text, indices_.size());
  if (is_new) message_.add_strings(text);
  return entry->second;
}

Chunk SymbolsBuilder::Take() {
  Chunk chunk{ChunkKind::kSymbols, message_.SerializeAsString()};
  message_.Clear();
  indices_.clear();
  return chunk;
}

}  // namespace dowse::capture
