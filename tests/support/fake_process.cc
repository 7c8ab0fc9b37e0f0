#include "support/fake_process.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>
#include <stdexcept>

namespace dowse::testing {

using wire::MakeTag;
using wire::RecordKind;

UniqueFd FileHolding(std::string_view bytes) {
  UniqueFd file(memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  WriteAll(file.get(), bytes);
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

Result<capture::Model> ReadBytes(std::string_view bytes) {
  return capture::ReadCapture(FileHolding(bytes).get(), "test", capture::Detail::kEveryTick);
}

FakeProcess::FakeProcess(uint32_t rings, pid_t pid) {
  const UniqueFd file = FileHolding("");
  if (ftruncate(file.get(), wire::RingOffset(wire::kMaxRings, kRingBytes)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    throw std::runtime_error("cannot make shared memory");
  }
  auto view = collector::SharedView::Map(file.get(), kRingBytes);
  view->Cover(rings);
  memory_ = &view->memory();
  memory_->header.magic = wire::kHeaderMagic;
  memory_->header.rings_used = rings;
  for (uint32_t ring = 0; ring < rings; ++ring) {
    writers_.emplace_back(memory_->rings[ring], view->Ring(ring).data(), kRingBytes);
    Write(ring, wire::ThreadRecord{
                    {MakeTag(RecordKind::kThreadStart, sizeof(wire::ThreadRecord)), start_},
                    static_cast<int32_t>(ring),
                    0,
                    {}});
  }
  pipeline_ = std::make_unique<collector::Pipeline>(
      collector::Pipeline::Shared{options_, clock_, floor_, tables_, aggregator_, drainer_,
                                  planner_, local_names_},
      capture::ProcessId{1}, pid, std::move(view), UniqueFd());
  const capture::ModuleId module = tables_.modules.AddGeneratedCode();
  for (uint32_t frame = 0; frame < kFrames; ++frame)
    pipeline_->stacks().frame_numbers().NumberOf(tables_.tree.FrameAt(module, frame));
}

void FakeProcess::Allocate(uint32_t ring, uint64_t time, uint64_t address, uint64_t bytes,
                           uint32_t frame) {
  struct WithOneFrame {
    wire::AllocationRecord record;
    uint64_t word;
  };
  Write(ring, WithOneFrame{{{MakeTag(RecordKind::kAllocation, address), start_ + time},
                            wire::SampledSize::Of(bytes, wire::Interval::kExact),
                            {0, 1},
                            0},
                           kFirstFrame + frame});
}

void FakeProcess::Note(uint32_t ring, uint64_t time, RecordKind kind, uint64_t address) {
  Write(ring, wire::RecordHeader{MakeTag(kind, address), start_ + time});
}

void FakeProcess::WriteBytes(uint32_t ring, std::span<const uint8_t> bytes) {
  const size_t length = wire::PaddedLength(bytes.size());
  std::byte* room = writers_[ring].Reserve(length);
  if (room == nullptr) throw std::length_error("the ring is full");
  std::memcpy(room, bytes.data(), bytes.size());
  writers_[ring].Commit(length);
}

void FakeProcess::RunRound(uint64_t horizon) {
  collector::Pipeline* const pipeline = pipeline_.get();
  merger_.Gather({&pipeline, 1}, start_ + horizon);
  drainer_.NoteGathered();
  for (; !merger_.is_done(); drainer_.NoteProgress()) merger_.ReplaySome();
  aggregator_.AdvanceTo(clock_.Nanoseconds(start_ + horizon));
}

void FakeProcess::Flush() {
  capture::proto::Process& facts = *tables_.update.add_processes();
  facts.set_id(1);
  pipeline_->Describe(facts);
  pipeline_->Flush();
  aggregator_.Flush();
  file_ += encoder_.Encode({capture::ChunkKind::kUpdate, tables_.update.SerializeAsString()});
  tables_.update.Clear();
}

std::string FakeProcess::Finish(uint64_t time) {
  pipeline_->EndAt(start_ + time);
  RunRound(time);
  Flush();
  return file_ + encoder_.Encode({capture::ChunkKind::kEnd, ""});
}

}  // namespace dowse::testing
