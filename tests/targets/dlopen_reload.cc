// Loads plug-in A, unloads it, loads a different plug-in B at the same address, 20 times; only A
// has LeakHere. Plug-in B leaks 163840 bytes from NotThere; both are unloaded at exit.
//
// needs: glibc
// expect: 81920
// arguments: {plugin} {other_plugin}
// root: main
#include <dlfcn.h>

#include "program.h"

KEEP void* Run(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  CHECK(library);
  void* entry = dlsym(library, "Entry");
  reinterpret_cast<void (*)()>(entry)();
  CHECK(dlclose(library) == 0);
  return entry;
}

int main(int /*count*/, char** plugins) {
  int reused = 0;
  void* last = nullptr;
  for (volatile int i = 0; i < 40; i = i + 1) {  // One call site for both plug-ins.
    void* entry = Run(plugins[1 + i % 2]);
    reused += entry == last;
    last = entry;
  }
  CHECK(reused > 0);
  SayOk();
}
