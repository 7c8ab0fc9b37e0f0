#include "sysprof/event_reader.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <vector>

#include "base/ids.h"

namespace dowse::sysprof {
namespace {

using capture::TopicId;
using capture::proto::Topic;

int64_t SeverityOf(uint16_t level) {
  constexpr int64_t kInfo = 1;
  for (size_t severity = layout::kLogLevels.size(); severity-- != 0;) {
    if ((level & layout::kLogLevels[severity]) != 0) return static_cast<int64_t>(severity);
  }
  return kInfo;
}

// Sysprof stores the program's environment, secrets and all, and a capture never holds that.
std::string WithoutEnvironment(std::string_view key, std::string_view value) {
  if (key == "spawnable.environ") return "[left out]";
  if (key != "local-profiler") return std::string(value);
  std::vector<std::string> lines = absl::StrSplit(std::string(value), '\n');
  std::erase_if(lines, [](const std::string& line) { return line.starts_with("spawn-env="); });
  return absl::StrJoin(lines, "\n");
}

template <typename Map, typename Key>
TopicId Lookup(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : TopicId{};
}

}  // namespace

bool EventReader::Read(const Frame& frame, const Origin& origin) {
  std::string_view rest = frame.body;
  capture::EventRow row{
      {}, origin.thread, static_cast<uint32_t>(std::max<int>(frame.header.cpu, 0)), origin.time_ns};
  std::string value;
  switch (frame.header.type) {
    case layout::Type::kCounterDefinitions:
      return Define(rest, origin);
    case layout::Type::kCounterValues:
      return Set(rest, origin, row);
    case layout::Type::kFileChunk:
      return AddFileChunk(rest, origin, row);
    case layout::Type::kMark:
      if (const auto mark = Take<layout::Mark>(rest)) {
        row.topic = event_log_.SharedTopic(Topic::MARK, TextOf(mark->group), TextOf(mark->name));
        row.value = std::max<int64_t>(mark->duration_ns, 0);
      }
      break;
    case layout::Type::kLog:
      if (const auto log = Take<layout::Log>(rest)) {
        row.topic = event_log_.SharedTopic(Topic::LOG, TextOf(log->domain), "");
        row.value = SeverityOf(log->level);
      }
      break;
    default:
      if (const auto metadata = Take<layout::Metadata>(rest)) {
        row.topic = event_log_.SharedTopic(Topic::METADATA, "", TextOf(metadata->key));
        rest = value = WithoutEnvironment(TextOf(metadata->key), TakeText(rest));
      }
  }
  row.text = TakeText(rest);
  return Add(row);
}

bool EventReader::Add(const capture::EventRow& row) {
  if (row.topic != TopicId{}) event_log_.AddEvent(row);
  return row.topic != TopicId{};
}

bool EventReader::Define(std::string_view body, const Origin& origin) {
  const auto definitions = Take<layout::CounterDefinitions>(body);
  if (!definitions) return false;
  for (size_t left = definitions->count; left != 0; --left) {
    const auto counter = Take<layout::Counter>(body);
    if (!counter) return false;
    Topic topic;
    topic.set_kind(counter->is_double != 0 ? Topic::DOUBLE_COUNTER : Topic::INTEGER_COUNTER);
    topic.set_group(std::string(TextOf(counter->group)));
    topic.set_name(std::string(TextOf(counter->name)));
    topic.set_description(std::string(TextOf(counter->description)));
    topic.set_process(IndexOf(origin.process));
    const uint32_t id = counter->id;
    TopicId& known = counters_[topic.SerializeAsString() + std::to_string(id)];
    if (known == TopicId{}) known = event_log_.AddTopic(std::move(topic));
    const TopicId earlier = std::exchange(by_writer_[{origin.writer, id}], known);
    has_shared_ids_ |= earlier != TopicId{} && earlier != known;
    by_process_[{origin.process, id}] = known;
    if (source_ == Source::kFile) by_process_[{{}, id}] = known;
  }
  return true;
}

// Sysprof 3.46 leaves old bytes in the slots after the first unused one.
bool EventReader::Set(std::string_view body, const Origin& origin, capture::EventRow row) {
  const auto values = Take<layout::CounterValues>(body);
  if (!values) return false;
  for (size_t left = values->count; left != 0; --left) {
    const auto group = Take<layout::CounterGroup>(body);
    if (!group) return false;
    for (size_t slot = 0; slot < group->ids.size(); ++slot) {
      const uint32_t id = group->ids[slot];
      if (id == 0) return true;
      row.topic = Lookup(by_writer_, std::pair(origin.writer, id));
      if (row.topic == TopicId{}) row.topic = Lookup(by_process_, std::pair(origin.process, id));
      if (row.topic == TopicId{})
        row.topic = Lookup(by_process_, std::pair(capture::ProcessId{}, id));
      row.value = group->values[slot];
      Add(row);
    }
  }
  return true;
}

bool EventReader::AddFileChunk(std::string_view body, const Origin& origin, capture::EventRow row) {
  const auto chunk = Take<layout::FileChunk>(body);
  if (!chunk || chunk->bytes > body.size()) return false;
  const auto [entry, is_new] =
      files_.try_emplace({origin.process, std::string(TextOf(chunk->path))});
  File& file = entry->second;
  if (is_new) {
    Topic topic;
    topic.set_kind(Topic::FILE);
    topic.set_name(entry->first.second);
    topic.set_process(IndexOf(origin.process));
    file.topic = event_log_.AddTopic(std::move(topic));
  }
  row.topic = file.topic;
  row.value = std::exchange(file.bytes, file.bytes + chunk->bytes);
  row.text = body.substr(0, chunk->bytes);
  if ((chunk->flags & 1U) == 0) return Add(row);
  if (!row.text.empty()) Add(row);
  files_.erase(entry);
  row.value = -1;
  row.text = {};
  return Add(row);
}

}  // namespace dowse::sysprof
