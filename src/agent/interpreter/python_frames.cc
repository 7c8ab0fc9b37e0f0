#include "agent/interpreter/python_frames.h"

#include <algorithm>
#include <utility>

#include "agent/interpreter/interpreter.h"
#include "agent/interpreter/python_runtime.h"
#include "agent/transport/backpressure.h"
#include "python/structures.h"

namespace dowse::agent {
namespace {

using wire::InterpretedFrame;
using Destructor = void (*)(void*);

constexpr size_t kCodePieceBytes = 2048;

constinit Destructor free_code = nullptr;
constinit bool hooks_code_frees = false;

// A signal, or a switch of greenlets, can find the chain of frames half made. So the kernel is
// asked about each page, once between two unmappings.
class CheckedMemory {
 public:
  explicit CheckedMemory(SentFrames& sent)
      : pages_(sent.readable_pages),
        unmappings_((session.unmappings.load(std::memory_order_relaxed) + session.start_time)
                    << 44U) {}

  // At most a page.
  [[gnu::always_inline]] const std::byte* View(uintptr_t address, size_t bytes) {
    const uintptr_t first = address / kSmallestPageBytes;
    const uintptr_t last = (address + bytes - 1) / kSmallestPageBytes;
    const bool is_readable = Knows(first) && (last == first || Knows(last));
    return is_readable ? reinterpret_cast<const std::byte*>(address) : nullptr;
  }

 private:
  [[gnu::always_inline]] bool Knows(uintptr_t page) {
    if (page == last_page_) return true;
    uint64_t& slot = pages_[page % pages_.size()];
    if (slot != (page ^ unmappings_) || page >> 44U != 0) [[unlikely]] {
      // In a sandbox there are no signals of ours, and the interpreter has to be believed.
      if (page == 0 || (MayCallKernel() && !IsReadable(page * kSmallestPageBytes))) return false;
      slot = page ^ unmappings_;
    }
    last_page_ = page;
    return true;
  }

