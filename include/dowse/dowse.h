/* dowse's event API, for C99 and C++. Link with -ldowse; docs/api.md is the manual.
 *
 * Outside a recording a call only tests a flag. No call locks, allocates or changes errno, and all
 * may be used from any thread, in signal handlers and after fork. Text is UTF-8 and is copied. */
#ifndef DOWSE_DOWSE_H_
#define DOWSE_DOWSE_H_

/* NOLINTBEGIN(modernize-*): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Not for direct use. */
extern int dowse_recording_flag;
uint64_t dowse_span_clock(void);
void dowse_span_record(uint64_t start, const char* group, const char* name, const char* message);

/* Lets a program skip the work of preparing a message. */
static inline int dowse_is_recording(void) {
  return __builtin_expect(__atomic_load_n(&dowse_recording_flag, __ATOMIC_RELAXED), 0) != 0;
}

/* CLOCK_MONOTONIC in nanoseconds, which is the clock of every time below. */
int64_t dowse_now(void);

/* Marks are summarised by group and name. `message` may be null. */
void dowse_mark(int64_t start, int64_t duration, const char* group, const char* name,
                const char* message);

/* A span is a mark that times itself, more cheaply than dowse_now can. */
typedef struct dowse_span {
  uint64_t start;
} dowse_span;

static inline dowse_span dowse_span_begin(void) {
  dowse_span span = {dowse_is_recording() ? dowse_span_clock() : 0};
  return span;
}

static inline void dowse_span_end(dowse_span span, const char* group, const char* name,
                                  const char* message) {
  if (__builtin_expect(span.start != 0, 0)) dowse_span_record(span.start, group, name, message);
}

enum { DOWSE_DEBUG, DOWSE_INFO, DOWSE_WARNING, DOWSE_ERROR, DOWSE_CRITICAL };
void dowse_log(int severity, const char* domain, const char* message);

void dowse_metadata(const char* key, const char* value);

/* Stores a file in the capture. A descriptor that can seek is read from its start, and keeps its
 * position; any other is read to its end. */
void dowse_embed(const char* name, const void* data, size_t size);
void dowse_embed_fd(const char* name, int fd);

/* Returns the first of `count` consecutive ids, or 0 if none are left. Reserving and defining also
 * work outside a recording, and reach any that begins later. */
typedef uint64_t dowse_counter;
dowse_counter dowse_counters_reserve(unsigned count);

enum { DOWSE_COUNTER_INTEGER, DOWSE_COUNTER_DOUBLE };
void dowse_counter_define(dowse_counter id, int type, const char* group, const char* name,
                          const char* description);

typedef union dowse_counter_value {
  int64_t integer;
  double real;
} dowse_counter_value;
void dowse_counters_set(const dowse_counter* ids, const dowse_counter_value* values, size_t count);

/* Names generated code. A later range replaces those that it overlaps. */
void dowse_name_code(const void* start, size_t size, const char* name);

/* Makes up an address with this name, to stand for an interpreted function in a stack. */
uintptr_t dowse_synthetic_address(const char* name);

/* A CPU sample that stands for `duration`. The stack is innermost first, as from backtrace(). */
void dowse_sample(int64_t time, int64_t duration, const uintptr_t* stack, size_t depth);

/* A heap of the program's own. The same name gives the same heap, also outside a recording. */
typedef uint32_t dowse_heap;
dowse_heap dowse_heap_register(const char* name);

/* `id` is any number that no other live block of the heap has, zero included. Report a free before
 * its id can be used again. */
void dowse_heap_allocated(dowse_heap heap, uint64_t id, size_t size);
void dowse_heap_freed(dowse_heap heap, uint64_t id);

/* As dowse_heap_allocated. If the block is sampled, `backtrace` is called to give its stack,
 * innermost first; it returns the depth. */
typedef size_t (*dowse_backtrace)(uintptr_t* stack, size_t capacity, void* context);
void dowse_heap_allocated_from(dowse_heap heap, uint64_t id, size_t size, dowse_backtrace backtrace,
                               void* context);

/* Tags the calling thread's samples with key=value. Ending a label ends those begun after it. */
typedef uint32_t dowse_label;
dowse_label dowse_label_begin(const char* key, const char* value);
void dowse_label_end(dowse_label label);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
