/* A job runner that tells dowse what it is doing. From the repository's root:
 *
 *   cc -g -Iinclude examples/events.c -Lbuild/lib -ldowse -Wl,-rpath,"$PWD/build/lib" -o events
 *   ./dev run --cpu -o events.dowse -- ./events
 *   build/bin/dowse report events.dowse --metric allocated --by label
 */
#include <dowse/dowse.h>
#include <stdio.h>
#include <stdlib.h>

static unsigned Checksum(size_t bytes) {
  unsigned char* block = calloc(bytes, 1);
  unsigned sum = 0;
  for (size_t i = 0; block != NULL && i < bytes; ++i) sum = sum * 31 + block[i] + 1;
  free(block);
  return sum;
}

int main(void) {
  const dowse_counter left = dowse_counters_reserve(1);
  dowse_counter_define(left, DOWSE_COUNTER_INTEGER, "jobs", "left", "Jobs not yet run");
  dowse_metadata("version", "1.0");

  unsigned sum = 0;
  for (int job = 0; job < 200; ++job) {
    const int is_large = job % 4 == 0;
    const dowse_label label = dowse_label_begin("tenant", is_large ? "acme" : "zeta");
    const dowse_span span = dowse_span_begin();
    sum += Checksum(is_large ? 900000 : 100000);
    dowse_span_end(span, "jobs", "checksum", NULL);
    dowse_label_end(label);

    const dowse_counter_value value = {199 - job};
    dowse_counters_set(&left, &value, 1);
  }
  dowse_log(DOWSE_INFO, "jobs", "all done");
  printf("%u\n", sum);
  return 0;
}
