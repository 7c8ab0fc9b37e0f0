#include "analysis/stacks/wait_sites.h"

#include <re2/re2.h>

#include "base/text.h"
#include "capture/waits.h"

namespace dowse::analysis {

bool IsPlumbingOfWaits(const Place& place) {
  static const RE2 kLibraries(
      R"((libc|libpthread|librt|libstdc\+\+|libc\+\+|libgomp|libabsl_\w+)[.-].*|)"
      R"(ld-.*)");
  static const RE2 kNamespaces(
      R"((<?(parking_lot|lock_api|crossbeam)\w*|)"
      R"(absl::(\w+::)?(synchronization|base)_internal)::.*|__gthread_.*)");
  // Without a class, `Locker` or `mutex_waiter` is more likely the user's own work.
  static const RE2 kFreeFunctions(
      R"(\w+_((try|timed|rd|wr|un)?lock|(timed)?wait|wake|acquire|release)(_\w+)?|\w*futex\w*)");
  if (RE2::FullMatch(std::string(BaseName(place.library)), kLibraries) ||
      RE2::FullMatch(place.function, kNamespaces) ||
      (place.file.starts_with("/usr/include/") && place.file.find("/bits/") != std::string::npos))
    return true;
  if (capture::PrimitiveOf(place.function) == capture::Primitive::kNone) return false;
  const size_t end = place.function.rfind("::");
  if (end == std::string::npos) return RE2::FullMatch(place.function, kFreeFunctions);
  // It is the class that must be a primitive, whatever the method.
  return capture::PrimitiveOf(place.function.substr(0, end) + "::any") != capture::Primitive::kNone;
}

}  // namespace dowse::analysis
