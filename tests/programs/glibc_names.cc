// What a libstdc++ that was built for glibc needs, beyond musl's own functions.
#include <pthread.h>

#include <ctime>

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" size_t __strftime_l(char* text, size_t most, const char* format, const tm* time,
                               locale_t locale) {
  return strftime_l(text, most, format, time, locale);
}

// It has threads only if this exists.
extern "C" int __pthread_key_create(pthread_key_t* key, void (*destroy)(void*)) {
  return pthread_key_create(key, destroy);
}
// NOLINTEND(bugprone-reserved-identifier)
