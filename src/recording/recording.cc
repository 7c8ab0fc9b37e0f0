#include "recording/recording.h"

#include "process/file_rights.h"

namespace dowse::recording {

Result<std::unique_ptr<Recording>> Recording::SetUp(Plan plan, attach::Requester requester) {
  plan.options.owner = requester;
  auto collector = collector::Collector::Create(plan.options);
  DOWSE_TRY(collector.status());
  return std::make_unique<Recording>(std::move(plan), *std::move(collector));
}

Status Recording::Begin(Notices notices) {
  if (!plan_.options.owner) return StartCollector(std::move(notices));
  using process::FileRights;
  notices.open_file = [open = std::move(notices.open_file), own = FileRights::OfThisThread()] {
    const process::ScopedFileRights as_dowse(own);
    return open();
  };
  // The collector's threads inherit these.
  const process::ScopedFileRights as_owner(FileRights::OfUser(*plan_.options.owner));
  if (!as_owner.is_in_force())
    return Error(
        "the daemon cannot take on your rights to files; give it CAP_SETUID and CAP_SETGID");
  return StartCollector(std::move(notices));
}

Status Recording::StartCollector(Notices notices) {
  Result<UniqueFd> file = notices.open_file();
  DOWSE_TRY(file.status());
  collector_->Start(*std::move(file), std::move(notices));
  return {};
}

}  // namespace dowse::recording
