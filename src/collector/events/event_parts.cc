#include "collector/events/event_parts.h"

#include <algorithm>

#include "base/text.h"

namespace dowse::collector {

EventParts::EventParts(const wire::EventRecord& record) : is_flawed(record.is_flawed != 0) {
  std::string_view rest(reinterpret_cast<const char*>(&record + 1),
                        record.header.operand() - sizeof record);
  payload = rest.substr(0, record.payload_bytes);
  rest.remove_prefix(payload.size());
  for (std::string_view* text : {&group, &name, &message}) {
    const std::string_view whole = rest.substr(0, rest.find('\0'));
    rest.remove_prefix(std::min(whole.size() + 1, rest.size()));
    *text = Utf8Prefix(whole);
    is_flawed |= text->size() != whole.size();
  }
}

}  // namespace dowse::collector
