// Reads arbitrary bytes as a capture, and reports and exports whatever comes of it.
#include <fcntl.h>
#include <fuzzer/FuzzedDataProvider.h>

#include <string>

#include "analysis/summaries/event_summary.h"
#include "cli/render/json.h"
#include "formats/folded/folded.h"
#include "formats/perfetto/perfetto.h"
#include "formats/pprof/pprof.h"
#include "formats/sysprof/sysprof.h"
#include "support/fake_process.h"

namespace dowse {
namespace {

// Gives the fuzzer ids to refer to.
std::string SoundStart() {
  testing::FakeProcess process(2);
  process.Allocate(0, 1, 16, 100, 0);
  process.Allocate(1, 2, 32, 200, 1);
  return process.Finish(3);
}

void Fuzz(FuzzedDataProvider& input) {
  static const std::string sound_start = SoundStart();
  static const UniqueFd nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  static capture::ChunkEncoder encoder;
  const analysis::MetricInfo& metric =
      analysis::kMetrics[input.ConsumeIntegralInRange<size_t>(0, analysis::kMetrics.size() - 1)];
  analysis::Selection selection{metric.is_option ? metric.metric : analysis::Metric::kPeak};
  if (input.ConsumeBool()) selection.to_ns = input.ConsumeIntegral<uint32_t>();
  const cli::ReportLayout layout{
      .grouping = static_cast<analysis::Grouping>(input.ConsumeIntegralInRange(0, 4)),
      .has_histograms = true,
      .lists_events = true,
      .tree = input.ConsumeBool() ? std::optional(analysis::Direction::kTopDown) : std::nullopt};

  // Checksums would stop nearly every mutation, so most input is framed for it.
  std::string file = input.ConsumeBool() ? sound_start : capture::FileHeader();
  while (input.remaining_bytes() != 0) {
    const auto kind = input.ConsumeIntegralInRange<uint32_t>(0, 5);
    const std::string bytes = input.ConsumeRandomLengthString();
    file += kind == 0 ? bytes : encoder.Encode({capture::ChunkKind{kind}, bytes});
  }
  const auto model = testing::ReadBytes(file);
  if (!model.ok()) return;
  const auto profile = analysis::ProfileOf(*model, selection);
  if (!profile.ok()) return;
  cli::TextReport(*profile, layout, cli::Terminal(nowhere.get()));
  cli::JsonReport(*profile, layout);
  cli::VerdictsAsJson(analysis::Judge(profile->scope, profile->sites, {}), *model, SIZE_MAX);
  analysis::Compare(*profile, *profile);
  analysis::ExtractFile(profile->scope, "").IgnoreError();
  formats::folded::Export(*profile, nowhere.get());
  formats::pprof::Export(*profile, nowhere.get());
  formats::perfetto::Export(*profile, /*every_heap=*/true, nowhere.get());
  formats::sysprof::Export(*profile, nowhere.get());
}

}  // namespace
}  // namespace dowse

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  dowse::Fuzz(input);
  return 0;
}
