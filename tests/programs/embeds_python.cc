// Loads an interpreter, has it run some code, and unloads it. It does all that twice.
#include <dlfcn.h>

#include <cstdlib>

int main(int count, char** arguments) {
  for (int round = 0; count == 3 && round < 2; ++round) {
    void* library = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
    if (library == nullptr) return 1;
    reinterpret_cast<void (*)()>(dlsym(library, "Py_Initialize"))();
    const auto run = reinterpret_cast<int (*)(const char*)>(dlsym(library, "PyRun_SimpleString"));
    if (run(arguments[2]) != 0) return 1;
    reinterpret_cast<void (*)()>(dlsym(library, "Py_Finalize"))();
    dlclose(library);
    void* volatile block = malloc(1 << 20);
    free(block);
  }
}
