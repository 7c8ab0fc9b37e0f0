// prefixed [LIBRARY]: uses a jemalloc whose names begin with PREFIX, beside libc's malloc, and
// answers each line as puppet does. With -DLIBRARY, the part that uses jemalloc is that library.
#include <dlfcn.h>
#include <sys/wait.h>

#include <cstring>

#include "program.h"

#ifdef PREFIX

#define JOIN(first, second) first##second
#define WITH(prefix, name) JOIN(prefix, name)
#define OWN(name) WITH(PREFIX, name)

extern "C" {
void* OWN(malloc)(size_t);
void* OWN(calloc)(size_t, size_t);
void* OWN(realloc)(void*, size_t);
void OWN(free)(void*);
int OWN(posix_memalign)(void**, size_t, size_t);
void* OWN(mallocx)(size_t, int);
void* OWN(rallocx)(void*, size_t, int);
void OWN(sdallocx)(void*, size_t, int);
}

// Keeps 31,000 bytes, of seven allocations.
KEEP void Inside() {
  void* aligned = nullptr;
  Use(OWN(malloc)(1000));
  Use(OWN(calloc)(20, 100));
  Use(OWN(realloc)(Use(OWN(malloc)(10)), 4000));
  CHECK(OWN(posix_memalign)(&aligned, 256, 8000) == 0);
  Use(OWN(rallocx)(Use(OWN(mallocx)(10, 0)), 16000, 0));
  Barrier();
}

KEEP void Passing() {
  OWN(free)(Use(OWN(malloc)(40 << 20)));
  OWN(sdallocx)(Use(OWN(mallocx)(300, 0)), 300, 0);
  Barrier();
}

// A cache that only replaces its entries.
KEEP void Replace() {
  static void* entries[20000];
  for (void*& entry : entries) {
    OWN(free)(entry);
    entry = OWN(malloc)(1000);
  }
}

#endif
#ifndef LIBRARY

int main(int /*count*/, char** words) {
  void* library = dlopen(nullptr, RTLD_NOW);
  const auto call = [&](const char* name) { reinterpret_cast<void (*)()>(dlsym(library, name))(); };
  for (char line[64]; scanf("%63s", line) == 1;) {
    const auto is = [&](const char* word) { return strcmp(line, word) == 0; };
    if (is("load")) CHECK((library = dlopen(words[1], RTLD_NOW)) != nullptr);
    if (is("unload")) CHECK(dlclose(library) == 0);
    if (is("work")) call("Inside"), call("Passing"), LeakHere(500);
    if (is("replace")) call("Replace");
    if (is("fork")) {
      if (fork() == 0) call("Inside"), _exit(0);
      CHECK(wait(nullptr) > 0);
    }
    printf("%d 0\n", getpid());
    CHECK(fflush(stdout) == 0);
  }
}

#endif