  decltype(SentFrames::readable_pages)& pages_;
  uint64_t unmappings_;
  uintptr_t last_page_ = UINTPTR_MAX;
};

enum class Outcome : uint8_t { kSent, kNoCode, kDropped };

[[gnu::noinline]] Outcome WriteCode(ThreadWriter& writer, uint64_t address) {
  CheckedMemory memory(writer.interpreted);
  const auto code = python::CodeAt(*cpython.layout, memory, address, cpython.code_type);
  if (!code) return Outcome::kNoCode;
  wire::CodeRecord piece{.address = address,
                         .first_line = code->first_line,
                         .first_position = code->first_position,
                         .is_first = 1};
  for (size_t part = 0; part < code->parts.size(); ++part) {
    python::Extent rest = code->parts[part];
    piece.part = static_cast<wire::CodePart>(part);
    piece.letter_bytes = rest.letter_bytes;
    do {
      piece.piece_bytes = std::min<size_t>(rest.bytes, kCodePieceBytes);
      piece.is_last = part + 1 == code->parts.size() && piece.piece_bytes == rest.bytes;
      const size_t bytes = wire::PaddedLength(sizeof piece + piece.piece_bytes);
      auto* room = Reserve<wire::CodeRecord>(writer, bytes);
      if (room == nullptr) return Outcome::kDropped;
      if (rest.bytes != 0 && memory.View(rest.address, piece.piece_bytes) == nullptr)
        return Outcome::kNoCode;
      piece.header = {wire::MakeTag(wire::RecordKind::kCode, bytes), Now()};
      *room = piece;
      arch::CopyBytes(room + 1, rest.address, piece.piece_bytes);
      writer.ring.Commit(bytes);
      piece.is_first = 0;
      rest.address += piece.piece_bytes;
      rest.bytes -= piece.piece_bytes;
    } while (rest.bytes != 0);
  }
  session.codes.Add(address, piece.header.time >> 8U);
  return Outcome::kSent;
}

// With its layout as constants, a walk takes half the time.
template <size_t Index>
size_t WalkWith(SentFrames& sent, uintptr_t thread) {
  CheckedMemory memory(sent);
  return python::WalkFrames(python::kLayouts[Index], memory, thread, sent.found).value_or(0);
}

constexpr auto kWalks = []<size_t... Index>(std::index_sequence<Index...>) {
  return std::array{&WalkWith<Index>...};
}
(std::make_index_sequence<python::kLayouts.size()>());

size_t FindFrames(SentFrames& sent) {
  if (IsShutDown() || !cpython.IsLoaded()) return 0;
  const uintptr_t thread = cpython.this_thread_state();
  // The thread that shuts the interpreter down frees the states of all others.
  const uintptr_t finalizing = Load(cpython.finalizing);
  if (thread == 0 || (finalizing != 0 && finalizing != thread)) return 0;
  return kWalks[cpython.layout - python::kLayouts.data()](sent, thread);
}

bool WriteChange(ThreadWriter& writer, size_t depth) {
  SentFrames& sent = writer.interpreted;
  const auto found = [&](size_t level) -> const InterpretedFrame& {
    return sent.found[depth - 1 - level];
  };
  const uint64_t stamp = session.start_time + session.freed_codes.load(std::memory_order_acquire);
  size_t kept = 0;
  if (sent.stamp == stamp) {
    for (const size_t most = std::min(depth, sent.depth);
         kept < most && sent.frames[kept] == found(kept);)
      ++kept;
    if (kept == depth && kept == sent.depth) return true;
    // Whether it is cut is part of its root.
    if (depth == sent.found.size() || sent.depth == sent.found.size()) kept = 0;
  }
  for (size_t level = kept; level < depth; ++level) {
    const uint64_t code = found(level).code;
    if (code == 0 ||
        (level < sent.depth && sent.frames[level].code == code && sent.stamp == stamp) ||
        session.codes.Has(code))
      continue;
    const Outcome outcome = WriteCode(writer, code);
    if (outcome == Outcome::kDropped) return false;
    if (outcome == Outcome::kNoCode) depth = kept = 0;
  }
  const size_t bytes =
      sizeof(wire::InterpretedStackRecord) + (depth - kept) * sizeof(InterpretedFrame);
  auto* record = Reserve<wire::InterpretedStackRecord>(writer, bytes);
  if (record == nullptr) return false;
  // A signal handler may jump away from here.
  sent.stamp = 0;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  *record = {{wire::MakeTag(wire::RecordKind::kInterpretedStack, bytes), Now()},
             static_cast<uint32_t>(kept),
             depth == sent.found.size()};
  auto* frame = reinterpret_cast<InterpretedFrame*>(record + 1);
  for (size_t level = kept; level < depth; ++level) *frame++ = sent.frames[level] = found(level);
  sent.depth = depth;
  writer.ring.Commit(bytes);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  sent.stamp = stamp;
  return true;
}

void FreeCode(void* code) {
  NoteWhetherShutDown();
  if (IsRecording()) {
    session.codes.Remove(reinterpret_cast<uintptr_t>(code));
    session.shared->header.interpreter.freed_codes.store(++session.freed_codes,
                                                         std::memory_order_relaxed);
  }
  free_code(code);
}

std::atomic<Destructor>& CodeDestructor() {
  return *reinterpret_cast<std::atomic<Destructor>*>(cpython.code_type +
                                                     cpython.layout->type_dealloc());
}

}  // namespace

void HookCodeFrees() {
  Destructor present = CodeDestructor();
  if (present == FreeCode || (hooks_code_frees && !cpython.Owns(reinterpret_cast<void*>(present))))
    return;
  // The library has been loaded anew, if there is anything to forget.
  if (std::exchange(hooks_code_frees, true)) {
    Discard(&session.codes, sizeof session.codes);
    ++session.freed_codes;
  }
  free_code = present;
  CodeDestructor().compare_exchange_strong(present, FreeCode);
}

void UnhookCodeFrees() {
  Destructor ours = FreeCode;
  if (CodeDestructor().compare_exchange_strong(ours, free_code)) hooks_code_frees = false;
}

bool WriteInterpretedStack(ThreadWriter& writer) {
  SentFrames& sent = writer.interpreted;
  sent.is_reading.store(true, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const bool is_written = WriteChange(writer, FindFrames(sent));
  sent.is_reading.store(false, std::memory_order_release);
  return is_written;
}

// A daemon thread may have begun its walk just before the shutdown, which unmaps its frames.
void PrepareForUnmapping() {
  constexpr int kMostNaps = 1000;
  ++session.unmappings;
  if (!IsRecording() || !MayCallKernel() || !cpython.IsLoaded() ||
      (!IsShutDown() && Load(cpython.finalizing) == 0))
    return;
  inherited.writers.ForEach([](ThreadWriter& writer) {
    for (int left = kMostNaps; writer.interpreted.is_reading; --left) {
      timespec nap{0, 100'000};
      SystemCall(SYS_ppoll, nullptr, 0, &nap, nullptr, 0);
      if (left == 0) writer.interpreted.is_reading = false;
    }
  });
}

}  // namespace dowse::agent
