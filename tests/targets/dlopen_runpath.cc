// Loads a plug-in that only its own RUNPATH leads to. A wrapper round dlopen would lose that.
//
// expect: 4096
// flags: -Wl,--enable-new-dtags,-rpath,$ORIGIN
// arguments: {plugin}
// root: main
#include <dlfcn.h>

#include <cstring>

#include "program.h"

int main(int /*count*/, char** plugins) {
  void* library = dlopen(strrchr(plugins[1], '/') + 1, RTLD_NOW);
  CHECK(library);
  reinterpret_cast<void (*)()>(dlsym(library, "Entry"))();
  SayOk();
}
