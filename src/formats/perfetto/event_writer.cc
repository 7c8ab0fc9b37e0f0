#include "formats/perfetto/event_writer.h"

#include <absl/container/flat_hash_map.h>

#include <bit>
#include <map>
#include <queue>

#include "analysis/summaries/event_summary.h"
#include "base/text.h"
#include "formats/extras.h"

namespace dowse::formats::perfetto {
namespace {

using capture::Event;
using capture::proto::Topic;

constexpr uint64_t kWarningTrack = 0x646f777365;  // Unlike those of other producers in the trace.

class EventWriter {
 public:
  EventWriter(const analysis::Scope& scope, const PacketSink& sink)
      : scope_(scope), model_(scope.model()), sink_(sink), threads_(ThreadNumbers(scope)) {}

  void WriteTopics() {
    const auto processes = ProcessNumbers(scope_);
    uint32_t count = 0;
    for (const capture::TopicId id : model_.topics.ids()) {
      const Topic& topic = model_.topics[id];
      const capture::ProcessId process{topic.process()};
      TopicFacts& facts = topics_[id] = {Printable(topic.group()), Printable(topic.name())};
      if (process != capture::ProcessId{} && !scope_.Has(process)) continue;
      facts.number = ++count;
      (*packet_.mutable_dowse_topic() = topic).set_process(processes[process]);
      Send();
      if (topic.kind() != Topic::INTEGER_COUNTER && topic.kind() != Topic::DOUBLE_COUNTER) continue;
      Track track;
      track.set_name(facts.group.empty() ? facts.name : facts.group + "/" + facts.name);
      track.set_parent(TrackOf(PidOf(model_, process), 0));
      track.mutable_counter();
      facts.track = AddTrack(std::move(track));
    }
  }

  void WriteRows() {
    std::map<uint64_t, std::vector<const Event*>> marks;
    for (const Event& event : model_.events) {
      const Topic::Kind kind = model_.topics[event.topic].kind();
      if (topics_[event.topic].number == 0 ||
          !(kind == Topic::FILE ? scope_.Has(event.thread) : scope_.Has(event)))
        continue;
      if (kind == Topic::MARK) {
        marks[TrackOf(event.thread)].push_back(&event);
      } else if (kind == Topic::LOG) {
        WriteLog(event);
      } else if (kind == Topic::METADATA) {
        WriteNamed(event, TrackEvent::INSTANT, TrackOf(event.thread));
      } else if (kind == Topic::FILE) {
        AddRow(event).set_text(std::string(model_.TextOf(event)));
        Send();
      } else if (topics_[event.topic].track != 0) {
        WriteValue(event, kind);
      }
    }
    for (auto& [track, events] : marks) WriteMarks(track, events);
  }

 private:
  struct TopicFacts {
    std::string group;
    std::string name;
    uint32_t number = 0;
    uint64_t track = 0;
    bool is_interned = false;
  };

  void Send() {
    sink_(kMainSequence, packet_);
    packet_.Clear();
  }

  uint64_t AddTrack(Track track) {
    Packet packet;
    (*packet.mutable_track() = std::move(track)).set_uuid(++track_count_);
    sink_(kMainSequence, packet);
    return track_count_;
  }

  // Without a tid, the process's own.
  uint64_t TrackOf(int32_t pid, int32_t tid) {
    uint64_t& uuid = tracks_[{pid, tid}];
    if (uuid != 0) return uuid;
    Track track;
    if (tid == 0) {
      track.mutable_process()->set_pid(pid);
    } else {
      track.mutable_thread()->set_pid(pid);
      track.mutable_thread()->set_tid(tid);
    }
    return uuid = AddTrack(std::move(track));
  }

  uint64_t TrackOf(capture::ThreadId thread) {
    return TrackOf(PidOf(model_, capture::ProcessId{model_.threads[thread].process()}),
                   TidOf(model_, thread));
  }

  TrackEvent& Begin(TrackEvent::Type type, uint64_t track, uint64_t stamp) {
    packet_.set_timestamp(stamp);
    packet_.set_flags(Packet::NEEDS_STATE);
    TrackEvent& event = *packet_.mutable_track_event();
    event.set_type(type);
    event.set_track(track);
    return event;
  }

  extras::Row& AddRow(const Event& event) {
    packet_.set_timestamp(StampOf(model_, event.time_ns));
    extras::Row& row = *packet_.mutable_dowse_row();
    row.set_thread(threads_[event.thread]);
    row.set_topic(topics_[event.topic].number);
    row.set_cpu(event.cpu);
    row.set_value(event.value);
    return row;
  }

  TrackEvent& Begin(const Event& source, TrackEvent::Type type, uint64_t track) {
    AddRow(source);
    return Begin(type, track, packet_.timestamp());
  }

  void WriteNamed(const Event& source, TrackEvent::Type type, uint64_t track) {
    const TopicFacts& topic = topics_[source.topic];
    const bool is_mark = model_.topics[source.topic].kind() == Topic::MARK;
    TrackEvent& event = Begin(source, type, track);
    event.add_categories(is_mark ? topic.group : "metadata");
    event.set_name(topic.name);
    if (source.text_bytes != 0) {
      TrackEvent::Annotation& annotation = *event.add_annotations();
      annotation.set_name(is_mark ? "message" : "value");
      annotation.set_text(Printable(model_.TextOf(source)));
      KeepOriginal(source, annotation.text());
    }
    Send();
  }

