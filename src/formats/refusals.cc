#include "formats/refusals.h"

#include <re2/re2.h>

#include <array>

#include "formats/input.h"

namespace dowse::formats {
namespace {

using namespace std::string_view_literals;

// perf's header can be long.
constexpr size_t kTextToNameBy = 64 << 10;

struct Refusal {
  std::string_view sign;
  const char* what;
  const char* advice;
};

constexpr const char* kUnpack = "unpack it first";
constexpr const char* kAskPprof = "convert it with `go tool pprof -proto PROGRAM FILE > out.pb.gz`";
constexpr const char* kAskGo = "fetch or write it without `debug=`, which gives a pprof profile";
constexpr const char* kAskGoOrPprof =
    "fetch or write it without `debug=`, or convert it with `go tool pprof -proto PROGRAM FILE > "
    "out.pb.gz`";
constexpr const char* kRecordAgain =
    "dowse cannot import that, but can record the program itself with `dowse run`";

// The sign is how the file starts.
constexpr auto kKnownBinaries = std::to_array<Refusal>({
    {"\x89\x44OWSE", "a dowse capture already", "read it with `dowse report`"},
    {"PERFILE2", "a perf.data file",
     "fold its stacks with `perf script report stackcollapse -i FILE > out.folded`"},
    {"\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"sv, "a CPU profile of gperftools", kAskPprof},
    {"\0\0\0\0\3\0\0\0\0\0\0\0"sv, "a 32-bit CPU profile of gperftools", kAskPprof},
    {"\x7f\x45LF", "a program or a core dump", "give a profile"},
    {"PK\x03\x04", "a zip archive", kUnpack},
    {"\xfd\x37zXZ", "compressed with xz", kUnpack},
    {"BZh9", "compressed with bzip2", kUnpack},
    {kGzipMagic, "compressed twice", kUnpack},
    {kZstdMagic, "compressed twice", kUnpack},
    {"\xff\xfe", "UTF-16 text", "save it as UTF-8"},
    {"\xfe\xff", "UTF-16 text", "save it as UTF-8"},
    {"\xfd\xca\x97\x5e", "a Sysprof capture from a big-endian machine", "dowse cannot read that"},
    {"FLR\0"sv, "a Java Flight Recorder file", "turn it into folded stacks or pprof first"},
});

// The sign is a regular expression. \A is the start of the file, and ^ that of any line.
constexpr auto kKnownTexts = std::to_array<Refusal>({
    {R"(\Aheap profile:.*@ heap/\d)", "a Go heap profile as text", kAskGoOrPprof},
    {R"(\Aheap profile:)", "a heap profile of gperftools", kAskPprof},
    {R"(\Aheap_v2/)", "a heap profile of jemalloc",
     "convert it with `jeprof --collapsed PROGRAM FILE > out.folded`"},
    {R"(\A(goroutine profile: total \d|--- (mutex|contention):))", "a Go profile as text",
     kAskGoOrPprof},
    {R"(\A\S+ profile: total \d)", "a Go profile as text", kAskGo},
    {R"(^goroutine \d+ .*\[.*\]:\s*$)", "a dump of Go's goroutines", kAskGo},
    {R"(\A--- (heapz|threadz|contentionz) )", "a profile in an old form of pprof", kAskPprof},
    {R"(\A--- symbol)", "a raw profile of jeprof or google-pprof",
     "convert the original with that tool's `--collapsed PROGRAM FILE > out.folded`"},
    {R"(\Av [\da-f]{5,6}( [\da-f]+)?\s*$)", "a heaptrack file",
     "convert it with `heaptrack_print FILE --flamegraph-cost-type peak --print-flamegraph "
     "out.folded`"},
    {R"(^(time_unit: (i|ms|B)|snapshot=0)\s*$)", "a file of massif", kRecordAgain},
    {R"(\A# callgrind format|^(creator: callgrind|desc: I1 cache|events: [A-Z]))",
     "a file of callgrind or cachegrind", kRecordAgain},
    {R"(\A\{"dhatFileVersion")", "a file of DHAT", kRecordAgain},
    {R"(\A\s*(\[\s*)?\{\s*")", "JSON", "dowse reads Perfetto's traces only in their protobuf form"},
    {R"(^# (Samples: .* of event|Total Lost Samples:))", "the text of `perf report`",
     "fold the stacks of its perf.data with `perf script report stackcollapse -i FILE > "
     "out.folded`"},
    {R"(^.*\S +\d+(/\d+)? +(\[\d+\] +)?\d+\.\d{6,9}: +(\d+ +)?\S+:|^[ \t]+[\da-f]+ .* \(.*\)\s*$)",
     "the text of `perf script`",
     "fold it with FlameGraph's `stackcollapse-perf.pl FILE > out.folded`, or fold its perf.data "
     "with `perf script report stackcollapse > out.folded`"},
    {R"(^@\w*\[)", "the output of bpftrace",
     "fold it with FlameGraph's `stackcollapse-bpftrace.pl FILE > out.folded`"},
    {R"(^ +[\w.+-]+`\S+\s*$)", "the output of DTrace",
     "fold it with FlameGraph's `stackcollapse.pl FILE > out.folded`"},
});

Status Explain(const Refusal& refusal) { return Error("is {}; {}", refusal.what, refusal.advice); }

}  // namespace

Status RefuseKnownBinary(std::string_view bytes) {
  for (const Refusal& refusal : kKnownBinaries) {
    if (bytes.starts_with(refusal.sign)) return Explain(refusal);
  }
  return {};
}

Status RefuseKnownText(std::string_view text) {
  const std::string start(text.substr(0, kTextToNameBy));
  for (const Refusal& refusal : kKnownTexts) {
    if (RE2::PartialMatch(start, RE2(fmt::format("(?m){}", refusal.sign), RE2::Latin1)))
      return Explain(refusal);
  }
  return {};
}

}  // namespace dowse::formats
