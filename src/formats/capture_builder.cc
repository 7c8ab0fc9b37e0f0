#include "formats/capture_builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "capture/model.h"
#include "formats/extras.h"
#include "symbols/demangle.h"

namespace dowse::formats {
namespace {

constexpr size_t kDeepestImport = 4000;
constexpr size_t kMostCalls = 256;
constexpr size_t kLongestText = 4096;
constexpr int kMostNewRows = 256 << 10;

void AddRemark(google::protobuf::RepeatedPtrField<std::string>& remarks, const std::string& text) {
  const std::string kept = text.substr(0, kLongestText);
  if (remarks.size() < capture::kMostImportRemarks / 2 &&
      std::ranges::find(remarks, kept) == remarks.end())
    *remarks.Add() = kept;
}

}  // namespace

CaptureBuilder::CaptureBuilder() {
  cuts_[capture::kNoStack] = {};
  for (int cut = 1; cut <= capture::proto::Cut_MAX; ++cut)
    cuts_[capture::CutName(cut)] =
        capture::StackTree::FrameOf(static_cast<capture::proto::Cut>(cut));
}

void CaptureBuilder::Warn(const std::string& text) { AddRemark(*about().mutable_warnings(), text); }
void CaptureBuilder::Note(const std::string& text) { AddRemark(*about().mutable_notes(), text); }

void CaptureBuilder::CutShort(const std::string& fault) {
  is_complete_ = false;
  Warn(fmt::format(
      "The import is partial: the file {}. Totals are too low, and freed blocks may show as live.",
      fault));
}

void CaptureBuilder::Restore(const extras::Recording& recording) {
  const std::string format = about().format();
  start_ = recording.start();
  about().set_format(format);
  about().clear_warnings();
  about().clear_notes();
  for (const std::string& text : recording.start().import().warnings()) Warn(text);
  for (const std::string& text : recording.start().import().notes()) Note(text);
  end_ = recording.end();
  end_.set_time_ns(std::min<uint64_t>(end_.time_ns(), kLatestTime));
  is_complete_ = !recording.is_incomplete();
  for (const capture::proto::Process& facts : recording.processes())
    processes_[AddProcess(facts.pid())] = facts;
  for (const capture::proto::Thread& thread : recording.threads()) {
    if (thread.process() == 0 || !processes_.Has(thread.process())) break;
    const capture::ProcessId process{thread.process()};
    threads_.erase(std::tuple(process, thread.tid(), thread.tid() == 0 ? thread.name() : ""));
    ThreadFor(process, thread.tid(), thread.name());
  }
  for (const std::string& name : recording.heaps()) event_log_.HeapNamed(name);
  *update_.mutable_dumps() = recording.dumps();
  for (const capture::proto::Peak& peak : recording.peaks()) {
    if (std::abs(peak.rival_bytes()) + std::abs(peak.highest_bytes()) < 1e20) heap_.AddPeak(peak);
  }
}

void CaptureBuilder::RestoreSample(capture::CellId cell, uint64_t monotonic_ns,
                                   uint64_t nanoseconds) {
  using capture::proto::Samples;
  nanoseconds = std::min<uint64_t>(nanoseconds, kLatestTime);
  Samples::Kind kind = start_.cpu_period_ns() != 0 ? Samples::CPU : Samples::SUPPLIED;
  if (start_.wall_period_ns() != 0) kind = Samples::OFF_CPU;
  if (about().has_no_unit()) {
    kind = Samples::SUMMED;
    const capture::Estimate value{static_cast<double>(nanoseconds)};
    heap_.Add({0, cell, {value, value, value, value}});
  }
  event_log().AddSample(cell, kind, SinceStart(monotonic_ns), nanoseconds);
}

int64_t CaptureBuilder::SinceStart(uint64_t monotonic_ns) const {
  return std::clamp(static_cast<int64_t>(monotonic_ns - start_.monotonic_ns()), -kLatestTime,
                    kLatestTime);
}

uint64_t CaptureBuilder::MomentOf(uint64_t monotonic_ns) const {
  return std::max<int64_t>(SinceStart(monotonic_ns), 0);
}

void CaptureBuilder::LastUntil(uint64_t time_ns) {
  end_.set_time_ns(std::max(end_.time_ns(), std::min<uint64_t>(time_ns, kLatestTime)));
}

capture::ProcessId CaptureBuilder::AddProcess(int32_t pid) {
  capture::proto::Process facts;
  facts.set_id(processes_.size());
  facts.set_pid(pid);
  facts.set_ending(capture::proto::ENDING_UNKNOWN);
  *update_.add_processes() = facts;
  return processes_.Add(std::move(facts));
}

capture::ThreadId CaptureBuilder::ThreadFor(capture::ProcessId process, int32_t tid,
                                            std::string_view name) {
  name = name.substr(0, kLongestText);
  capture::ThreadId& thread = threads_[{process, tid, std::string(tid == 0 ? name : "")}];
  if (thread != capture::ThreadId{}) return thread;
  thread = owners_.Add(process);
  capture::proto::Thread& row = *update_.add_threads();
  row.set_id(IndexOf(thread));
  row.set_process(IndexOf(process));
  row.set_tid(tid);
  row.set_name(name.empty() && tid == 0 ? "[any thread]" : std::string(name));
  return thread;
}

capture::ModuleId CaptureBuilder::ModuleFor(const std::string& path, const std::string& build_id,
                                            bool is_executable) {
  const auto [entry, is_new] =
      modules_.try_emplace({path.substr(0, kLongestText), build_id.substr(0, kLongestText)});
  if (!is_new) return entry->second;
  capture::proto::Module& row = *update_.add_modules();
  row.set_path(entry->first.first);
  row.set_build_id(entry->first.second);
  row.set_is_executable(is_executable);
  return entry->second = module_names_.Add(std::string(BaseName(row.path())));
}

capture::FrameId CaptureBuilder::FrameFor(capture::ModuleId module, uint64_t address,
                                          std::span<const symbols::Location> calls,
                                          uint32_t offset) {
  if (calls.size() == 1) {
    if (const auto cut = cuts_.find(calls[0].function); cut != cuts_.end()) return cut->second;
    if (calls[0].file.empty() &&
        (calls[0].function.empty() ||
         calls[0].function == fmt::format("{}+{:#x}", module_names_[module], address)))
      calls = {};
  }
  std::string identity;
  for (const symbols::Location& call : calls.first(std::min(calls.size(), kMostCalls)))
    fmt::format_to(std::back_inserter(identity), "{}\n{}\n{}\n", call.function, call.file,
                   call.line);
  capture::FrameId& frame = frames_[{module, address, std::move(identity)}];
  if (frame != capture::FrameId{}) return frame;
  frame = tree_.AddFrame(module, address, offset);
  Rename(frame, calls);
  return frame;
}

void CaptureBuilder::Rename(capture::FrameId frame, std::span<const symbols::Location> calls) {
  if (calls.empty() || IndexOf(frame) <= capture::proto::Cut_MAX) return;
  std::vector<symbols::Location> kept;
  for (const symbols::Location& call : calls.first(std::min(calls.size(), kMostCalls))) {
    const bool is_mangled = call.function.starts_with("_Z") || call.function.starts_with("_R");
    kept.push_back(
        {is_mangled ? symbols::Demangle(call.function) : call.function.substr(0, kLongestText),
         call.file.substr(0, kLongestText), call.line});
  }
  names_.Add(frame, kept);
  if (names_.full()) Flush();
}

capture::StackId CaptureBuilder::StackOf(std::span<const capture::FrameId> frames) {
  if (update_.stack_frames_size() > kMostNewRows) Flush();
  capture::StackId stack{};
  const size_t depth = std::min(frames.size(), kDeepestImport);
  for (size_t i = 0; i < depth; ++i) {
    capture::FrameId frame = i < depth / 2 ? frames[i] : frames[frames.size() - depth + i];
    if (i == depth / 2 && depth != frames.size())
      frame = capture::StackTree::FrameOf(capture::proto::CUT_FRAMES_OMITTED);
    if (i == last_stack_.size() || last_stack_[i].first != frame) {
      last_stack_.resize(i);
      last_stack_.emplace_back(frame, tree_.Extend(stack, frame));
    }
    stack = last_stack_[i].second;
  }
  return stack;
}

capture::CellId CaptureBuilder::CellFor(capture::ThreadId thread, capture::StackId stack,
                                        capture::HeapId heap, capture::LabelSetId labels) {
  const auto [entry, is_new] = cells_.try_emplace({thread, stack, heap, labels},
                                                  static_cast<capture::CellId>(cells_.size() + 1));
  if (!is_new) return entry->second;
  if (update_.cell_threads_size() > kMostNewRows) Flush();
  if (update_.cell_threads().empty()) last_cell_stack_ = 0;
  update_.add_cell_threads(IndexOf(thread));
  update_.add_cell_label_sets(IndexOf(labels));
  update_.add_cell_stack_steps(IndexOf(stack) - std::exchange(last_cell_stack_, IndexOf(stack)));
  update_.add_cell_heaps(IndexOf(heap));
  heap_.AddCell(owners_[thread], heap);
  return entry->second;
}

capture::EventLog& CaptureBuilder::event_log() {
  if (event_log_.HasMuchToFlush()) Flush();
  return event_log_;
}

void CaptureBuilder::Flush() {
  chunks_ += encoder_.Encode({capture::ChunkKind::kUpdate, update_.SerializeAsString()});
  update_.Clear();
  if (!names_.empty()) chunks_ += encoder_.Encode(names_.Take());
}

void CaptureBuilder::NameMoment(const std::string& name, uint64_t time_ns) {
  capture::proto::Dump& dump = *update_.add_dumps();
  dump.set_name(name);
  dump.set_time_ns(time_ns);
}

Result<Imported> CaptureBuilder::Finish() {
  if (processes_.size() == 1) return Error("holds no samples, allocations or events");
  LastUntil(heap_.Write(processes_, update_, [this] { Flush(); }));
  for (const capture::ProcessId id : processes_.ids()) {
    capture::proto::Process& facts = *update_.add_processes() = processes_[id];
    facts.set_id(IndexOf(id));
    if (facts.parent() >= facts.id()) facts.clear_parent();
  }
  update_.set_time_ns(end_.time_ns());
  Flush();
  if (is_complete_)
    chunks_ += encoder_.Encode({capture::ChunkKind::kEnd, end_.SerializeAsString()});
  start_.set_dowse_version(DOWSE_VERSION);
  return Imported{capture::FileHeader() +
                      encoder_.Encode({capture::ChunkKind::kStart, start_.SerializeAsString()}) +
                      chunks_,
                  start_.import()};
}

}  // namespace dowse::formats
