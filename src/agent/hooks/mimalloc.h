// mimalloc has functions whose arguments do not tell what they do. It is asked instead.
#pragma once

#include <cstddef>

namespace dowse::agent {

class Mimalloc {
 public:
  // `function` is any of its functions.
  explicit Mimalloc(const void* function) : function_(function) {}

  bool Owns(const void* block) const;
  size_t UsableBytes(const void* block) const;

  // These record a free of each block, and are called before the blocks are destroyed.
  void ReleaseHeap(void* heap) const;
  void ReleaseHeapsOf(void* subprocess) const;

 private:
  template <typename Function>
  Function* Find(const char* name) const;

  const void* function_;
};

// Call this for a block whose address plus `offset` is aligned.
void NoteAlignment(size_t alignment, size_t offset);

}  // namespace dowse::agent
