#include "formats/capture_builder.h"
#include "formats/input.h"
#include "formats/perfetto/import_heaps.h"
#include "formats/perfetto/packets.h"
#include "formats/perfetto/perfetto.h"

namespace dowse::formats::perfetto {
namespace {

bool EndsAsAnExportDoes(std::string_view bytes) {
  Packet last;
  last.set_sequence(kMainSequence);
  last.set_dowse_end(true);
  return bytes.ends_with(last.SerializeAsString());
}

class TraceReader {
 public:
  TraceReader(Unpacker& unpacker, CaptureBuilder& builder)
      : unpacker_(unpacker), builder_(builder) {}

  Status Read(std::string_view bytes) {
    is_whole_export_ = EndsAsAnExportDoes(bytes);
    DOWSE_TRY(ReadPackets(bytes, /*may_be_packed=*/true));
    if (packet_count_ == 0)
      return Error("is not a Perfetto trace, or one that is damaged from its start");
    if (fault_.empty() && heaps_.has_unfinished_dump())
      fault_ = "ends in the middle of a heap dump";
    if (fault_.empty() && is_export_ && !is_whole_export_) fault_ = "is cut off";
    if (builder_.processes().size() == 1) {
      return fault_.empty()
                 ? Error(
                       "is a Perfetto trace without a heap profile; record one with the data "
                       "source android.heapprofd")
                 : Error("is a Perfetto trace that {}, and has no whole heap dump before that",
                         fault_);
    }
    if (!fault_.empty()) builder_.CutShort(fault_);
    if (has_other_data_)
      builder_.Note(
          "Only the trace's heap profiles were imported, not its CPU samples and events.");
    heaps_.Finish();
    tables_.ApplySymbols();
    return {};
  }

 private:
  Status ReadPackets(std::string_view bytes,
                     bool may_be_packed) {  // NOLINT(misc-no-recursion): one level
    Packet packet;
    while (!bytes.empty() && fault_.empty()) {
      const auto field = TakeField(bytes);
      if (!field || field->number != 1 || !Parse(field->payload, packet)) {
        fault_ = fmt::format("is {} after {} packets", field ? "damaged" : "cut off or damaged",
                             packet_count_);
        break;
      }
      if (!packet.has_deflated_packets() && !packet.has_zstd_packets()) {
        ++packet_count_;
        DOWSE_TRY(ReadPacket(packet));
        continue;
      }
      if (!may_be_packed)
        return Error("is a Perfetto trace with compressed packets inside compressed packets");
      std::string inner;
      Status unpacked = packet.has_zstd_packets()
                            ? unpacker_.Unzstd(packet.zstd_packets(), inner)
                            : unpacker_.Inflate(packet.deflated_packets(), inner);
      if (absl::IsResourceExhausted(unpacked)) return unpacked;
      if (!unpacked.ok()) fault_ = MessageOf(unpacked);
      DOWSE_TRY(ReadPackets(inner, /*may_be_packed=*/false));
    }
    return {};
  }

  Status ReadPacket(Packet& packet) {
    if (packet.has_dowse_recording()) DOWSE_TRY(Restore(*packet.mutable_dowse_recording()));
    if (packet.has_clock_snapshot() && builder_.start().monotonic_ns() == 0 &&
        builder_.processes().size() == 1) {
      for (const ClockSnapshot::Clock& clock : packet.clock_snapshot().clocks()) {
        if (clock.id() == ClockSnapshot::MONOTONIC_COARSE)
          builder_.start().set_monotonic_ns(clock.timestamp());
        if (clock.id() == ClockSnapshot::REALTIME)
          builder_.start().set_unix_time_ns(clock.timestamp());
      }
    }
    tables_.Read(packet);
    heaps_.Read(packet);
    if (!is_export_) {
      has_other_data_ |= packet.has_perf_sample() ||
                         (packet.has_track_event() && !ReadWarning(packet.track_event()));
    } else if (packet.has_dowse_topic()) {
      const bool is_sound = builder_.processes().Has(packet.dowse_topic().process());
      topics_.push_back(is_sound ? builder_.event_log().AddTopic(packet.dowse_topic())
                                 : capture::TopicId{});
    } else if (packet.has_dowse_row() && !ReadRow(packet)) {
      fault_ = fmt::format("is damaged after {} packets", packet_count_);
    }
    return {};
  }

  // From dowse as a producer.
  bool ReadWarning(const TrackEvent& event) {
    if (event.categories().empty() || event.categories(0) != kWarningCategory) return false;
    builder_.Warn(event.name());
    return true;
  }

  Status Restore(extras::Recording& recording) {
    if (is_export_ || builder_.processes().size() != 1)
      return Error("is several Perfetto traces joined together; import each by itself");
    is_export_ = true;
    // The totals, which have the shares of the peaks, come with the last dumps.
    if (!is_whole_export_) {
      recording.clear_peaks();
      recording.mutable_start()->mutable_import()->set_lacks_temporary(true);
    }
    builder_.Restore(recording);
    heaps_.TrustBuilder();
    return {};
  }

  bool ReadRow(const Packet& packet) {
    const extras::Row& row = packet.dowse_row();
    if (!builder_.HasThread(row.thread())) return false;
    const capture::ThreadId thread{row.thread()};
    if (packet.has_perf_sample()) {
      const auto stack = tables_.StackOf(packet.sequence(), packet.perf_sample().callstack());
      if (stack)
        builder_.RestoreSample(builder_.CellFor(thread, *stack), packet.timestamp(), row.value());
      return stack.has_value();
    }
    if (row.topic() == 0 || row.topic() > topics_.size() ||
        topics_[row.topic() - 1] == capture::TopicId{})
      return false;
    std::string_view text = row.text();
    if (text.empty() && !packet.track_event().annotations().empty())
      text = packet.track_event().annotations(0).text();
    if (text.empty() && !packet.interned().log_bodies().empty())
      text = packet.interned().log_bodies(0).text();
    builder_.event_log().AddEvent({topics_[row.topic() - 1], thread, row.cpu(),
                                   builder_.SinceStart(packet.timestamp()), row.value(), text});
    return true;
  }

  Unpacker& unpacker_;
  CaptureBuilder& builder_;
  ImportTables tables_{builder_};
  HeapImport heaps_{builder_, tables_};
  std::vector<capture::TopicId> topics_;
  uint64_t packet_count_ = 0;
  std::string fault_;
  bool is_export_ = false;
  bool is_whole_export_ = false;
  bool has_other_data_ = false;
};

}  // namespace

Status Import(std::string_view bytes, Unpacker& unpacker, CaptureBuilder& builder) {
  builder.about().set_format("a Perfetto trace");
  return TraceReader(unpacker, builder).Read(bytes);
}

}  // namespace dowse::formats::perfetto
