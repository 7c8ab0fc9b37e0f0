// side_doors LIBRARY: reaches the allocator in unusual ways, and answers each line as puppet does.
//
// A line that names a way makes it the present one. With -DLIBRARY, this file is that library.
// flags: -Wl,-z,now,-z,relro
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cstring>

#include "program.h"

#ifdef LIBRARY

KEEP void* Take(size_t bytes) { return Use(malloc(bytes)); }
KEEP void Give(void* block) { free(block); }
KEEP void* Map(size_t bytes) {
  return Use(mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

#else

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" void* __libc_malloc(size_t);
extern "C" void __libc_free(void*);
// NOLINTEND(bugprone-reserved-identifier)

struct Way {
  void* (*volatile take)(size_t);
  void (*volatile give)(void*);
};
static Way global_way;
static Way many_ways[1 << 19];
static Way* way = &global_way;
static void* handle;

static void UseFrom(void* library, const char* take, const char* give) {
  handle = library;
  CHECK(handle != nullptr);
  way->take = reinterpret_cast<void* (*)(size_t)>(dlsym(handle, take));
  way->give = reinterpret_cast<void (*)(void*)>(dlsym(handle, give));
}

KEEP void Work() {
  Use(way->take(1000));
  way->give(Use(way->take(50000)));
  Barrier();
}

KEEP void GiveOwn() {
  way->give(Use(malloc(3000)));
  Barrier();
}

// `data` is a part of the name of the objects to seal. The executable's is empty.
static int Seal(dl_phdr_info* object, size_t /*size*/, void* data) {
  constexpr long kMseal = 462;
  const auto* wanted = static_cast<const char*>(data);
  if (*wanted == '\0' ? *object->dlpi_name != '\0' : strstr(object->dlpi_name, wanted) == nullptr)
    return 0;
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    const ElfW(Phdr)& segment = object->dlpi_phdr[i];
    const uintptr_t start = (object->dlpi_addr + segment.p_vaddr) & ~4095UL;
    const uintptr_t end = (object->dlpi_addr + segment.p_vaddr + segment.p_memsz) & ~4095UL;
    if (segment.p_type == PT_GNU_RELRO) CHECK(syscall(kMseal, start, end - start, 0) == 0);
  }
  return 0;
}

static void WorkInChild() {
  const pid_t child = fork();
  if (child == 0) {
    Work();
    _exit(0);
  }
  CHECK(waitpid(child, nullptr, 0) == child);
}

static bool IsHooked() {
  Dl_info found{};
  CHECK(dladdr(reinterpret_cast<void*>(way->take), &found) != 0);
  return strstr(found.dli_fname, "dowse") != nullptr;
}

int main(int /*count*/, char** words) {
  const char* library = words[1];
  Way local_way{};
  for (char line[64]; scanf("%63s", line) == 1;) {
    const auto is = [&](const char* word) { return strcmp(line, word) == 0; };
    if (is("libc_names")) {
      way->take = [](size_t bytes) { return Use(__libc_malloc(bytes)); };
      way->give = [](void* block) { __libc_free(block); };
    }
    if (is("copy")) way->take = malloc, way->give = free;
    if (is("dlsym")) UseFrom(dlopen("libc.so.6", RTLD_NOW), "malloc", "free");
    if (is("deepbind")) UseFrom(dlopen(library, RTLD_NOW | RTLD_DEEPBIND), "Take", "Give");
    if (is("dlmopen")) UseFrom(dlmopen(LM_ID_NEWLM, library, RTLD_NOW), "Take", "Give");
    if (is("unload")) CHECK(dlclose(handle) == 0);
    if (is("on_heap")) way = new Way{};
    if (is("on_stack")) way = &local_way;
    if (is("in_array")) way = &many_ways[1 << 18];
    if (is("seal_program")) dl_iterate_phdr(Seal, const_cast<char*>(""));
    if (is("seal_loader")) dl_iterate_phdr(Seal, const_cast<char*>("ld-linux"));
    if (is("work")) Work();
    if (is("give")) GiveOwn();
    if (is("map")) reinterpret_cast<void* (*)(size_t)>(dlsym(handle, "Map"))(8192);
    if (is("fork")) WorkInChild();
    printf("%d %d\n", getpid(), is("hooked") && IsHooked() ? 1 : 0);
    CHECK(fflush(stdout) == 0);
  }
}

#endif