  void KeepOriginal(const Event& source, const std::string& shown) {
    if (shown != model_.TextOf(source))
      packet_.mutable_dowse_row()->set_text(std::string(model_.TextOf(source)));
  }

  void WriteValue(const Event& source, Topic::Kind kind) {
    TrackEvent& event = Begin(source, TrackEvent::COUNTER, topics_[source.topic].track);
    if (kind == Topic::DOUBLE_COUNTER) {
      event.set_number(std::bit_cast<double>(source.value));
    } else {
      event.set_integer(source.value);
    }
    Send();
  }

  // A log's body can only be interned. Its domain is shown where its source file would be.
  void WriteLog(const Event& source) {
    constexpr uint32_t kDebugPriority = 3;
    TopicFacts& topic = topics_[source.topic];
    TrackEvent& event = Begin(source, TrackEvent::INSTANT, TrackOf(source.thread));
    event.add_categories("log");
    event.set_name(topic.group.empty() ? "log" : topic.group);
    if (!std::exchange(topic.is_interned, true)) {
      Text& domain = *packet_.mutable_interned()->add_source_locations();
      domain.set_iid(topic.number);
      domain.set_text(topic.group);
    }
    Text& body = *packet_.mutable_interned()->add_log_bodies();
    body.set_iid(++log_count_);
    body.set_text(Printable(model_.TextOf(source)));
    KeepOriginal(source, body.text());
    event.mutable_log()->set_source_location(topic.number);
    event.mutable_log()->set_body(body.iid());
    event.mutable_log()->set_priority(kDebugPriority + analysis::SeverityOf(source));
    Send();
  }

  void WriteEnd(uint64_t track, uint64_t stamp) {
    Begin(TrackEvent::END, track, stamp);
    Send();
  }

  // Slices on a track must nest. A mark that does not goes to a side track that is idle.
  void WriteMarks(uint64_t track, std::vector<const Event*>& marks) {
    constexpr size_t kDeepestNesting = 200;
    std::ranges::stable_sort(marks, [](const Event* left, const Event* right) {
      return std::tie(left->time_ns, right->value) < std::tie(right->time_ns, left->value);
    });
    std::vector<uint64_t> open_ends;
    const auto close_until = [&](uint64_t stamp) {
      for (; !open_ends.empty() && open_ends.back() <= stamp; open_ends.pop_back())
        WriteEnd(track, open_ends.back());
    };
    using Side = std::pair<uint64_t, uint64_t>;  // When it becomes idle, and its track.
    std::priority_queue<Side, std::vector<Side>, std::greater<>> sides;
    for (const Event* mark : marks) {
      const uint64_t start = StampOf(model_, mark->time_ns);
      const uint64_t end = start + std::clamp<int64_t>(mark->value, 0, kLatestTime);
      close_until(start);
      if (end == start) {
        WriteNamed(*mark, TrackEvent::INSTANT, track);
      } else if (open_ends.empty() ||
                 (end <= open_ends.back() && open_ends.size() < kDeepestNesting)) {
        WriteNamed(*mark, TrackEvent::BEGIN, track);
        open_ends.push_back(end);
      } else {
        const bool is_idle = !sides.empty() && sides.top().first <= start;
        const uint64_t side = is_idle ? sides.top().second : AddSideTrack(track);
        if (is_idle) sides.pop();
        WriteNamed(*mark, TrackEvent::BEGIN, side);
        WriteEnd(side, end);
        sides.emplace(end, side);
      }
    }
    close_until(UINT64_MAX);
  }

  uint64_t AddSideTrack(uint64_t parent) {
    Track track;
    track.set_name("overlapping marks");
    track.set_parent(parent);
    return AddTrack(std::move(track));
  }

  const analysis::Scope& scope_;
  const capture::Model& model_;
  const PacketSink& sink_;
  Table<capture::ThreadId, uint32_t> threads_;
  Table<capture::TopicId, TopicFacts> topics_{model_.topics.size()};
  absl::flat_hash_map<std::pair<int32_t, int32_t>, uint64_t> tracks_;
  uint64_t track_count_ = kWarningTrack;
  uint64_t log_count_ = 0;
  Packet packet_;
};

}  // namespace

void WriteWarnings(std::span<const analysis::Warning> warnings, uint64_t stamp,
                   const PacketSink& sink) {
  if (warnings.empty()) return;
  Packet packet;
  packet.mutable_track()->set_uuid(kWarningTrack);
  packet.mutable_track()->set_name("dowse warnings");
  sink(kMainSequence, packet);
  for (const analysis::Warning& warning : warnings) {
    packet.Clear();
    packet.set_timestamp(stamp);
    TrackEvent& event = *packet.mutable_track_event();
    event.set_type(TrackEvent::INSTANT);
    event.set_track(kWarningTrack);
    event.add_categories(kWarningCategory);
    event.set_name(Printable(warning.text));
    sink(kMainSequence, packet);
  }
}

void WriteEvents(const analysis::Scope& scope, const PacketSink& sink) {
  EventWriter writer(scope, sink);

  writer.WriteTopics();
  writer.WriteRows();
}

}  // namespace dowse::formats::perfetto
