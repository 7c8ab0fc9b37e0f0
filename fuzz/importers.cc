// Whatever any importer accepts must become a capture that reads without damage.
#include <cstdlib>
#include <string>

#include "analysis/profile/profile.h"
#include "formats/import.h"
#include "support/fake_process.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto imported = dowse::formats::ImportBytes(std::string(data, data + size));
  if (!imported.ok()) return 0;
  const auto model = dowse::testing::ReadBytes(imported->capture);
  if (!model.ok() || model->integrity == dowse::capture::Integrity::kDamaged) abort();
  dowse::analysis::ProfileOf(*model, {}).IgnoreError();
  return 0;
}
