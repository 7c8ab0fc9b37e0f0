// read_syscap FILE: prints each frame as Sysprof's own reader and resolvers see it. The fields are
// its type, pid and time, then the type's own; stacks start at the root.
#include <sysprof.h>

#include <algorithm>
#include <map>
#include <string>

#include "program.h"

static SysprofSymbolResolver* symbols;
static std::map<SysprofCaptureAddress, std::string> jit_names;

static void Begin(const char* type, const SysprofCaptureFrame& frame) {
  printf("%s\t%d\t%ld", type, frame.pid, frame.time);
}

static void PrintStack(const SysprofCaptureFrame& frame, const SysprofCaptureAddress* addresses,
                       int depth) {
  while (depth-- != 0) {
    SysprofAddressContext context{};
    if (sysprof_address_is_context_switch(addresses[depth], &context)) continue;
    GQuark library = 0;
    const char* name = sysprof_symbol_resolver_resolve_with_context(
        symbols, frame.time, frame.pid, SYSPROF_ADDRESS_CONTEXT_USER, addresses[depth], &library);
    const auto jit = jit_names.find(addresses[depth]);
    printf("\t%s", name != nullptr ? name : jit != jit_names.end() ? jit->second.c_str() : "?");
  }
}

static void PrintCounters(const SysprofCaptureCounterSet& set) {
  Begin("values", set.frame);
  for (int group = 0; group < set.n_values; ++group) {
    for (int slot = 0; slot < 8 && set.values[group].ids[slot] != 0; ++slot)
      printf("\t%u\t%ld", set.values[group].ids[slot], set.values[group].values[slot].v64);
  }
}

static void PrintFrame(SysprofCaptureReader* reader, const SysprofCaptureFrame& frame) {
  if (frame.type == SYSPROF_CAPTURE_FRAME_SAMPLE) {
    const auto& sample = *sysprof_capture_reader_read_sample(reader);
    Begin("sample", frame);
    PrintStack(frame, sample.addrs, sample.n_addrs);
  } else if (frame.type == SYSPROF_CAPTURE_FRAME_ALLOCATION) {
    const auto& block = *sysprof_capture_reader_read_allocation(reader);
    Begin("block", frame);
    printf("\t%lu\t%ld", block.alloc_addr, block.alloc_size);
    PrintStack(frame, block.addrs, block.n_addrs);
  } else if (frame.type == SYSPROF_CAPTURE_FRAME_MARK) {
    const auto& mark = *sysprof_capture_reader_read_mark(reader);
    Begin("mark", frame);
    printf("\t%s\t%s\t%ld\t%s", mark.group, mark.name, mark.duration, mark.message);
  } else if (frame.type == SYSPROF_CAPTURE_FRAME_LOG) {
    const auto& log = *sysprof_capture_reader_read_log(reader);
    Begin("log", frame);
    printf("\t%d\t%s\t%s", log.severity, log.domain, log.message);
  } else if (frame.type == SYSPROF_CAPTURE_FRAME_METADATA) {
    const auto& metadata = *sysprof_capture_reader_read_metadata(reader);
    Begin("metadata", frame);
    printf("\t%s\t%s", metadata.id, g_strescape(metadata.metadata, nullptr));
  } else if (frame.type == SYSPROF_CAPTURE_FRAME_CTRDEF) {
    const auto& definitions = *sysprof_capture_reader_read_counter_define(reader);
    Begin("counters", frame);
    for (int i = 0; i < definitions.n_counters; ++i)
      printf("\t%u\t%s", definitions.counters[i].id, definitions.counters[i].name);
  } else if (frame.type == SYSPROF_CAPTURE_FRAME_CTRSET) {
    PrintCounters(*sysprof_capture_reader_read_counter_set(reader));
  } else if (frame.type == SYSPROF_CAPTURE_FRAME_FILE_CHUNK) {
    const auto& chunk = *sysprof_capture_reader_read_file(reader);
    Begin("file", frame);
    printf("\t%s\t%d\t", chunk.path, chunk.is_last);
    for (int i = 0; i < chunk.len; ++i) printf("%02x", chunk.data[i]);
  } else if (frame.type == SYSPROF_CAPTURE_FRAME_PROCESS) {
    Begin("process", frame);
    printf("\t%s", sysprof_capture_reader_read_process(reader)->cmdline);
  } else {
    Begin("other", frame);
    CHECK(sysprof_capture_reader_skip(reader));
  }
  puts("");
}

int main(int /*count*/, char** words) {
  SysprofCaptureReader* reader = sysprof_capture_reader_new(words[1]);
  CHECK(reader != nullptr);
  symbols = sysprof_capture_symbol_resolver_new();
  sysprof_symbol_resolver_load(symbols, reader);
  SysprofCaptureFrame frame;
  for (sysprof_capture_reader_reset(reader); sysprof_capture_reader_peek_frame(reader, &frame);) {
    if (frame.type != SYSPROF_CAPTURE_FRAME_JITMAP) {
      CHECK(sysprof_capture_reader_skip(reader));
      continue;
    }
    SysprofCaptureJitmapIter names;
    sysprof_capture_jitmap_iter_init(&names, sysprof_capture_reader_read_jitmap(reader));
    SysprofCaptureAddress address = 0;
    for (const char* name = nullptr; sysprof_capture_jitmap_iter_next(&names, &address, &name);)
      jit_names[address] = name;
  }
  for (sysprof_capture_reader_reset(reader); sysprof_capture_reader_peek_frame(reader, &frame);)
    PrintFrame(reader, frame);
}
