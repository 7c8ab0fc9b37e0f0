#include "collector/interpreter/blocked_frames.h"

#include <unistd.h>

#include <utility>

#include "process/threads.h"
#include "python/structures.h"

namespace dowse::collector {

class BlockedFrames::Memory {
 public:
  explicit Memory(int file) : file_(file) {}

  const std::byte* View(uint64_t address, size_t bytes) {
    bytes_.resize(bytes + 1);
    const ssize_t got = pread(file_, bytes_.data(), bytes, static_cast<off_t>(address));
    return std::cmp_equal(got, bytes) ? bytes_.data() : nullptr;
  }

 private:
  int file_;
  std::vector<std::byte> bytes_;
};

std::span<const wire::InterpretedFrame> BlockedFrames::Read(pid_t tid, int memory) {
  if (const uint64_t freed = facts_.freed_codes; std::exchange(freed_codes_, freed) != freed)
    codes_.Clear();
  Memory view(memory);
  const pid_t own_tid = process::OwnIdOf(tid);
  size_t depth = Walk(view, own_tid);
  if (depth == 0) {
    ListThreads(view);
    depth = Walk(view, own_tid);
  }
  const auto frames = std::span(frames_).first(depth);
  for (const wire::InterpretedFrame& frame : frames) {
    if (frame.code != 0 && !codes_.Has(frame.code) && !Learn(view, frame.code)) return {};
  }
  return frames;
}

pid_t BlockedFrames::OwnerOf(Memory& memory, uint64_t thread) const {
  return python::Read<pid_t>(
      memory, python::Read(memory, thread + layout_.thread.pthread) + facts_.tid_offset);
}

void BlockedFrames::ListThreads(Memory& memory) {
  int steps_left = 1 << 16;  // The lists change meanwhile, and may seem to have no end.
  const uint64_t runtime = facts_.runtime;
  const python::Layout::Lists lists = python::ListsOf(layout_, memory, runtime);
  states_.clear();
  for (uint64_t interpreter = python::Read(memory, runtime + lists.first_interpreter);
       interpreter != 0 && --steps_left > 0;
       interpreter = python::Read(memory, interpreter + lists.next_interpreter)) {
    for (uint64_t thread = python::Read(memory, interpreter + lists.first_thread);
         thread != 0 && --steps_left > 0;
         thread = python::Read(memory, thread + python::kNextThread))
      states_[OwnerOf(memory, thread)].push_back(thread);
  }
}

size_t BlockedFrames::Walk(Memory& memory, pid_t own_tid) {
  for (const uint64_t thread : states_[own_tid]) {
    if (OwnerOf(memory, thread) != own_tid) continue;
    const size_t depth = python::WalkFrames(layout_, memory, thread, frames_).value_or(0);
    if (depth != 0) return depth;
  }
  return 0;
}

bool BlockedFrames::Learn(Memory& memory, uint64_t address) {
  const auto code = python::CodeAt(layout_, memory, address, facts_.code_type);
  if (!code) return false;
  RawCode raw{code->first_line, code->first_position};
  for (size_t part = 0; part < raw.parts.size(); ++part) {
    const auto [start, size, letter_bytes] = code->parts[part];
    const std::byte* bytes = memory.View(start, size);
    if (bytes == nullptr) return false;
    raw.parts[part] = {{reinterpret_cast<const char*>(bytes), size}, letter_bytes};
  }
  codes_.Add(address, PythonCode(raw, layout_.minor));
  return true;
}

}  // namespace dowse::collector
