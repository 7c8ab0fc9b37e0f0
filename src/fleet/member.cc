#include "fleet/member.h"

namespace dowse::fleet {

Status Member::Join(const Settings& settings, const std::filesystem::path& directory,
                    const Say& note, const Say& warn) {
  Tracker::OnDump on_dump;
  if (settings.push) {
    pusher_.emplace(*settings.push, settings.identity, directory / "unsent",
                    settings.most_unsent_bytes, note, warn);
    on_dump = std::bind_front(&Pusher::Take, &*pusher_);
  }
  if (settings.push || settings.listen) tracker_.emplace(on_dump, warn);
  if (!settings.listen) return {};
  endpoints_.emplace(*tracker_, settings.identity, pusher_ ? &*pusher_ : nullptr);
  const auto url = endpoints_->Start(*settings.listen);
  if (url.ok()) note("serving " + *url);
  return url.status();
}

}  // namespace dowse::fleet
